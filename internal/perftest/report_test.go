package perftest

import "testing"

func TestAPeersBandwidthComesFromItsMessageRate(t *testing.T) {
	// 2.5 million messages a second, of 40,000 bits each.
	if got := (report{size: 5000, messageRate: 2.5}).gbps(); got != 100 {
		t.Errorf("got %v Gb/s", got)
	}
}
