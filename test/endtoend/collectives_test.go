//go:build cgo

package endtoend

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stride/internal/rdma"
)

// isolatedRails is three NICs whose rails cannot reach each other.
const isolatedRails = "DEVICES=3 0_SUBNET=a 1_SUBNET=b 2_SUBNET=c "

func TestCollectivesMoveWhatNCCLWould(t *testing.T) {
	const (
		hosts, rails, iterations = 4, 3, 5
		size, message            = 1_200_000, 4096
	)
	// factor is nccl-tests' for four ranks. Each host sends that much of every buffer that it has.
	for _, c := range []struct {
		name           string
		factor         float64
		buffers, flows int
	}{
		{"all-reduce", 1.5, 1, 1},
		{"all-gather", 0.75, 1, 1},
		{"reduce-scatter", 0.75, 1, 1},
		{"broadcast", 1, 1, 1},
		{"sendrecv", 1, rails, 1},
		{"all-to-all", 0.75, rails, hosts - 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			line := fmt.Sprintf(
				"run --pattern %s -s %d --message-size %d -q 1 -n %d",
				c.name,
				size,
				message,
				iterations,
			)
			ended, stats := onCalnic(t, line, fourOf(isolatedRails)...)
			var counted uint64
			for host, own := range stats {
				// The NICs also count the notices, and one message to warm each QP up.
				payload := own.Bytes - own.Sends*rdma.CreditBytes
				want := uint64(c.factor * size * iterations * float64(c.buffers))
				if c.name == "broadcast" && host == hosts-1 {
					want = 0
				} else {
					payload -= uint64(c.flows * rails * message)
				}
				if payload != want {
					t.Errorf("the NICs of h%d sent %d bytes, want %d", host, payload, want)
				}
				counted += payload
			}
			f := ended.point().Fabric
			same := func(got, want float64) bool { return math.Abs(got/want-1) < 1e-9 }
			algbw := size / 1e9 / f.CompletionSeconds
			if f.Bytes != counted || len(f.Rails) != rails || !same(f.AlgBandwidth, algbw) ||
				!same(f.BusBandwidth, c.factor*algbw) || !same(f.HostBusBandwidth, f.BusBandwidth*float64(c.buffers)) {
				t.Errorf("the NICs counted %d bytes, and the result is %+v", counted, f)
			}
		})
	}
}

// By their index, the last host's ports would each join a rail that they cannot reach.
func TestADeadPortShiftsNoRail(t *testing.T) {
	hosts := slices.Repeat([]string{isolatedRails}, 3)
	hosts[2] += "0_STATE=down"
	table := filepath.Join(t.TempDir(), "rails.csv")
	ended, _ := onCalnic(t, "run --pattern all-gather -s 1M -n 2 --min-bw 1Mb/s --out "+table, hosts...)
	ended.expect(3, `"verdict": "inconclusive"`, `"missing-port"`, `ran without h2`,
		`does not work: its state is DOWN, and it is not a spare, because it has an IP address`)
	rows, err := os.ReadFile(table)
	if !regexp.MustCompile(`,rail 1,.*,h0 h1 h2,calnic1,`).Match(rows) {
		t.Errorf("a rail's row lacks its device: %s%v", rows, err)
	}
}

func TestAPortThatCarriesNothingIsNamed(t *testing.T) {
	hosts := fourOf(isolatedRails)
	hosts[2] += "1_DROP=both"
	ended, _ := onCalnic(t, "run --pattern all-reduce -s 1M -n 1", hosts...)
	ended.expect(1, "every ping to or from h2/calnic1 was lost")
}

func TestASlowCollectiveNamesItsFlow(t *testing.T) {
	// The links are slow enough for a busy machine to fill. PATH_RATE slows what leaves a port, and RATE all of it.
	for _, c := range []struct {
		pattern string
		host    int
		fault   string
		want    string
	}{
		{"all-reduce -s 24M -n 2", 0, "", ""},
		{"all-to-all -s 8M -n 3 --message-size 256K -t 4", 0, "", ""},
		{"all-reduce -s 12M -n 2", 3, "2_PATH_RATE=0.25", "h3>h0 on calnic2"},
		{"all-gather -s 12M -n 3", 0, "0_RATE=0.25", "h0>h1 on calnic0, h3>h0 on calnic0"},
		{"broadcast -s 6M -n 5", 1, "1_PATH_RATE=0.25", "h1>h2 on calnic1"},
		{"all-to-all -s 4M -n 4 --message-size 128K -t 4", 2, "1_PATH_RATE=0.25", "h2>h0 on calnic1, h2>h1 on calnic1, h2>h3 on calnic1"},
	} {
		t.Run(c.pattern+" "+c.fault, func(t *testing.T) {
			hosts := fourOf(isolatedRails + "RATE=1 SPEED=10 ")
			hosts[c.host] += c.fault
			ended, _ := onCalnic(t, "run --pattern "+c.pattern, hosts...)
			var named []string
			for _, rail := range ended.point().Fabric.Rails {
				for _, flow := range rail.HeldBackBy {
					named = append(named, flow.From+">"+flow.To+" on "+flow.FromDevice)
				}
			}
			slices.Sort(named)
			if got := strings.Join(named, ", "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if c.want != "" {
				ended.expect(0, `"slow-flow"`)
			}
		})
	}
}
