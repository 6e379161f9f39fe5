package report

import (
	"testing"

	"stride/internal/result"
)

func TestLossIsAShareOfWhatWasSent(t *testing.T) {
	points := []*result.Point{
		{Traffic: result.Traffic{Messages: 50, Lost: new(uint64(50))}},
		{Traffic: result.Traffic{Messages: 100}},
	}
	if got, want := lossNote(points), "Loss: 50 of 200 messages (25%)."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
