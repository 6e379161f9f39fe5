// Package hostlist reads and writes Slurm's host lists, such as gpu[001-128,200], and host files.
// Commands expand what users give, and messages compress the hosts that they name.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"stride/internal/spec"
)

// validName admits names, addresses and user@host, and nothing that a launcher could take for an option.
var validName = regexp.MustCompile(`^[\w:][\w.:@%+-]{0,252}$`)

var errTooMany = fmt.Errorf("more hosts than the limit of %d", spec.MaxHosts)

const digits = "0123456789"

// Expand lists the hosts in order. A host that is named twice counts once.
func Expand(list string) ([]string, error) {
	var hosts hostSet
	for _, word := range splitOutsideBrackets(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if err := hosts.add(word); err != nil {
			return nil, err
		}
	}
	if len(hosts.names) == 0 {
		return nil, errors.New("the list names no host")
	}
	return hosts.names, nil
}

func splitOutsideBrackets(text string, separates func(rune) bool) []string {
	inside := false
	return strings.FieldsFunc(text, func(r rune) bool {
		inside = r == '[' || inside && r != ']'
		return !inside && separates(r)
	})
}

type hostSet struct {
	names []string
	known map[string]bool
	// ranged counts the names that ranges have stood for, repeats too, which bounds the work.
	ranged int
}

// span is a range of numbers, written with at least width digits.
type span struct{ first, last, step, width int }

// bracket is some ranges, and the text before them.
type bracket struct {
	prefix string
	spans  []span
}

// add counts the hosts that a word stands for, and then lists them.
func (h *hostSet) add(word string) error {
	const mostBrackets, mostRanged = 8, 16 * spec.MaxHosts
	if !strings.Contains(word, "[") {
		return h.addName(word)
	}
	if strings.Count(word, "[") > mostBrackets {
		return fmt.Errorf("%.60q has too many brackets for a host name", word)
	}
	var brackets []bracket
	rest := word
	count := 1
	for strings.Contains(rest, "[") {
		prefix, after, _ := strings.Cut(rest, "[")
		ranges, after, closed := strings.Cut(after, "]")
		if !closed {
			return fmt.Errorf("%.60q lacks its closing bracket", word)
		}
		spans, numbers, err := parseSpans(ranges)
		if err != nil {
			return err
		}
		count *= min(numbers, mostRanged+1)
		if h.ranged+count > mostRanged {
			return errTooMany
		}
		brackets = append(brackets, bracket{prefix: prefix, spans: spans})
		rest = after
	}
	h.ranged += count
	return h.addRanges("", brackets, rest)
}

// parseSpans reads Slurm's 001-128,200, and Ansible's 01:08 with its step, as in 01:08:2.
func parseSpans(ranges string) (spans []span, count int, err error) {
	for word := range strings.SplitSeq(ranges, ",") {
		parts := strings.SplitN(strings.ReplaceAll(word, " ", ""), ":", 3)
		if len(parts) == 1 {
			parts = strings.SplitN(parts[0], "-", 2)
		}
		numbers := []int{0, 0, 1}
		for i, part := range parts {
			number, err := strconv.ParseUint(part, 10, 32)
			if err != nil {
				return nil, 0, notARange(word)
			}
			numbers[i] = int(number)
		}
		s := span{first: numbers[0], last: numbers[min(1, len(parts)-1)], step: numbers[2], width: len(parts[0])}
		if s.first > s.last || s.step == 0 {
			return nil, 0, notARange(word)
		}
		spans = append(spans, s)
		count += (s.last-s.first)/s.step + 1
	}
	return spans, count, nil
}

func notARange(word string) error {
	return fmt.Errorf("%.40q is not a number or a rising range, such as 001-128", word)
}

func (h *hostSet) addRanges(done string, brackets []bracket, suffix string) error {
	if len(brackets) == 0 {
		return h.addName(done + suffix)
	}
	for _, s := range brackets[0].spans {
		for number := s.first; number <= s.last; number += s.step {
			name := fmt.Sprintf("%s%s%0*d", done, brackets[0].prefix, s.width, number)
			if err := h.addRanges(name, brackets[1:], suffix); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *hostSet) addName(name string) error {
	key := strings.ToLower(name)
	switch {
	case h.known[key]:
		return nil
	case !validName.MatchString(name):
		return fmt.Errorf("%.60q is not a host name", name)
	case strings.Count(name, ":") == 1:
		return fmt.Errorf("%.60q is not a host name; leave out what follows the colon", name)
	case len(h.names) == spec.MaxHosts:
		return errTooMany
	case h.known == nil:
		h.known = map[string]bool{}
	}
	h.known[key] = true
	h.names = append(h.names, name)
	return nil
}

var numbered = regexp.MustCompile(`^(.*?)(\d{1,9})$`)

// numberedName is a host's name, split before the digits that end it. digits may be empty.
type numberedName struct {
	prefix, digits string
	number         int
}

// Compress writes the hosts as one sorted list that Expand and Slurm read.
func Compress(hosts []string) string {
	names := make([]numberedName, len(hosts))
	for i, host := range hosts {
		names[i].prefix = host
		if parts := numbered.FindStringSubmatch(host); parts != nil {
			number, _ := strconv.Atoi(parts[2]) // at most nine digits
			names[i] = numberedName{parts[1], parts[2], number}
		}
	}
	slices.SortFunc(names, func(a, b numberedName) int {
		return cmp.Or(cmp.Compare(a.prefix, b.prefix), cmp.Compare(len(a.digits), len(b.digits)),
			cmp.Compare(a.number, b.number))
	})
	names = slices.Compact(names)
	var words []string
	for len(names) > 0 {
		head := names[0]
		count := 1
		for head.digits != "" && count < len(names) && names[count].prefix == head.prefix {
			count++
		}
		group := names[:count]
		names = names[count:]
		if count == 1 {
			words = append(words, head.prefix+head.digits)
			continue
		}
		words = append(words, head.prefix+"["+rangesOf(group)+"]")
	}
	return strings.Join(words, ",")
}

// rangesOf writes the numbers of sorted names as 001-128,200. A range keeps its first number's width.
func rangesOf(names []numberedName) string {
	var ranges []string
	for len(names) > 0 {
		first := names[0]
		digitsAt := func(i int) string { return fmt.Sprintf("%0*d", len(first.digits), first.number+i) }
		length := 1
		for length < len(names) && names[length].digits == digitsAt(length) {
			length++
		}
		text := first.digits
		if length > 1 {
			text += "-" + names[length-1].digits
		}
		ranges = append(ranges, text)
		names = names[length:]
	}
	return strings.Join(ranges, ",")
}

// Brief is a host list that fits in a message.
func Brief(hosts []string) string {
	const longest = 200
	list := Compress(hosts)
	if len(list) > longest {
		distinct := slices.Compact(slices.Sorted(slices.Values(hosts)))
		return fmt.Sprintf("%s... (%d hosts)", list[:longest], len(distinct))
	}
	return list
}
