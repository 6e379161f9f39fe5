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
		list := randomList(t, random, ranks, 100+3*ranks)
		j := &job{}
		for number := range ranks {
			j.members = append(j.members, &member{number: number})
		}
		scheduleList(list, j.members, true)
		type event struct {
			rank    int
			number  uint32
			arrival bool
		}
		happened := map[event]bool{}
		var unsent []event
		left := make([]int, ranks)
		for _, m := range j.members {
			for send := range m.schedule.Sends {
				unsent = append(unsent, event{rank: m.number, number: uint32(send)})
			}
			left[m.number] = len(m.schedule.Sends)
			for _, transfers := range m.schedule.Incoming {
				left[m.number] += int(transfers)
			}
		}
		gone := map[uint32]bool{}
		for len(unsent) > 0 {
			random.Shuffle(len(unsent), func(a, b int) { unsent[a], unsent[b] = unsent[b], unsent[a] })
			before := len(unsent)
			unsent = slices.DeleteFunc(unsent, func(e event) bool {
				m := j.members[e.rank]
				for _, wait := range m.schedule.Waits {
					if wait.Send == e.number && !happened[event{e.rank, wait.For, wait.Arrival}] {
						return false
					}
				}
				send := m.schedule.Sends[e.number]
				to, in := j.incomingOf(m, int(send.Flow))
				if flow := int(send.Bytes) - 1; flow >= 0 {
					early := slices.ContainsFunc(list.Waits(flow), func(awaited uint32) bool { return !gone[awaited] })
					if early || list.Ends(flow).To != to.number || m.lanes[send.Flow] != list.Flows[flow].Lane {
						t.Fatalf("%d ranks: flow %d went early, or astray", ranks, flow)
					}
					gone[uint32(flow)] = true
				}
				if send.Tag != 0 && int(to.schedule.Arrivals[send.Tag-1]) != in {
					t.Fatalf("%d ranks: the tag %d is awaited on another flow", ranks, send.Tag)
				}
				happened[e] = true
				happened[event{to.number, send.Tag - 1, true}] = true
				for _, end := range []*member{m, to} {
					left[end.number]--
					if left[end.number] == 0 && end.to != nil && len(gone) < len(list.Flows) {
						t.Fatalf("%d ranks: rank %d passed the barrier after %d flows", ranks, end.number, len(gone))
					}
				}
				return true
			})
			if len(unsent) == before {
				t.Fatalf("%d ranks: %d sends can never go", ranks, before)
			}
		}
		if len(gone) != len(list.Flows) || slices.Max(left) != 0 || slices.Min(left) != 0 {
			t.Errorf("%d ranks: %d flows went, and the ranks still expect %v", ranks, len(gone), left)
		}
	}
}
