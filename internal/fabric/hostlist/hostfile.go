package hostlist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"stride/internal/textfile"
)

var (
	// setting is what follows a name in Open MPI's host files and Ansible's, such as slots=8.
	setting = regexp.MustCompile(`(?i)\s+[a-z_-]+\s*=\s*\S+`)
	// headings are what spreadsheets, sinfo and kubectl call a column of hosts, in lower case and without punctuation.
	headings = strings.Fields("host hosts hostname hostnames hostlist node nodes nodename nodenames nodelist " +
		"name names ip ipaddress address addresses fqdn servers machines")
)

// ReadFile reads a host, or a host list, from each line. It passes over comments and MPI's slot counts.
func ReadFile(path string) ([]string, error) {
	text, err := textfile.Read(path, textfile.HostFile)
	if err != nil {
		return nil, err
	}
	return parseFile(path, string(text))
}

func parseFile(path, text string) ([]string, error) {
	var hosts hostSet
	var table tableWatch
	number := 0
	for line := range strings.Lines(text) {
		number++
		lists, err := listsOn(line)
		for i := 0; err == nil && i < len(lists); i++ {
			err = hosts.add(lists[i])
		}
		if err != nil {
			return nil, &textfile.Error{File: path, Line: number, Err: err}
		}
		table.see(number, lists)
	}
	if table.rows > 1 && table.numbered && !table.ruledOut {
		err := fmt.Errorf("%.60q looks like a row of a table; keep only the column of host names", table.firstRow)
		return nil, &textfile.Error{File: path, Line: table.firstLine, Err: err}
	}
	if len(hosts.names) == 0 {
		return nil, &textfile.Error{File: path, Err: errors.New("the file names no host")}
	}
	return hosts.names, nil
}

// listsOn gives the names and ranges that a line has between its commas.
func listsOn(line string) ([]string, error) {
	line, _, _ = strings.Cut(line, "#")
	line = strings.TrimSpace(line)
	if strings.Contains(line, "=") {
		line = setting.ReplaceAllString(line, "")
	}
	lists := splitOutsideBrackets(line, func(r rune) bool { return r == ',' })
	for i, list := range lists {
		list = strings.TrimFunc(list, func(r rune) bool { return r == '"' || unicode.IsSpace(r) })
		switch {
		case isHeading(list):
			return nil, fmt.Errorf("%.60q is a header, not a host; "+
				"remove this line, and give one host or host list a line", line)
		case len(splitOutsideBrackets(list, unicode.IsSpace)) > 1:
			return nil, fmt.Errorf("%.60q has several words; give one host or host list a line, "+
				"and start a comment with #", line)
		case list != "" && strings.Trim(list, digits) == "":
			return nil, fmt.Errorf("%.60q is a number, not a host; give one host or host list a line", list)
		}
		lists[i] = withoutSlots(list)
	}
	return slices.DeleteFunc(lists, func(list string) bool { return list == "" }), nil
}

// isHeading also knows the [group] of an Ansible inventory.
func isHeading(word string) bool {
	if group := len(word) > 2 && word[0] == '[' && unicode.IsLetter(rune(word[1])); group {
		return true
	}
	return slices.Contains(headings, strings.Map(func(r rune) rune {
		if r == ' ' || r == '_' || r == ':' {
			return -1
		}
		return unicode.ToLower(r)
	}, word))
}

// withoutSlots drops MPICH's :8. An IPv6 address has more colons, and a range has its own in brackets.
func withoutSlots(list string) string {
	if !strings.Contains(list, ":") || strings.HasPrefix(list, ":") || strings.Contains(list, "::") {
		return list
	}
	parts := splitOutsideBrackets(list, func(r rune) bool { return r == ':' })
	if len(parts) == 2 && strings.Trim(parts[1], digits) == "" {
		return parts[0]
	}
	return list
}

// tableWatch tells a table without a header from lines of hosts: all its lines have the same columns,
// and these hold different kinds of name, such as node1 and 192.0.2.1.
type tableWatch struct {
	rows, columns      int
	numbered, ruledOut bool
	firstLine          int
	firstRow           string
}

func (t *tableWatch) see(line int, cells []string) {
	if len(cells) == 0 || t.ruledOut {
		return
	}
	if t.rows == 0 {
		t.columns = len(cells)
		t.firstLine = line
		t.firstRow = strings.Join(cells, ",")
	}
	t.rows++
	// A name's stem is what comes before its first digit or bracket.
	stem := func(name string) string { return strings.ToLower(name[:strings.IndexAny(name+"0", digits+"[")]) }
	mixed := slices.ContainsFunc(cells, func(cell string) bool { return stem(cell) != stem(cells[0]) })
	t.numbered = t.numbered || strings.ContainsAny(strings.Join(cells, ""), digits)
	t.ruledOut = len(cells) != t.columns || !mixed
}
