package logs

import (
	"slices"
	"strings"
	"unicode"
)

// sources holds the prefixes with which a launcher marks each process's lines: "node1:" from pdsh,
// "[pod/a/perf]" from kubectl, "a-1 |" from Compose, "[1,0]<stdout>:" from mpirun and the like. A
// prefix is its words less any time stamps. The start of one is there too, as false.
type sources map[string]bool

// longestPrefix is in words, time stamps included.
const longestPrefix = 12

// findSources takes what stands before a title or a header for a prefix, if it also stands before
// other lines of perftest's.
func findSources(text string) sources {
	candidates := sources{}
	for line := range strings.Lines(text) {
		if len(line) > maxLineBytes || len(candidates) > longestPrefix*maxRuns {
			continue
		}
		heading := titleIn(line)
		if heading == "" && isHeader(line) {
			heading = size
		}
		if heading != "" {
			prefix, _, _ := strings.Cut(line, heading)
			candidates.add(prefix)
		}
	}
	confirmed := sources{}
	if len(candidates) == 0 {
		return confirmed
	}
	for line := range strings.Lines(text) {
		source, rest := candidates.cut(line)
		if source == "" || confirmed[source] {
			continue
		}
		looksLikePerftest := strings.Contains(rest, ruleStart) || strings.Contains(rest, " : ") ||
			isRow(withoutStamps(rest))
		if looksLikePerftest {
			confirmed.add(line[:len(line)-len(rest)])
		}
	}
	return confirmed
}

func (s sources) add(prefix string) {
	source := ""
	for range longestPrefix {
		var word string
		word, prefix = cutWord(prefix)
		if word == "" {
			break
		}
		if !isStamp(word) {
			source = extended(source, word)
			if _, known := s[source]; !known {
				s[source] = false
			}
		}
	}
	if source != "" {
		s[source] = true
	}
}

// cut returns the longest known prefix of line, or none, and what follows it.
func (s sources) cut(line string) (source, rest string) {
	rest = line
	if len(s) == 0 {
		return "", rest
	}
	soFar := ""
	for range longestPrefix {
		var word string
		word, line = cutWord(line)
		if word == "" {
			break
		}
		if isStamp(word) {
			continue
		}
		soFar = extended(soFar, word)
		whole, known := s[soFar]
		if !known {
			break
		}
		if whole {
			source = soFar
			rest = line
		}
	}
	return source, rest
}

// extended adds a word to a prefix. A process is one source, whichever stream it writes to.
func extended(prefix, word string) string {
	word = strings.Replace(strings.Replace(word, "<stdout>", "", 1), "<stderr>", "", 1)
	if prefix == "" {
		return word
	}
	return prefix + " " + word
}

// cutWord ends a word at a space, or after a colon that is no part of a time: mpirun and grep put
// no space after theirs.
func cutWord(text string) (word, rest string) {
	text = strings.TrimLeftFunc(text, unicode.IsSpace)
	for i := range len(text) {
		if text[i] <= ' ' && i > 0 {
			return text[:i], text[i:]
		}
		if text[i] == ':' && i+1 < len(text) && !isDigits(text[i+1:i+2]) {
			return text[:i+1], text[i+1:]
		}
	}
	return text, ""
}

var stampWords = strings.Fields("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec " +
	"Mon Tue Wed Thu Fri Sat Sun AM PM stdout stderr [")

// isStamp reports whether a word before a line may differ between one process's lines, as a time,
// a date or a line number does. A rank, such as "0:" or "[0]", and an IP address do not.
func isStamp(word string) bool {
	core := strings.Trim(word, "[]():,")
	startsLikeNumber := core != "" && (isDigits(core[:1]) || core[0] == '+')
	if !startsLikeNumber {
		return slices.Contains(stampWords, word) || slices.Contains(stampWords, core)
	}
	const epochDigits = 9
	if isDigits(core) {
		return core == word || len(core) >= epochDigits
	}
	isAddress := strings.Count(core, ".") == 3
	isRank := strings.Contains(core, ",") && !strings.Contains(core, ":")
	return !isAddress && !isRank && strings.Trim(core, "0123456789:.,-/+TZms") == ""
}

// withoutStamps returns the words of text from the first that is a plain number or no time stamp.
func withoutStamps(text string) []string {
	words := strings.Fields(text)
	for len(words) > 0 && isStamp(words[0]) && !isDigits(words[0]) {
		words = words[1:]
	}
	return words
}

// hostOf is the name in a prefix.
func hostOf(source string) string {
	name := strings.Trim(source, "|:>#* ")
	if inner, bracketed := strings.CutPrefix(name, "["); bracketed {
		return strings.Replace(inner, "]", "", 1)
	}
	return name
}
