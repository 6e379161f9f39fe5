package planrun

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"stride/internal/engine"
	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// transfer is known by its ranks in the run, and its number among theirs.
type transfer struct{ from, to, number int }

// wire takes transfers between a pair in turn, and each for a time of its own.
type wire struct {
	sent    map[[2]int]int
	arrived map[transfer]time.Duration
	bytes   map[transfer]uint64
}

func newWire() *wire {
	return &wire{sent: map[[2]int]int{}, arrived: map[transfer]time.Duration{}, bytes: map[transfer]uint64{}}
}

func (w *wire) send(from, to int, bytes uint64, at time.Duration) time.Duration {
	w.sent[[2]int{from, to}]++
	own := transfer{from, to, w.sent[[2]int{from, to}]}
	takes := time.Duration(1 + (from*7919+to*104729+own.number*1299709)%1013)
	w.arrived[own] = max(at, w.arrived[transfer{from, to, own.number - 1}]) + takes
	w.bytes[own] = bytes
	return w.arrived[own]
}

// playSteps runs a pattern as engine.Step describes it.
func playSteps(w plan.Workload) *wire {
	type progress struct {
		steps   []pattern.Step
		now     time.Duration
		began   bool
		awaited map[int]int
	}
	ranks := make([]progress, len(w.Ranks))
	for i := range ranks {
		ranks[i] = progress{steps: w.Points[0].Shape.Steps(i), awaited: map[int]int{}}
	}
	played := newWire()
	advance := func(own int, p *progress) bool {
		step := &p.steps[0]
		if !p.began {
			p.began = true
			p.now += step.Pause
			began := p.now
			for _, send := range step.Sends {
				if arrived := played.send(own, w.Ranks[send.To], send.Bytes, began); send.Bytes > engine.EagerBytes {
					p.now = max(p.now, arrived)
				}
			}
			return true
		}
		if len(step.From) == 0 {
			p.steps = p.steps[1:]
			p.began = false
			return true
		}
		from := w.Ranks[step.From[0]]
		arrived, known := played.arrived[transfer{from, own, p.awaited[from] + 1}]
		if known {
			p.awaited[from]++
			p.now = max(p.now, arrived)
			step.From = step.From[1:]
		}
		return known
	}
	for moved := true; moved; {
		moved = false
		for i := range ranks {
			for len(ranks[i].steps) > 0 && advance(w.Ranks[i], &ranks[i]) {
				moved = true
			}
		}
	}
	return played
}

// playList sends whichever flow is ready first.
func playList(w plan.Workload) *wire {
	played := newWire()
	arrived := map[uint32]time.Duration{}
	for range w.List.Flows {
		next := -1
		var earliest time.Duration
		for i, flow := range w.List.Flows {
			_, blocked := arrived[uint32(i)]
			var waited time.Duration
			for _, awaited := range w.List.Waits(i) {
				waited = max(waited, arrived[awaited])
				blocked = blocked || arrived[awaited] == 0
			}
			if ready := max(flow.Start, waited+flow.Pause); !blocked && (next < 0 || ready < earliest) {
				next = i
				earliest = ready
			}
		}
		ends := w.List.Ends(next)
		arrived[uint32(next)] = played.send(w.Ranks[ends.From], w.Ranks[ends.To], w.List.Flows[next].Bytes, earliest)
	}
	return played
}

func rehearse(t *testing.T, tests *plan.Plan, err error) Rehearsal {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	rehearsal, err := Runner{Plan: tests, Site: Site{Hosts: []string{"a", "b", "c"}}}.Rehearse()
	if err != nil {
		t.Fatal(err)
	}
	return rehearsal
}

func exported(t *testing.T, rehearsal Rehearsal) string {
	t.Helper()
	table, _, err := rehearsal.FlowList()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	writer := csv.NewWriter(&text)
	for cells := range table {
		if err := writer.Write(cells); err != nil {
			t.Fatal(err)
		}
	}
	writer.Flush()
	return text.String()
}

func TestAnExportedPatternSendsTheSameAtTheSameTimes(t *testing.T) {
	ports := spectest.Of(t, "device=mlx5_0,mlx5_1")
	for _, name := range spec.Pattern.Choices {
		variants := map[string][]string{
			spec.Halo3D: {"compute=216us", "cells=2"},
			spec.HPL:    {"order=400 block=40", "order=40 block=4 grid=3x2"},
		}[name]
		if variants == nil {
			variants = []string{"pattern-size=3000001", "pattern-size=1000"}
		}
		for _, options := range variants {
			tests, err := plan.FromSpecs(spectest.Of(t, "pattern="+name+" "+options).Merge(ports))
			built := rehearse(t, tests, err)
			lists, err := flowlist.Parse(name, []byte(exported(t, built)))
			if err != nil {
				t.Fatal(err)
			}
			tests, err = plan.FromLists(lists, ports)
			listed := rehearse(t, tests, err).Cases[0][0]
			own := built.Cases[0][0]
			// Without hosts to ask, a list's devices take their places in the order in which they come up.
			for i, rank := range listed.List.Ranks {
				listed.List.RankOf[i] = 2*int(rank.Text[0]-'a') + int(rank.Text[len(rank.Text)-1]-'0')
			}
			want := playSteps(own)
			if got := playList(listed); len(want.bytes) == 0 || fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s %s:\n got %v\nwant %v", name, options, got, want)
			}
			if got, want := listed.Points[0].MessageBytes, own.Points[0].MessageBytes; got != want {
				t.Errorf("%s %s: messages of %d bytes, want %d", name, options, got, want)
			}
		}
	}
}

func TestAnExportKeepsJobsSizesAndClasses(t *testing.T) {
	job := func(options string) plan.Job { return plan.Job{Spec: spectest.Of(t, options)} }
	tests, err := plan.FromTests([]plan.Test{
		{Jobs: []plan.Job{job("pattern=one-to-many pattern-size=1K,4M qps=2 dscp=8,16,24")}},
		{Jobs: []plan.Job{
			job("pattern=incast senders=1 tclass=106 iterations=9"),
			job("pattern=sendrecv on-ranks=2,0 pattern-size=1M delay=2ms sl=3"),
			job("pattern=latency"),
		}},
	}, spec.Spec{})
	const want = `test,job,id,from,to,bytes,class,start,after,tclass,sl,qps,message_size,iterations
one-to-many size=1K,,f0-1-1,a,b,2048,8 16,,,,,2,1K,
one-to-many size=1K,,f0-2-1,a,c,2048,24 8,,,,,2,1K,
one-to-many size=4M,,f0-1-1,a,b,8388608,8 16,,,,,2,4M,
one-to-many size=4M,,f0-2-1,a,c,8388608,24 8,,,,,2,4M,
incast senders=1,incast senders=1,f1-0-1,b,a,1048576,,,,106,,1,,9
incast senders=1,sendrecv,f0-1-1,c,a,1048576,,2ms,,,3,,,
incast senders=1,sendrecv,f1-0-1,a,c,1048576,,2ms,,,3,,,
`
	if got := exported(t, rehearse(t, tests, err)); got != want {
		t.Errorf("got\n%s", got)
	}
}
