package cabling

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// token is a word or a sign of the DOT language. The end of the text has neither.
type token struct {
	word, sign     string
	isWord, quoted bool
	line           int
}

func (t token) isKeyword(keyword string) bool { return !t.quoted && strings.EqualFold(t.word, keyword) }

func (t token) String() string {
	if !t.isWord && t.sign == "" {
		return "the end of the file"
	}
	const longest = 40
	text := []rune(t.word + t.sign)
	return `"` + string(text[:min(len(text), longest)]) + `"`
}

// tokenizer splits DOT into tokens.
type tokenizer struct {
	rest string
	at   place
}

var (
	quotedText = regexp.MustCompile(`^"((?s:[^"\\]|\\.)*)"`)
	unescaped  = strings.NewReplacer(`\\`, `\\`, `\"`, `"`, "\\\n", "")
)

func (t *tokenizer) take(bytes int) string {
	taken := t.rest[:bytes]
	t.rest = t.rest[bytes:]
	t.at.Line += strings.Count(taken, "\n")
	return taken
}

func (t *tokenizer) skipComments() error {
	for {
		t.take(len(t.rest) - len(strings.TrimLeftFunc(t.rest, unicode.IsSpace)))
		switch {
		case strings.HasPrefix(t.rest, "#"), strings.HasPrefix(t.rest, "//"):
			comment, _, _ := strings.Cut(t.rest, "\n")
			t.take(len(comment))
		case strings.HasPrefix(t.rest, "/*"):
			comment, _, closed := strings.Cut(t.rest[len("/*"):], "*/")
			if !closed {
				return t.at.Errorf("this comment is never closed")
			}
			t.take(len("/*") + len(comment) + len("*/"))
		default:
			return nil
		}
	}
}

func (t *tokenizer) next() (token, error) {
	if err := t.skipComments(); err != nil {
		return token{}, err
	}
	found := token{line: t.at.Line}
	switch {
	case t.rest == "":
	case isEdgeSign(t.rest):
		found.sign = "--"
		t.take(len("--"))
	case strings.ContainsAny(t.rest[:1], "{}[];,=:+"):
		found.sign = t.take(1)
	case t.rest[0] == '"':
		match := quotedText.FindStringSubmatch(t.rest)
		if match == nil {
			return found, t.at.Errorf("this quote is never closed")
		}
		t.take(len(match[0]))
		return token{word: unescaped.Replace(match[1]), isWord: true, quoted: true, line: found.line}, nil
	case t.rest[0] == '<':
		length := htmlLength(t.rest)
		if length == 0 {
			return found, t.at.Errorf("this < is never closed")
		}
		return token{word: t.take(length)[1 : length-1], isWord: true, quoted: true, line: found.line}, nil
	default:
		found.isWord = true
		found.word = t.take(wordLength(t.rest))
		if found.word == "" {
			character, _ := utf8.DecodeRuneInString(t.rest)
			return found, t.at.Errorf(`a graph cannot have %q here; put a name in plain double quotes (")`, character)
		}
	}
	return found, nil
}

func isEdgeSign(text string) bool {
	return strings.HasPrefix(text, "--") || strings.HasPrefix(text, "->")
}

// wordLength admits the hyphens, dots and slashes of leaf-01 and Ethernet1/1, which Graphviz would want quoted.
func wordLength(text string) int {
	for i, r := range text {
		rest := text[i:]
		startsOther := isEdgeSign(rest) || strings.HasPrefix(rest, "//") || strings.HasPrefix(rest, "/*")
		if startsOther || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./", r) {
			return i
		}
	}
	return len(text)
}

// htmlLength measures a string in angle brackets, which nest. It is 0 if they are not closed.
func htmlLength(text string) int {
	depth := 0
	for i, r := range text {
		switch r {
		case '<':
			depth++
		case '>':
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
	return 0
}
