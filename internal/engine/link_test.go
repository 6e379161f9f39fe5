package engine_test

import (
	"runtime"
	"testing"

	"stride/internal/engine"
	"stride/internal/latency"
	"stride/internal/spec/spectest"
)

func TestFootprintCoversTheSamples(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	runtime.KeepAlive(latency.New())
	runtime.ReadMemStats(&after)
	footprint := func(test string) float64 {
		return engine.Footprint(engine.LinkConfig{Spec: spectest.Of(t, test, "size=8 tx-depth=1"), QPs: 1})
	}
	extra := footprint("read lat") - footprint("read bw")
	histogram := after.TotalAlloc - before.TotalAlloc
	if extra < float64(histogram) {
		t.Errorf("%.0f bytes are allowed for a histogram of %d", extra, histogram)
	}
}
