package engine_test

import (
	"testing"

	"stride/internal/engine"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func TestAnExchangesFootprint(t *testing.T) {
	config := engine.ExchangeConfig{
		Spec: spectest.Of(t, "write bw tx-depth=10 inline=0"), Out: []int{1, 2}, In: []int{7}, MessageBytes: 1 << 20,
	}
	// The buffer stops at 4 MiB, and there are 3 x 14 + 7 x 34 requests of 128 bytes.
	if got := engine.ExchangeFootprint(config); got != 4<<20+280*128 {
		t.Errorf("got %.0f", got)
	}
	// Verified, each of the 10 QPs has a slot and 8 notes, and there are 3 x 16 + 7 x 36 requests.
	config.Spec = spec.Verify.Set(config.Spec, true)
	if got := engine.ExchangeFootprint(config); got != 10*(1<<20+4096)+80*24+300*128 {
		t.Errorf("verified: got %.0f", got)
	}
}
