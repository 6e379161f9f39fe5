package engine_test

import (
	"testing"

	"stride/internal/engine"
	"stride/internal/result"
)

func TestIntervalsStayBoundedAndLoseNothing(t *testing.T) {
	const count, dip, peak = 9001, 7777, 12
	var intervals engine.Intervals
	for i := range count {
		interval := result.Interval{Start: float64(i), Seconds: 1, Messages: 10, BandwidthGbps: 10}
		switch i {
		case dip:
			interval.Messages = 1
			interval.BandwidthGbps = 1
		case peak:
			interval.Messages = 19
			interval.BandwidthGbps = 19
		}
		intervals.Add(interval)
	}
	point := result.Point{Traffic: result.Traffic{BandwidthGbps: 10}}
	intervals.Into(&point)

	var end float64
	var messages uint64
	for _, interval := range point.Intervals {
		if interval.Start != end || interval.BandwidthGbps != float64(interval.Messages)/interval.Seconds {
			t.Fatalf("after %v s comes %+v", end, interval)
		}
		end += interval.Seconds
		messages += interval.Messages
	}
	if len(point.Intervals) > result.MaxIntervals || end != count || messages != 10*count {
		t.Errorf("%d intervals cover %v s and %d messages", len(point.Intervals), end, messages)
	}
	if best, worst := *point.BestInterval, *point.WorstInterval; best.Start != peak || worst.Start != dip ||
		worst.Seconds != 1 {
		t.Errorf("best is %+v and worst %+v: merging must not blur them", best, worst)
	}
}
