package engine

import "stride/internal/spec"

// bytesPerRequest is a queue entry and its completion.
const bytesPerRequest = 128

// Footprint is the bytes that a link would take: its buffers, and estimates of its queues and samples.
// As a float it cannot overflow, whatever a peer asks for.
func Footprint(config LinkConfig) float64 {
	sh := shapeOf(config)
	send, receive := sh.depths()
	requests := float64(sh.qps) * float64(send+receive)
	bytes := sh.layout().bytes
	if Placed(config.Spec) {
		blocks, _ := poolsOf(config) // NewLink refuses what does not fit
		bytes = blocks.footprint(sh.areas())
	}
	bytes += requests * float64(bytesPerRequest+spec.Inline.Of(config.Spec))
	if sh.latency && sh.posts {
		// A job's histogram, and a native loop's own bins. A task may have an echo take samples too.
		const samplesBytes = 2 * 272 << 10
		bytes += samplesBytes
	}
	return bytes
}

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
