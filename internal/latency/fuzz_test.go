package latency

import (
	"encoding/json"
	"slices"
	"testing"
)

// FuzzJSON reads what a peer may send as a histogram and as a trace.
func FuzzJSON(f *testing.F) {
	f.Add(`{"count":3,"min":5,"max":9000,"mean":3003,"bins":[{"ns":5,"n":2},{"ns":9000,"n":1}]}`)
	f.Add(`{"count":1,"bins":[{"ns":5,"n":6},{"ns":7,"n":-5}]}`)
	f.Add(`{"count":18446744073709551614,"bins":[{"n":9223372036854775807},{"n":9223372036854775807}]}`)
	f.Add(`"FAYUCA=="`)
	f.Add(`"FA=="`)
	f.Fuzz(func(t *testing.T, text string) {
		if h := New(); json.Unmarshal([]byte(text), h) == nil && h.Count() > 0 {
			checkBuckets(t, h)
		}
		var trace, again Trace
		if json.Unmarshal([]byte(text), &trace) != nil {
			return
		}
		packed, _ := json.Marshal(trace)
		if err := json.Unmarshal(packed, &again); err != nil || !slices.Equal(trace, again) {
			t.Errorf("%v came back as %v, %v", trace, again, err)
		}
	})
}

// A summary's buckets hold every sample once.
func checkBuckets(t *testing.T, h *Histogram) {
	summary := h.Summary("", 1)
	var samples uint64
	for _, bucket := range summary.Histogram {
		samples += bucket.Count
	}
	if samples != summary.Samples {
		t.Errorf("the buckets hold %d of %d samples", samples, summary.Samples)
	}
}
