package fabric

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/plan"
)

// randomList gives flow i the size i+1, by which it is known again.
func randomList(t *testing.T, random *rand.Rand, ranks, flows int) *plan.PlacedList {
	var text strings.Builder
	text.WriteString("id,from,to,bytes,class,after\n")
	for i := range flows {
		from := random.IntN(ranks)
		fmt.Fprintf(&text, "%d,%d,%d,%d,%d,", i, from, (from+1+random.IntN(ranks-1))%ranks, i+1, random.IntN(2))
		for range min(i, random.IntN(4)) {
			fmt.Fprint(&text, random.IntN(i), " ")
		}
		text.WriteString("\n")
	}
	lists, err := flowlist.Parse("f.csv", []byte(text.String()))
	if err != nil {
		t.Fatal(err)
	}
	placed := &plan.PlacedList{List: lists[0]}
	for _, name := range placed.Ranks {
		rank, _ := strconv.Atoi(name.Text)
		placed.RankOf = append(placed.RankOf, rank)
	}
	return placed
}

// The ranks' schedules are played in a random order. No flow may go before those that it waits for, and with
// the barrier no sender may finish its pass before all flows have gone.
func TestSchedulesKeepEveryWait(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, ranks := range []int{2, 3, 6, 40, 300} {
		p, unsent := newPlay(t, randomList(t, random, ranks, 100+3*ranks), ranks)
		for len(unsent) > 0 {
			random.Shuffle(len(unsent), func(a, b int) { unsent[a], unsent[b] = unsent[b], unsent[a] })
			before := len(unsent)
			unsent = slices.DeleteFunc(unsent, p.trySend)
			if len(unsent) == before {
				t.Fatalf("%d ranks: %d sends can never go", ranks, before)
			}
		}
		if len(p.gone) != len(p.list.Flows) || slices.Max(p.left) != 0 || slices.Min(p.left) != 0 {
			t.Errorf("%d ranks: %d flows went, and the ranks still expect %v", ranks, len(p.gone), p.left)
		}
	}
}

// playEvent is one of a rank's sends or arrivals.
type playEvent struct {
	rank    int
	number  uint32
	arrival bool
}

// play is a job's schedules under way.
type play struct {
	t        *testing.T
	job      *job
	list     *plan.PlacedList
	happened map[playEvent]bool
	// gone holds the list's flows that were sent, and left how many transfers each rank still expects.
	gone map[uint32]bool
	left []int
}

func newPlay(t *testing.T, list *plan.PlacedList, ranks int) (p *play, sends []playEvent) {
	p = &play{
		t: t, job: &job{}, list: list,
		happened: map[playEvent]bool{}, gone: map[uint32]bool{}, left: make([]int, ranks),
	}
	for number := range ranks {
		p.job.members = append(p.job.members, &member{number: number})
	}
	scheduleList(list, p.job.members, true)
	for _, m := range p.job.members {
		for send := range m.schedule.Sends {
			sends = append(sends, playEvent{rank: m.number, number: uint32(send)})
		}
		p.left[m.number] = len(m.schedule.Sends)
		for _, transfers := range m.schedule.Incoming {
			p.left[m.number] += int(transfers)
		}
	}
	return p, sends
}

// trySend makes a send if its rank's schedule lets it go.
func (p *play) trySend(e playEvent) bool {
	ranks := len(p.left)
	m := p.job.members[e.rank]
	for _, wait := range m.schedule.Waits {
		if wait.Send == e.number && !p.happened[playEvent{e.rank, wait.For, wait.Arrival}] {
			return false
		}
	}
	send := m.schedule.Sends[e.number]
	to, in := p.job.incomingOf(m, int(send.Flow))
	if flow := int(send.Bytes) - 1; flow >= 0 {
		early := slices.ContainsFunc(p.list.Waits(flow), func(awaited uint32) bool { return !p.gone[awaited] })
		if early || p.list.Ends(flow).To != to.number || m.optionSets[send.Flow] != p.list.Flows[flow].OptionSet {
			p.t.Fatalf("%d ranks: flow %d went early, or astray", ranks, flow)
		}
		p.gone[uint32(flow)] = true
	}
	if send.Tag != 0 && int(to.schedule.Arrivals[send.Tag-1]) != in {
		p.t.Fatalf("%d ranks: the tag %d is awaited on another flow", ranks, send.Tag)
	}
	p.happened[e] = true
	p.happened[playEvent{to.number, send.Tag - 1, true}] = true
	for _, end := range []*member{m, to} {
		p.left[end.number]--
		if p.left[end.number] == 0 && end.to != nil && len(p.gone) < len(p.list.Flows) {
			p.t.Fatalf("%d ranks: rank %d passed the barrier after %d flows", ranks, end.number, len(p.gone))
		}
	}
	return true
}
