// Package flowlist reads and writes flow lists: any traffic, given flow by flow. docs/flow-lists.md describes
// the form. A list names its ranks and does not know where they are; package plan places them.
//
// csv.go and inline.go turn a file or a part of a suite into rows, and build.go turns rows into lists. Nothing
// here recurses, and memory grows with the flows and their waits.
package flowlist

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"stride/internal/spec"
	"stride/internal/textfile"
)

// Limits on a file.
const (
	// MaxFlows holds a ring all-reduce among 1,024 ranks.
	MaxFlows = 1 << 21
	maxWaits = 1 << 23
	// maxOptionSets bounds the different combinations of class, source port and QPs.
	maxOptionSets = 1 << 16
	maxLists      = 8192
	// maxTime bounds a start time or a pause.
	maxTime = 24 * time.Hour
	// maxBytes bounds all flows together, which keeps their sum exact in JSON.
	maxBytes = 1 << 53
)

// List is the flows of one job. It does not change once it is read.
type List struct {
	// File is what errors call the list. Path is empty unless the list has a file of its own.
	File, Path string
	// Test and Job tell apart the lists of a file that has several, as an exported plan may.
	Test, Job    string
	OneOfSeveral bool
	// Options holds what the list says of the whole job.
	Options spec.Spec
	// Warnings name the columns that were passed over.
	Warnings []string

	Flows []Flow
	Ranks []RankName
	// OptionSets holds each combination of the options that a flow may have of its own. The first is empty.
	OptionSets []spec.Spec

	// Bytes is the sum of the flows, and Largest the most of one.
	Bytes, Largest uint64
	// Timed is set where a flow has a start time or a pause.
	Timed bool
	// Digest is the same for lists of the same flows in the same order, however their files spell them.
	Digest string

	ids []string
	// waits holds, flow after flow, those that each waits for.
	waits []uint32
}

// Flow is one row of a list.
type Flow struct {
	Bytes        uint64
	Start, Pause time.Duration
	// From and To are indexes in Ranks, and OptionSet is one in OptionSets.
	From, To, OptionSet uint32
	Line                uint32
	// waitsEnd is where its waits end in List.waits.
	waitsEnd uint32
}

// RankName is a rank as the list names it: by a number, or else by a host and perhaps a port.
type RankName struct {
	Text string
	// Line is the first that has it.
	Line int
}

// Waits gives the indexes of the flows that one waits for, in rising order.
func (l *List) Waits(flow int) []uint32 {
	begin := uint32(0)
	if flow > 0 {
		begin = l.Flows[flow-1].waitsEnd
	}
	return l.waits[begin:l.Flows[flow].waitsEnd]
}

// Name is what the list's file calls it, or is empty.
func (l *List) Name() string {
	if l.Job != "" {
		return l.Job
	}
	return l.Test
}

// Sets reports whether any flow has its own value of one of the options.
func (l *List) Sets(options ...*spec.Option) bool {
	hasAny := func(own spec.Spec) bool { return own.Keeping(options...).Options() != nil }
	return slices.ContainsFunc(l.OptionSets, hasAny)
}

// Errorf blames a line of the list, or with 0 all of it.
func (l *List) Errorf(line int, format string, args ...any) error {
	return &textfile.Error{File: l.File, Line: line, Err: fmt.Errorf(format, args...)}
}

// digest leaves out the ids, which change no traffic.
func (l *List) digest() string {
	hash := sha256.New()
	out := bufio.NewWriter(hash)
	for _, rank := range l.Ranks {
		fmt.Fprintf(out, "%q", strings.ToLower(rank.Text))
	}
	for _, options := range l.OptionSets {
		fmt.Fprintf(out, "%q", options.Args())
	}
	var record []byte
	for i, flow := range l.Flows {
		waits := l.Waits(i)
		record = record[:0]
		for _, number := range [...]uint64{
			uint64(flow.From), uint64(flow.To), uint64(flow.OptionSet), flow.Bytes,
			uint64(flow.Start), uint64(flow.Pause), uint64(len(waits)),
		} {
			record = binary.AppendUvarint(record, number)
		}
		for _, awaited := range waits {
			record = binary.AppendUvarint(record, uint64(awaited))
		}
		_, _ = out.Write(record) // a hash takes everything
	}
	_ = out.Flush()
	const digestBytes = 8
	return hex.EncodeToString(hash.Sum(nil)[:digestBytes])
}

// checkCycles follows the waits depth first, with a stack of its own.
func (l *List) checkCycles() error {
	const (
		unseen = iota
		onPath
		cleared
	)
	states := make([]uint8, len(l.Flows))
	// followed counts, for each flow on the path, the waits that have been followed.
	var path, followed []uint32
	for first := range l.Flows {
		if states[first] != unseen {
			continue
		}
		states[first] = onPath
		path = append(path, uint32(first))
		followed = append(followed, 0)
		for len(path) > 0 {
			top := len(path) - 1
			waits := l.Waits(int(path[top]))
			if int(followed[top]) == len(waits) {
				states[path[top]] = cleared
				path = path[:top]
				followed = followed[:top]
				continue
			}
			awaited := waits[followed[top]]
			followed[top]++
			switch states[awaited] {
			case onPath:
				return l.cycleError(path[slices.Index(path, awaited):])
			case unseen:
				states[awaited] = onPath
				path = append(path, awaited)
				followed = append(followed, 0)
			}
		}
	}
	return nil
}

// cycleError takes flows that each wait for the next, and the last for the first.
func (l *List) cycleError(cycle []uint32) error {
	const mostNamed = 6
	first := l.ids[cycle[0]]
	line := int(l.Flows[cycle[0]].Line)
	if len(cycle) == 1 {
		return l.Errorf(line, "%.60q waits for itself, a cycle that could never start; remove that wait", first)
	}
	var links []string
	for _, flow := range cycle[1:min(len(cycle), mostNamed)] {
		links = append(links, fmt.Sprintf("%.60q (line %d)", l.ids[flow], l.Flows[flow].Line))
	}
	last := fmt.Sprintf("%.60q", first)
	if len(cycle) > mostNamed {
		last = fmt.Sprintf("%d more, of which the last waits for %s", len(cycle)-mostNamed, last)
	}
	return l.Errorf(line, "a cycle, so none of its flows could start: %.60q waits for %s; remove one of these waits",
		first, strings.Join(append(links, last), ", which waits for "))
}
