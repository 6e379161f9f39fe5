package flowlist

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"stride/internal/spec"
)

// Column is a column of a flow list.
type Column int

// The columns, in the order in which they are written.
const (
	Test Column = iota
	Job
	ID
	From
	To
	Bytes
	Class
	Start
	After
	Pause
	TrafficClass
	ServiceLevel
	UDPPort
	QPs
	MessageSize
	Iterations
	columnCount
	// ignored is a column that means nothing to stride.
	ignored Column = -1
)

// Row holds a flow's cells.
type Row [columnCount]string

// columnNames holds each column's own name, and then the others that it is known by.
var columnNames = [columnCount][]string{
	Test:  {"test"},
	Job:   {"job"},
	ID:    {"id", "flow", "flowid", "name", "flowname"},
	From:  withEndings("from", "src", "source", "sender"),
	To:    withEndings("to", "dst", "dest", "destination", "receiver", "target"),
	Bytes: {"bytes", "size", "length", "len", "nbytes", "numbytes", "flowsize", "msgsize", "transfersize"},
	Class: {"class", "dscp"},
	Start: {"start", "start_time", "startat", "time", "timestamp", "at", "begin"},
	After: {
		"after", "wait", "waits", "waitfor", "waits_for", "waitson",
		"depends", "depends_on", "dependency", "dependencies", "dep", "deps", "needs",
		"afterid", "afterids", "waiton", "requires", "predecessor", "predecessors",
	},
	Pause:        {"pause", "delay", "compute"},
	TrafficClass: {"tclass", "trafficclass", "tos", "tc"},
	ServiceLevel: {"sl", "servicelevel"},
	UDPPort:      {"udp_port", "sourceport", "srcport", "sport"},
	QPs:          {"qps"},
	MessageSize:  {"message_size"},
	Iterations:   {"iterations"},
}

// withEndings adds the longer forms of the names of a flow's end, such as src_rank.
func withEndings(names ...string) []string {
	all := slices.Clone(names)
	for _, name := range names {
		all = append(all, name+"rank", name+"host", name+"node")
	}
	return all
}

func (c Column) String() string { return columnNames[c][0] }

// flowColumns hold the options that flows must share in order to share QPs.
var flowColumns = [...]struct {
	Column
	*spec.Option
}{
	{Class, spec.DSCP.Option},
	{TrafficClass, spec.TrafficClass.Option},
	{ServiceLevel, spec.ServiceLevel.Option},
	{UDPPort, spec.UDPPort.Option},
	{QPs, spec.QPs.Option},
}

// jobColumns hold options of the whole job.
var jobColumns = [...]struct {
	Column
	*spec.Option
}{
	{MessageSize, spec.MessageSize.Option},
	{Iterations, spec.Count.Option},
}

// remarks are the columns that people add for themselves.
var remarks = []string{"", "comment", "comments", "note", "notes", "description", "label"}

// A heading may end in its column's unit, as in start_us or "Size (KiB)".
var (
	sizeUnits = []string{"bytes", "b", "k", "kb", "kib", "m", "mb", "mib", "g", "gb", "gib"}
	timeUnits = []string{"ns", "us", "µs", "μs", "usec", "ms", "s", "sec", "seconds"}
	units     = map[Column][]string{Bytes: sizeUnits, Start: timeUnits, Pause: timeUnits}
	// longUnits holds the spellings that only a heading has.
	longUnits = map[string][]string{
		"ns": {"nsec", "nanoseconds"}, "us": {"microseconds"}, "ms": {"msec", "milliseconds"},
	}
)

// heading is what a column's title says.
type heading struct {
	column Column
	unit   string
}

// fold keeps a title's letters and digits, in lower case.
func fold(title string) string {
	const longest = 100
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, title[:min(len(title), longest)])
}

// headings holds every folded title that names a column.
var headings = func() map[string]heading {
	all := map[string]heading{}
	for column, names := range columnNames {
		for _, name := range names {
			all[fold(name)] = heading{column: Column(column)}
			for _, unit := range units[Column(column)] {
				all[fold(name)+unit] = heading{column: Column(column), unit: unit}
				for _, long := range longUnits[unit] {
					all[fold(name)+long] = all[fold(name)+unit]
				}
			}
		}
	}
	return all
}()

func headingOf(title string) heading {
	if known, isKnown := headings[fold(title)]; isKnown {
		return known
	}
	return heading{column: ignored}
}

// misspelt refuses a title that is a slip away from a column's name. To pass over it would drop waits or times.
func misspelt(title string) error {
	const shortest = 4
	folded := fold(title)
	letters := func(word string) []byte { return slices.Sorted(slices.Values([]byte(word))) }
	for _, names := range columnNames {
		for _, name := range names {
			isNear := levenshtein.ComputeDistance(folded, fold(name)) == 1
			isShuffled := slices.Equal(letters(folded), letters(fold(name)))
			if min(len(folded), len(name)) >= shortest && (isNear || isShuffled) && name != Test.String() {
				return fmt.Errorf("there is no column %.60q; write %q, or name it \"comment\" if it is only a remark",
					title, name)
			}
		}
	}
	return nil
}
