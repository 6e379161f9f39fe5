package result

import (
	"cmp"
	"slices"
)

// Flow is the traffic from one port to another in one point. One that did not end well has no numbers.
type Flow struct {
	Point      int    `json:"point"` // index in Run.Points
	From       string `json:"from"`
	FromDevice string `json:"from_device"`
	To         string `json:"to"`
	ToDevice   string `json:"to_device"`
	Status     Status `json:"status"`
	Bytes      uint64 `json:"bytes,omitempty"`
	// Seconds is how long the flow had data under way.
	Seconds float64 `json:"seconds,omitempty"`
	// RateGbps is Bytes over Seconds. Results of the first release lack it, so read it through Gbps.
	RateGbps float64 `json:"gbps,omitempty"`
	// PacedGbps is the rate that a scan held the flow to, so that it would overflow no queue.
	PacedGbps float64 `json:"paced_gbps,omitempty"`
	Error     string  `json:"error,omitempty"`
	// Round counts a scan's rounds from 1. The flows of one round ran at once.
	Round int `json:"round,omitempty"`

	// These are what switches saw of the flow's packets. What is not known, or differs among its QPs, is absent.
	Transport          string `json:"transport,omitempty"` // tcp or udp
	SourceAddress      string `json:"source_address,omitempty"`
	SourcePort         uint16 `json:"source_port,omitempty"`
	DestinationAddress string `json:"destination_address,omitempty"`
	DestinationPort    uint16 `json:"destination_port,omitempty"`
	TrafficClass       *int   `json:"traffic_class,omitempty"`
	ServiceLevel       int    `json:"service_level,omitempty"`
	SourceLID          uint16 `json:"source_lid,omitempty"`
	DestinationLID     uint16 `json:"destination_lid,omitempty"`
	// SourceQPN and DestinationQPN are those of the flow's first QP.
	SourceQPN      uint32 `json:"source_qpn,omitempty"`
	DestinationQPN uint32 `json:"destination_qpn,omitempty"`

	// Packets were sent, and Resends of them again. All three are absent where nothing counts the flow's resends.
	Packets     uint64   `json:"packets,omitempty"`
	Resends     *uint64  `json:"resends,omitempty"`
	LossPercent *float64 `json:"loss_percent,omitempty"`
	// SharedResends is set where Resends is a port's count, to which other flows of the round added too.
	SharedResends bool `json:"shared_resends,omitempty"`
	// IdleRTTSeconds is the shortest of a few round trips before the round's traffic began.
	IdleRTTSeconds float64 `json:"idle_rtt_seconds,omitempty"`
}

// Gbps is the flow's rate, or 0 where it has none.
func (f Flow) Gbps() float64 {
	if f.Seconds <= 0 {
		return 0
	}
	return float64(f.Bytes) * 8 / 1e9 / f.Seconds
}

// WorstFlows cuts flows down to the n worst, those without a number first. It reorders them.
func WorstFlows(flows []Flow, n int) []Flow {
	if len(flows) > n {
		slices.SortStableFunc(flows, func(a, b Flow) int { return cmp.Compare(a.Gbps(), b.Gbps()) })
		return flows[:n]
	}
	return flows
}
