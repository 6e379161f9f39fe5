package latency

// Ranked is the sample at index floor(share x count) of the sorted samples, or 0 without any.
func (h *Histogram) Ranked(share float64) float64 {
	before := int64(share * float64(h.moments.Count))
	for _, bin := range h.bins() {
		before -= bin.Count
		if before < 0 {
			return min(max(float64(bin.Nanoseconds), h.moments.Min), h.moments.Max)
		}
	}
	return h.moments.Max
}
