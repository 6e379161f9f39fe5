package locate

import (
	"testing"

	"stride/internal/flow"
)

func TestACountOfProbesIsJudgedByItsShareAndItsSize(t *testing.T) {
	for _, test := range []struct {
		lost, probes uint64
		want         certainty
	}{
		{0, 0, absent},
		{2, 2000, absent},
		{2, 1999, suspected},
		{2, 2, suspected},
		{3, 600, suspected},
		{3, 599, repeated},
		{5, 5, repeated},
		{6, 1200, suspected},
		{6, 1199, confirmed},
	} {
		trial := Trial{Count: true, Loss: flow.Loss{Packets: test.probes, Resends: test.lost}}
		if _, got := judgeLoss([]Trial{trial}); got != test.want {
			t.Errorf("%d of %d: %d, want %d", test.lost, test.probes, got, test.want)
		}
	}
}
