package flow

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/host"
)

func ranksOf(hosts int) (ranks []*cluster.Rank) {
	for i := range hosts {
		device := &host.Device{Name: "mlx5_0", Ports: make([]host.Port, 1)}
		ranks = append(
			ranks,
			&cluster.Rank{Port: new(host.Port), Node: &cluster.Node{Name: fmt.Sprint("h", i)}, Device: device},
		)
	}
	return ranks
}

func at(gbps, seconds uint64) Sample {
	return Sample{Bytes: gbps * seconds * 1e9 / 8, Elapsed: time.Duration(seconds) * time.Second}
}

func TestJainsIndex(t *testing.T) {
	ranks := ranksOf(2)
	for _, c := range []struct {
		rates []uint64
		want  float64
	}{
		{[]uint64{10}, 0},
		{[]uint64{10, 10, 10}, 1},
		{[]uint64{10, 30}, 0.8},         // 40² / (2 x 1000)
		{[]uint64{1, 1, 1, 9}, 3.0 / 7}, // 12² / (4 x 84)
	} {
		stats := NewStats(ranks)
		stats.Add(ranks[1], ranks[0], Sample{Err: &Error{Err: errors.New("a flow without a rate is left out")}}, 0)
		for _, gbps := range c.rates {
			stats.Add(ranks[0], ranks[1], at(gbps, 2), 0)
		}
		if got := stats.Fairness(); math.Abs(got-c.want) > 1e-12 {
			t.Errorf("%v: got %v, want %v", c.rates, got, c.want)
		}
	}
}

func TestSumsAndHeat(t *testing.T) {
	ranks := ranksOf(3)
	stats := NewStats(ranks)
	stats.Add(ranks[0], ranks[1], at(40, 1), 0)
	stats.Add(ranks[0], ranks[1], at(8, 3), 0)
	stats.Add(ranks[2], ranks[1], at(80, 4), 0)
	stats.Add(ranks[1], ranks[2], at(80, 1), 0)
	stats.Add(ranks[1], ranks[2], Sample{Err: &Error{Err: errors.New("broken")}}, 0)
	counted := cluster.Counts{
		ranks[0]: {diagnose.Retransmits: 2, diagnose.SequenceErrors: 5, diagnose.PausesReceived: 11},
	}
	f := stats.Summary("test", 1, counted)
	// h0 sent 64 Gb in 4 s, and h1 took 384 Gb in 8 s.
	got := fmt.Sprint(f.Flows, f.FailedFlows, f.Bytes, f.Hosts[0].SendGbps, f.Hosts[1].ReceiveGbps,
		*f.Hosts[0].Retries, *f.Hosts[0].PausesReceived, f.Hosts[1].Retries, f.Heat.Cells)
	if want := "5 1 58000000000 16 48 7 11 <nil> [{0 1 8 false} {1 2 0 true} {2 1 80 false}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for hosts, rows := range map[int]int{64: 64, 65: 33} {
		if got := len(NewStats(ranksOf(hosts)).heatMap().Hosts); got != rows {
			t.Errorf("%d hosts have %d rows, want %d", hosts, got, rows)
		}
	}
}

func TestLocalRanksEachSeeAllPacketsOfTheDeviceTheyShare(t *testing.T) {
	for shared, want := range map[bool]uint64{false: 1000, true: 2000} {
		rank := func(name string) *cluster.Rank {
			node := new(cluster.Node)
			node.Name = name
			return &cluster.Rank{Node: node, Device: &host.Device{Name: "d"}, Port: new(host.Port), Shared: shared}
		}
		packets := Packets{}
		packets.Add(rank("a"), rank("b"), engine.FlowTotals{Bytes: 4_096_000, Messages: 10})
		if got := packets.ByDevice()[diagnose.Device{Host: "b", Name: "d"}]; got != want {
			t.Errorf("shared %t: got %d packets, want %d", shared, got, want)
		}
	}
}
