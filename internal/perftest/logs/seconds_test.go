package logs

import (
	"fmt"
	"testing"
)

// 1,000 iterations of 2 µs, which for a Write or a Send is half of each.
func TestALatencyRowLastsItsRoundTrips(t *testing.T) {
	const log = `                    %s Latency Test
 #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]
 2       1000          1.00           5.00         1.90               2.00           0.10
`
	for title, want := range map[string]float64{"RDMA_Write": 0.004, "Send": 0.004, "RDMA_Read": 0.002} {
		runs, err := Parse("f", fmt.Appendf(nil, log, title))
		if err != nil {
			t.Fatal(err)
		}
		if got := runs[0].Points[0].Seconds; got != want {
			t.Errorf("%s: got %v s, want %v", title, got, want)
		}
	}
}
