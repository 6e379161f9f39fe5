package result

import "testing"

func TestAFlowsRateIsInDecimalGigabits(t *testing.T) {
	if got := (Flow{Bytes: 25e9, Seconds: 2}).Gbps(); got != 100 {
		t.Errorf("25 GB in 2 s is %v Gb/s", got)
	}
	if got := (Flow{Bytes: 25e9}).Gbps(); got != 0 {
		t.Errorf("a flow that took no time has %v Gb/s", got)
	}
}
