package selftest

import (
	"slices"
	"testing"
	"time"

	"stride/internal/diagnose"
	"stride/internal/host"
)

func TestCountersAreHeldToTheStream(t *testing.T) {
	// 1,000 messages of 64 KiB are 16,384,000 words and 16,000 packets. With an acknowledgement for each
	// message and 130 bytes for each packet they are 16,936,500 words, and 10% more is 18,630,150.
	for _, c := range []struct {
		sent, received string
		out, in        uint64
		loopback       bool
		want           diagnose.Outcome
	}{
		{"port_xmit_data", "port_rcv_data", 16_384_000, 18_630_000, false, diagnose.Pass},
		{"port_xmit_data", "port_rcv_data", 16_383_999, 16_500_000, false, diagnose.Fail},
		{"port_xmit_data", "port_rcv_data", 16_500_000, 18_631_000, false, diagnose.Fail},
		{"port_xmit_data", "port_rcv_data", 16_500_000, 0, false, diagnose.Unknown},
		{"port_xmit_data", "port_rcv_data", 16_500_000, 0, true, diagnose.Pass},
		{"port_xmit_data", "port_rcv_data", 819_000, 72, true, diagnose.Unknown},
		{"port_xmit_data", "port_rcv_data", 820_000, 72, true, diagnose.Fail},
		{"port_xmit_data", "ip4InOctets", 16_500_000, 66_000_000, false, diagnose.Pass},
		{"tx_bytes", "rx_bytes", 66_000_000, 66_000_000, false, diagnose.Pass},
		{"tx_bytes", "rx_bytes", 16_500_000, 16_500_000, false, diagnose.Fail},
		{"sent_pkts", "rcvd_pkts", 16_000, 18_700, false, diagnose.Pass},
		{"sent_pkts", "rcvd_pkts", 16_000, 18_701, false, diagnose.Fail},
		{"sent_pkts", "rcvd_pkts", 15_999, 16_000, false, diagnose.Fail},
		{"symbol_error", "link_downed", 16_500_000, 16_500_000, false, diagnose.Unknown},
	} {
		rise := counts{map[string]uint64{c.sent: c.out}, map[string]uint64{c.received: c.in}}
		if got, evidence := judgeCounts(thousand, rise, c.loopback); got != c.want {
			t.Errorf("%+v: %s: %s", c, got, evidence)
		}
	}
}

var thousand = stream{messages: 1000, size: 65536, mtu: 4096}

func TestCountersThatLagOrSeeOtherTrafficFailNothing(t *testing.T) {
	const payload = 65_536_000
	for name, c := range map[string]struct {
		// The port counts perStream bytes for a stream, and others at each reading.
		perStream, others uint64
		// Its counters are updated only each second.
		lags    bool
		want    diagnose.Outcome
		streams int
	}{
		"exact":         {perStream: payload, want: diagnose.Pass, streams: 1},
		"lagging":       {perStream: payload, lags: true, want: diagnose.Pass, streams: 2},
		"blind":         {want: diagnose.Unknown, streams: 2},
		"shared":        {perStream: payload, others: payload / 2, want: undecided, streams: 3},
		"undercounted":  {perStream: 2 * payload, others: 1_310_000, want: diagnose.Fail, streams: 3},
		"barely shared": {perStream: 2 * payload, others: 1_311_000, want: undecided, streams: 3},
		"overcounted":   {perStream: payload / 2, lags: true, want: diagnose.Fail, streams: 3},
	} {
		var carried, shown uint64
		streams := 0
		check := counterCheck{
			stream: func(string) (stream, error) {
				streams++
				carried += c.perStream
				return thousand, nil
			},
			read: func(pause time.Duration) (host.Counters, error) {
				carried += c.others
				if !c.lags || pause > time.Second {
					shown = carried
				}
				return host.Counters{senderSource: {"tx_bytes": shown}, receiverSource: {"rx_bytes": shown}}, nil
			},
		}
		got, evidence, err := check.judge("")
		if got != c.want || streams != c.streams || err != nil {
			t.Errorf("%s: %s after %d streams: %s, %v", name, got, streams, evidence, err)
		}
	}
}

func TestTheProgramsBestFiguresMustAgree(t *testing.T) {
	bandwidth := comparison{best: slices.Max[[]float64], factor: bandwidthFactor}
	latency := comparison{best: slices.Min[[]float64], factor: latencyFactor, slack: latencySlack}
	for _, c := range []struct {
		comparison
		ours, theirs []float64
		want         diagnose.Outcome
	}{
		{bandwidth, []float64{114}, []float64{100}, diagnose.Pass},
		{bandwidth, []float64{116}, []float64{100}, diagnose.Fail},
		{bandwidth, []float64{100}, []float64{116}, diagnose.Fail},
		{bandwidth, []float64{50, 100}, []float64{60, 114}, diagnose.Pass},
		{bandwidth, []float64{50, 50}, []float64{50, 100}, undecided},
		{bandwidth, []float64{50, 100}, []float64{220, 229}, undecided},
		{bandwidth, []float64{50, 100}, []float64{220, 231}, diagnose.Fail},
		{latency, []float64{2.89}, []float64{2}, diagnose.Pass},
		{latency, []float64{2.91}, []float64{2}, diagnose.Fail},
		{latency, []float64{2, 9}, []float64{2, 3}, diagnose.Pass},
		{latency, []float64{1}, []float64{2}, diagnose.Fail},
	} {
		if got := c.judge(c.ours, c.theirs); got != c.want {
			t.Errorf("%v against %v: %s, want %s", c.ours, c.theirs, got, c.want)
		}
	}
}
