package flow

import (
	"net/netip"

	"stride/internal/result"
)

// record is the sample as a result keeps it, less its hosts and devices.
func (s Sample) record() result.Flow {
	h := s.Header
	flow := result.Flow{
		Status:             result.OK,
		Bytes:              s.Bytes,
		Seconds:            s.Elapsed.Seconds(),
		RateGbps:           s.Gbps(),
		PacedGbps:          s.PacedGbps,
		Round:              s.Round,
		Transport:          string(h.Transport),
		SourceAddress:      addressText(h.Source),
		SourcePort:         h.Source.Port(),
		DestinationAddress: addressText(h.Destination),
		DestinationPort:    h.Destination.Port(),
		ServiceLevel:       h.ServiceLevel,
		SourceLID:          h.SourceLID,
		DestinationLID:     h.DestinationLID,
		SourceQPN:          h.SourceQP,
		DestinationQPN:     h.DestinationQP,
		IdleRTTSeconds:     s.IdleRTT.Seconds(),
	}
	if h.Transport != "" && h.TrafficClass != MixedClasses {
		flow.TrafficClass = new(h.TrafficClass)
	}
	if s.Loss.Packets > 0 {
		flow.Packets = s.Loss.Packets
		flow.Resends = new(s.Loss.Resends)
		flow.LossPercent = new(100 * s.Loss.Share())
		flow.SharedResends = s.Loss.Shared
	}
	if s.Err != nil {
		flow.Status = result.Failed
		flow.Error = s.Err.Error()
	}
	return flow
}

func addressText(end netip.AddrPort) string {
	if !end.Addr().IsValid() {
		return ""
	}
	return end.Addr().String()
}
