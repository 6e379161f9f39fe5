package pattern

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// The sizes and factors are those of GetCollByteCount and GetBw in nccl-tests' src, and the steps
// those of runRing in NCCL's src/device.
func TestCollectivesAreThoseOfNCCL(t *testing.T) {
	const ranks = 3
	for _, c := range []struct {
		name         string
		size, buffer uint64
		factor       float64
		// sends holds the bytes of each of rank 1's transfers.
		sends []uint64
	}{
		{spec.AllReduce, 1200, 1200, 4.0 / 3, []uint64{400, 400, 400, 400}},
		{spec.AllGather, 1000, 960, 2.0 / 3, []uint64{320, 320}}, // 333 rounds down to 320
		{spec.ReduceScatter, 1000, 960, 2.0 / 3, []uint64{320, 320}},
		{spec.AllToAll, 1000, 960, 2.0 / 3, []uint64{320, 320}},
		{spec.SendRecv, 1000, 1000, 1, []uint64{1000}},
		{spec.Broadcast, 4 << 20, 4 << 20, 1, []uint64{4 << 20}},
		{spec.Broadcast, 4<<20 + 1, 4<<20 + 1, 1, []uint64{2<<20 + 1, 2 << 20}},
		{spec.Broadcast, 1 << 40, 1 << 40, 1, slices.Repeat([]uint64{256 << 20}, 4096)},
	} {
		shape := Shape{Name: c.name, Ranks: ranks, Size: c.size}
		var sends []uint64
		for _, step := range shape.Steps(1) {
			for _, send := range step.Sends {
				sends = append(sends, send.Bytes)
			}
		}
		if !slices.Equal(sends, c.sends) || shape.LargestTransfer() != c.sends[0] {
			t.Errorf("%s of %d: sends %v, and %d at most", c.name, c.size, sends, shape.LargestTransfer())
		}
		if shape.Buffer() != c.buffer || math.Abs(shape.BusFactor()-c.factor) > 1e-12 {
			t.Errorf("%s: counts %d bytes with the factor %v", c.name, shape.Buffer(), shape.BusFactor())
		}
	}
}

func TestABroadcastPassesEachPieceOn(t *testing.T) {
	shape := Shape{Name: spec.Broadcast, Ranks: 3, Size: 8 << 20}
	for rank, want := range []string{
		"[{0s [{1 4194304}] []} {0s [{1 4194304}] []}]",
		"[{0s [] [0]} {0s [{2 4194304}] []} {0s [] [0]} {0s [{2 4194304}] []}]",
		"[{0s [] [1]} {0s [] [1]}]",
	} {
		if got := fmt.Sprint(shape.Steps(rank)); got != want {
			t.Errorf("rank %d: got %s", rank, got)
		}
	}
}

// Ranks 0 to 2 are one rail, 3 and 4 another, and 5 is alone.
func TestCollectivesKeepToTheirRails(t *testing.T) {
	for name, want := range map[string]string{
		spec.AllReduce:     "0>1:640 1>2:640 2>0:640 3>4:480 4>3:480",
		spec.AllGather:     "0>1:320 1>2:320 2>0:320 3>4:240 4>3:240",
		spec.ReduceScatter: "0>1:320 1>2:320 2>0:320 3>4:240 4>3:240",
		spec.Broadcast:     "0>1:480 1>2:480 3>4:480",
		spec.SendRecv:      "0>1:960 1>2:960 2>0:960 3>4:960 4>3:960",
		spec.AllToAll:      "0>1:320 0>2:320 1>2:320 1>0:320 2>0:320 2>1:320 3>4:480 4>3:480",
	} {
		shapes, err := OnRails(spectest.Of(t, "pattern-size=960 pattern="+name), 6, []int{3, 2})
		if err != nil {
			t.Fatal(err)
		}
		shape := shapes[0]
		var got []string
		var sum float64
		for flow, bytes := range shape.SomeFlows(new(1000)) {
			got = append(got, fmt.Sprintf("%d>%d:%d", flow.From, flow.To, bytes))
			sum += float64(bytes)
			if _, senders := Peers(shape.Steps(flow.To)); !slices.Contains(senders, flow.From) {
				t.Errorf("%s: %d does not wait for %d", name, flow.To, flow.From)
			}
		}
		flows, bytes := shape.Totals()
		if strings.Join(got, " ") != want || flows != len(got) || bytes != sum || shape.Steps(5) != nil {
			t.Errorf("%s: got %s, with the totals %d and %v", name, got, flows, bytes)
		}
	}
}

func TestEveryRailNeedsItsShare(t *testing.T) {
	for name, least := range map[string]int{spec.AllReduce: 6, spec.AllGather: 96, spec.AllToAll: 48, spec.Broadcast: 2} {
		for size, fits := range map[int]bool{least: true, least - 1: false} {
			_, err := OnRails(spectest.Of(t, fmt.Sprintf("pattern=%s pattern-size=%d", name, size)), 5, []int{2, 3})
			if (err == nil) != fits {
				t.Errorf("%s of %d: %v", name, size, err)
			}
		}
	}
}

func TestRailsFromAClientAreChecked(t *testing.T) {
	for _, c := range []struct {
		rails []int
		holds bool
	}{{[]int{2, 2}, true}, {[]int{2, 3}, false}, {[]int{1, 2}, false}, {[]int{-1, 5}, false}} {
		if (Shape{Name: spec.AllGather, Ranks: 4, Rails: c.rails}).Holds(0) != c.holds {
			t.Errorf("%v: want %t", c.rails, c.holds)
		}
	}
}
