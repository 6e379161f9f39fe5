package diagnose

import (
	"cmp"
	"fmt"

	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// ToleratedLossShare is the share of its packets that a port may lose under a limit. RoCE without
	// PFC drops a few by design. Each costs a resend of all that was in flight, so more than this is felt.
	ToleratedLossShare = 0.001
	// fewestLossEvents keeps a stray timeout from failing a short run.
	fewestLossEvents = 10
	// largestMTU stands for an MTU that is not known.
	largestMTU = 4096
)

// lossEvents takes the most of three counts, since one lost packet can show in each.
func lossEvents(counts map[string]uint64) (events uint64) {
	for _, meaning := range []Meaning{SequenceErrors, Retransmits, Discards} {
		count, _ := Count(counts, meaning)
		events = max(events, count)
	}
	return events
}

// gapsReported names the counters of a sender that was told of a gap, and so sent again.
var gapsReported = []string{
	"packet_seq_err", "implied_nak_seq_err", "seq_err_naks_rcvd", "rcvd_seq_err", "req_rx_pkt_seq_err",
}

// Resends counts the times that a port had to send again, and reports whether its driver counts them.
// Gaps that it saw as a receiver are left out, since they are other flows' losses.
func Resends(counts map[string]uint64) (resends uint64, known bool) {
	timeouts, known := Count(counts, Retransmits)
	if _, isRXE := counts["completer_retry_err"]; isRXE {
		timeouts = 0 // a busy CPU gives it timeouts on a clean wire
	}
	var gaps uint64
	for _, name := range gapsReported {
		count, has := counts[name]
		gaps += count
		known = known || has
	}
	// One lost packet can show in both.
	return max(gaps, timeouts), known
}

// Packets is the fewest that can carry so many bytes in so many messages.
func Packets(bytes, messages uint64, mtu int) uint64 {
	return max(messages, bytes/uint64(cmp.Or(mtu, largestMTU)))
}

// Device names an RDMA device as a finding does.
type Device struct{ Host, Name string }

// Carried holds how many packets each device sent and received.
type Carried map[Device]uint64

// Carried shares the point's traffic and its load evenly among the rails.
func (o Observation) Carried() Carried {
	messages := o.Point.Messages
	bytes := messages * o.Point.SizeBytes
	carried := Carried{}
	for _, rail := range o.Rails {
		for _, end := range rail.ends() {
			mtu := cmp.Or(rail.MTU, end.port().MTU)
			packets := Packets(bytes, messages, mtu)
			if load := o.Point.Load; load != nil {
				packets += Packets(uint64(load.BandwidthGbps*load.Seconds*1e9/8), load.Messages, mtu)
			}
			carried[Device{end.Facts.Name, end.Device}] += packets / uint64(len(o.Rails))
		}
	}
	return carried
}

// PacketLossChecks fails a test that has a limit where the findings show that a device lost more than
// its tolerated share of what it carried. Loss on a device that carried none of the test is not the test's.
func PacketLossChecks(test spec.Spec, point *result.Point, findings []result.Finding, carried Carried) []result.Check {
	if !spec.MinBandwidth.In(test) && !spec.MinRate.In(test) && !spec.MaxP99.In(test) {
		return nil
	}
	var losses []string
	for _, finding := range findings {
		packets := carried[Device{finding.Host, finding.Device}]
		if finding.Severity == result.Info || finding.Events < fewestLossEvents || packets == 0 {
			continue
		}
		share := float64(finding.Events) / float64(packets)
		if share > ToleratedLossShare {
			losses = append(losses, fmt.Sprintf("%s/%s counted %d gaps, resends or discards in %d packets (%s%%)",
				finding.Host, finding.Device, finding.Events, packets, roundBeside(100*share, 100*ToleratedLossShare)))
		}
	}
	if losses == nil {
		return nil
	}
	message := fmt.Sprintf("%s, above the limit of %g%%", listed(losses), 100*ToleratedLossShare)
	return []result.Check{ruling{result.Fail, message}.check(point, lossCheck)}
}
