// Package hostlist reads and writes Slurm's host lists, such as gpu[001-128,200], and host files.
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
	"stride/internal/textfile"
)

// validName admits names, addresses and user@host, and nothing that a launcher could take for an option.
var validName = regexp.MustCompile(`^[\w:][\w.:@%+-]{0,252}$`)

var errTooMany = fmt.Errorf("more hosts than the limit of %d", spec.MaxHosts)

// Expand lists the hosts in order. A host that is named twice counts once.
func Expand(list string) ([]string, error) {
	var hosts hostSet
	err := hosts.addList(list)
	if err == nil && len(hosts.names) == 0 {
		err = errors.New("the list names no host")
	}
	return hosts.names, err
}

type hostSet struct {
	names []string
	known map[string]bool
	// spelled counts repeats too, which bounds the work.
	spelled int
}

func (h *hostSet) addList(list string) error {
	inside := false
	for _, word := range strings.FieldsFunc(list, func(r rune) bool {
		inside = r == '[' || inside && r != ']'
		return !inside && (r == ',' || unicode.IsSpace(r))
	}) {
		if len(word) > 1<<17 || strings.Count(word, "[") > 8 {
			return fmt.Errorf("%.60q is too long for a host name", word)
		}
		if err := h.add("", word); err != nil {
			return err
		}
	}
	return nil
}

// add expands the first bracket of rest.
func (h *hostSet) add(done, rest string) error {
	prefix, rest, bracket := strings.Cut(rest, "[")
	if !bracket {
		return h.addName(done + prefix)
	}
	ranges, rest, closed := strings.Cut(rest, "]")
	if !closed {
		return fmt.Errorf("%.60q lacks its closing bracket", prefix+"["+ranges)
	}
	for word := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(strings.ReplaceAll(word, " ", ""), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if firstErr != nil || lastErr != nil || first > last {
			return fmt.Errorf("%.40q is not a number or a rising range, such as 001-128", word)
		}
		for number := first; number <= last; number++ {
			if err := h.add(fmt.Sprintf("%s%s%0*d", done, prefix, len(from), number), rest); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *hostSet) addName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%.60q is not a host name", name)
	}
	if h.known == nil {
		h.known = map[string]bool{}
	}
	if key := strings.ToLower(name); !h.known[key] {
		h.known[key] = true
		h.names = append(h.names, name)
	}
	if h.spelled++; len(h.names) > spec.MaxHosts || h.spelled > 256*spec.MaxHosts {
		return errTooMany
	}
	return nil
}

// slotCount is what MPI's host files put after a name: Open MPI's slots=8, or MPICH's :8.
var slotCount = regexp.MustCompile(`(?i)\s+[a-z_-]+\s*=\s*\S+|^([^:]+):\d+\b`)

// ReadFile reads a host, or a host list, from each line. It passes over comments and MPI's slot counts.
func ReadFile(path string) ([]string, error) {
	text, err := textfile.Read(path, textfile.HostFile)
	if err != nil {
		return nil, err
	}
	var hosts hostSet
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); strings.Count(line, ":") < 2 {
			line = slotCount.ReplaceAllString(line, "$1")
		}
		if outside, _, _ := strings.Cut(strings.ReplaceAll(line, ", ", ","), "["); len(strings.Fields(outside)) > 1 {
			err = fmt.Errorf("%.60q has several words; give one host or host list a line, and start a comment with #", line)
		} else {
			err = hosts.addList(line)
		}
		if err != nil {
			return nil, &textfile.Error{File: path, Line: number, Err: err}
		}
	}
	if len(hosts.names) == 0 {
		return nil, &textfile.Error{File: path, Err: errors.New("the file names no host")}
	}
	return hosts.names, nil
}

var numbered = regexp.MustCompile(`^(.*?)(\d{1,9})$`)

// Compress writes the hosts as one sorted list that Expand and Slurm read.
func Compress(hosts []string) string {
	type name struct {
		prefix, digits string
		number         int
	}
	names := make([]name, len(hosts))
	for i, host := range hosts {
		names[i].prefix = host
		if parts := numbered.FindStringSubmatch(host); parts != nil {
			number, _ := strconv.Atoi(parts[2]) // at most nine digits
			names[i] = name{parts[1], parts[2], number}
		}
	}
	slices.SortFunc(names, func(a, b name) int {
		return cmp.Or(cmp.Compare(a.prefix, b.prefix), cmp.Compare(len(a.digits), len(b.digits)), cmp.Compare(a.number, b.number))
	})
	names = slices.Compact(names)
	var words []string
	for len(names) > 0 {
		head, count := names[0], 1
		for head.digits != "" && count < len(names) && names[count].prefix == head.prefix {
			count++
		}
		group := names[:count]
		if names = names[count:]; count == 1 {
			words = append(words, head.prefix+head.digits)
			continue
		}
		var ranges []string
		for len(group) > 0 {
			first, length := group[0], 1
			for length < len(group) && group[length].digits == fmt.Sprintf("%0*d", len(first.digits), first.number+length) {
				length++
			}
			if ranges = append(ranges, first.digits); length > 1 {
				ranges[len(ranges)-1] += "-" + group[length-1].digits
			}
			group = group[length:]
		}
		words = append(words, head.prefix+"["+strings.Join(ranges, ",")+"]")
	}
	return strings.Join(words, ",")
}

// Brief is a host list that fits in a message.
func Brief(hosts []string) string {
	const longest = 200
	list := Compress(hosts)
	if len(list) > longest {
		return fmt.Sprintf("%s... (%d hosts)", list[:longest], len(slices.Compact(slices.Sorted(slices.Values(hosts)))))
	}
	return list
}
