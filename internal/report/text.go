package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

// Width is the most columns that console output takes.
const Width = 100

// Clean makes other people's text safe to print on one line: characters that would steer a
// terminal or reorder what it shows are spelled out, as in \x1b.
func Clean(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, steers) {
		return text
	}
	var clean strings.Builder
	for _, r := range text {
		if steers(r) {
			clean.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

// CleanLines is Clean for text that keeps its line ends.
func CleanLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Clean(line)
	}
	return strings.Join(lines, "\n")
}

func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Paragraph cleans text and wraps it to Width, after lead on the first line and under its own
// start on the others. It ends with a newline.
func Paragraph(lead, text string) string { return paragraph(lead, text, Width) }

func paragraph(lead, text string, width int) string {
	indent := columnsOf(lead)
	var lines []string
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		lines = append(lines, wrap(Clean(line), width-indent)...)
	}
	return lead + strings.Join(lines, "\n"+strings.Repeat(" ", indent)) + "\n"
}

// wrap breaks clean text at spaces, and inside a word only where that is longer than a line.
func wrap(text string, width int) []string {
	if columnsOf(text) <= width {
		return []string{text}
	}
	var lines []string
	line := ""
	used := 0
	for word := range strings.SplitSeq(text, " ") {
		if used > 0 && used+1+columnsOf(word) > width {
			lines = append(lines, line)
			line = ""
			used = 0
		} else if used > 0 {
			line += " "
			used++
		}
		for letters := uniseg.NewGraphemes(word); letters.Next(); {
			if used > 0 && used+letters.Width() > width {
				lines = append(lines, line)
				line = ""
				used = 0
			}
			line += letters.Str()
			used += letters.Width()
		}
	}
	return append(lines, line)
}

// breakAtCommas puts line breaks in a list, so that none falls between a name and its value.
func breakAtCommas(list string, width int) string {
	lines := []string{""}
	for item := range strings.SplitAfterSeq(Clean(list), ", ") {
		last := len(lines) - 1
		overflows := columnsOf(strings.TrimSpace(lines[last]+item)) > width
		if overflows && lines[last] != "" {
			lines = append(lines[:last], strings.TrimSpace(lines[last]), "")
		}
		lines[len(lines)-1] += item
	}
	return strings.Join(lines, "\n")
}

func columnsOf(text string) int { return uniseg.StringWidth(text) }

func padding(text string, width int) string {
	return strings.Repeat(" ", max(0, width-columnsOf(text)))
}

func padLeft(text string, width int) string { return padding(text, width) + text }

func padRight(text string, width int) string { return text + padding(text, width) }

// align pads a cell on the side that its column calls for.
func (c Column) align(cell string, width int) string {
	if c.Numeric {
		return padLeft(cell, width)
	}
	return padRight(cell, width)
}

// Plural counts a noun: 1 run, 2 runs.
func Plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return strconv.Itoa(count) + " " + noun
}

// SomeOf lists names. Of more than most it gives the first few, and counts the rest.
func SomeOf(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}

// Abridged is the first few items, and then one that counts the rest.
func Abridged(items []string, most int) []string {
	if len(items) <= most {
		return items
	}
	return append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
}

// joined joins the words that are not empty.
func joined(separator string, words ...string) string {
	var kept []string
	for _, word := range words {
		if word != "" {
			kept = append(kept, word)
		}
	}
	return strings.Join(kept, separator)
}

// appendNew adds a name to a short list, unless it is there already.
func appendNew(list []string, name string) []string {
	if slices.Contains(list, name) {
		return list
	}
	return append(list, name)
}
