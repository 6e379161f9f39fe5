//go:build cgo

package perftest_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestRegionsListsAndBurstsPairWithStockPerftest(t *testing.T) {
	for _, p := range []pairing{
		{"ib_write_bw -q 3 -s 130 -n 100 --mr_per_qp -b", 1, 130, 300},
		{"ib_read_bw -q 2 -a -n 5 --mr_per_qp", 23, 1 << 23, 10},
		{"ib_send_bw -q 2 -s 100 -n 1000 --mr_per_qp --recv_post_list 100", 1, 100, 2000},
		{"ib_write_bw -n 100 --rate_limit 10 --rate_limit_type SW --burst_size 10", 1, 65536, 100},
	} {
		p.inBothRoles(t, onCalnic("PAYLOAD=4096"))
	}
}

func TestMRPerQPGivesEachQPItsOwnKeys(t *testing.T) {
	for flags, want := range map[string]int{"": 1, "--mr_per_qp": 3, "--mr_per_qp -R": 3} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "accesses")
			outcome, _ := between(t, stride, stride, "ib_write_bw -q 3 -n 20 -s 512 "+flags, "ACCESSES="+path)
			log, _ := os.ReadFile(path) // without it, no key is found
			local := map[string]bool{}
			remote := map[string]bool{}
			for _, line := range regexp.MustCompile(`(?m)^512 . (\d+) \d+ (\d+)`).FindAllStringSubmatch(string(log), -1) {
				local[line[1]] = true
				remote[line[2]] = true
			}
			if len(local) != want || len(remote) != want || outcome.Err() != nil {
				t.Errorf("the device saw the keys %v and %v, want %d of each (%v)", local, remote, want, outcome.Err())
			}
		})
	}
}

// The 20th request is held up, so a list in the order of time has its slowest samples in the middle.
func TestUnsortedSamplesAreInTheOrderOfTime(t *testing.T) {
	for line, count := range map[string]int{"ib_read_lat": 39, "ib_write_lat": 39, "ib_send_lat -R": 40} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			outcome, _ := between(t, stride, stride, line+" -n 40 -U", "STALL_AT=20", "STALL_US=30000")
			var samples []float64
			listed := regexp.MustCompile(`(?m)^\d+, (\S+)$`).FindAllStringSubmatch(outcome.Client.Stdout, -1)
			for _, match := range listed {
				sample, _ := strconv.ParseFloat(match[1], 64) // 0 fails below
				samples = append(samples, sample)
			}
			headers := strings.Count(outcome.Client.Stdout, "#iterations")
			if len(samples) != count || headers != 2 || slices.Max(samples[16:22]) < 14000 {
				t.Errorf(
					"want %d samples with the stall among them:\n%s%v",
					count,
					outcome.Client.Stdout,
					outcome.Err(),
				)
			}
		})
	}
}

func TestWaitDestroyAndNoLockSayWhatPerftestSays(t *testing.T) {
	for _, flags := range []string{"", "-R"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			outcome, _ := between(t, stride, stride, "ib_write_bw -n 5 --wait_destroy 1 --no_lock "+flags)
			for _, printed := range []string{outcome.Client.Stdout, outcome.Server.Stdout} {
				waited := strings.HasSuffix(printed, "---\n Waiting 1 seconds before releasing resources...\n")
				if !waited || !strings.Contains(printed, "\t\tLock-free      : ON\n") || outcome.Err() != nil {
					t.Errorf("%v:\n%s", outcome.Err(), printed)
				}
			}
		})
	}
}
