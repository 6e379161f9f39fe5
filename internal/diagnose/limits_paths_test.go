package diagnose

import (
	"testing"

	"stride/internal/result"
)

// Two paths in turn, at 1,000 and 3,000 messages of a gigabit each second.
func TestARailsPathsAreAveraged(t *testing.T) {
	point := pointOfParts([]result.Part{
		{UDPPort: 49152, Traffic: result.Traffic{Messages: 1000}, ActiveSeconds: 1, CeilingGbps: 4000},
		{UDPPort: 49153, Traffic: result.Traffic{Messages: 6000}, ActiveSeconds: 2, CeilingGbps: 4000},
	}, 125_000_000)
	if point.MessagesPerSecond != 2000 || point.BandwidthGbps != 2000 || point.CeilingGbps != 4000 {
		t.Errorf("got %+v", point)
	}
}
