package perftest

import (
	"strings"
	"testing"

	"stride/internal/rdma"
	"stride/internal/result"
)

func TestAnEndlessRowCoversBothDirectionsOnce(t *testing.T) {
	for _, c := range []struct{ verb, flags, want string }{
		{"write", "", "8.000000\n"},
		{"write", "-b", "16.000000\n"},
		// These count both directions themselves.
		{"send", "-b", "8.000000\n"},
		{"write", "-b -R", "8.000000\n"},
	} {
		line, err := parseCommandLine(strings.Fields("--run_infinitely --report_gbits --output bandwidth " + c.flags))
		if err != nil {
			t.Fatal(err)
		}
		o, err := translate(c.verb, "bw", line)
		if err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		p := printer{options: o, out: &out, needsStride: needsStride(o.test, rdma.InfiniBand)}
		p.IntervalEnded(result.Progress{SizeBytes: 1000}, result.Interval{Messages: 1e6, Seconds: 1})
		if out.String() != c.want {
			t.Errorf("%s %s: got %q", c.verb, c.flags, out.String())
		}
	}
}
