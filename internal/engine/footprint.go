package engine

import "stride/internal/spec"

// ExchangeFootprint is Footprint for an exchange: the most that its buffer takes, and an estimate of its queues.
func ExchangeFootprint(config ExchangeConfig) float64 {
	var out, in float64
	for _, qps := range config.Out {
		out += float64(qps)
	}
	for _, qps := range config.In {
		in += float64(qps)
	}
	slot := float64(config.MessageBytes) + cycleBytes
	buffer := max(slot, min((in+1)*slot, exchangeBytes))
	credits := float64(creditsOwed)
	if spec.Verify.Of(config.Spec) { // each QP has slots and notes of its own
		oneEach := (out + in) * slot
		buffer = max(oneEach, min(verifyWindow*oneEach, exchangeBytes)) + (out+in)*float64(notesBytes(1))
		credits = verifyWindow
	}
	sendDepth := float64(sendSlots(config.Spec))
	requests := out*(sendDepth+credits) + in*(credits+noticeWindow)
	return buffer + requests*float64(bytesPerRequest+spec.Inline.Of(config.Spec))
}
