package flow

import (
	"net/netip"
	"testing"
	"time"
)

func TestTheWayBack(t *testing.T) {
	for _, c := range []struct {
		header              Header
		source, destination string
	}{
		{Header{Transport: TCP}, "10.0.0.2:4791", "10.0.0.1:61101"},
		{Header{Transport: UDP}, "10.0.0.2:61101", "10.0.0.1:4791"},
		{Header{Transport: UDP, OtherPortBack: true}, "10.0.0.2:0", "10.0.0.1:4791"},
	} {
		c.header.Source = netip.MustParseAddrPort("10.0.0.1:61101")
		c.header.Destination = netip.MustParseAddrPort("10.0.0.2:4791")
		if back := c.header.Back(); back.Source.String() != c.source || back.Destination.String() != c.destination {
			t.Errorf("%+v comes back as %+v", c.header, back)
		}
	}
	back := Header{SourceLID: 1, DestinationLID: 2, SourceQP: 3, DestinationQP: 4}.Back()
	if back != (Header{SourceLID: 2, DestinationLID: 1, SourceQP: 4, DestinationQP: 3}) {
		t.Errorf("got %+v", back)
	}
}

func TestASamplesFigures(t *testing.T) {
	sample := Sample{
		Bytes:   12.5e9,
		Elapsed: 250 * time.Millisecond,
		Loss:    Loss{Packets: 800, Resends: 10},
		IdleRTT: 4 * time.Microsecond,
	}
	flow := sample.record()
	if flow.RateGbps != 400 || flow.Gbps() != 400 || *flow.LossPercent != 1.25 || flow.IdleRTTSeconds != 4e-6 {
		t.Errorf("got %+v", flow)
	}
	if uncounted := (Sample{}).record(); uncounted.Resends != nil || uncounted.TrafficClass != nil {
		t.Errorf("what is not known is recorded: %+v", uncounted)
	}
}
