package main

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"

	"stride/test/duet"
)

// soft0 against plain TCP, on loopback.
func init() {
	iperf3 := job{server: "iperf3 -s -1 -B 127.0.0.1 -p PORT", client: "iperf3 -c 127.0.0.1 -p PORT -t 1 -J"}
	// The client's last test, quit, ends the server.
	qperf := job{server: "qperf -lp PORT", client: "qperf 127.0.0.1 -lp PORT -t 1 -m 2 -uu tcp_lat quit"}
	register(row{
		name:      "soft0/bandwidth",
		title:     "soft0, 64 KiB writes",
		unit:      bandwidth.unit,
		target:    atLeast(0.9),
		subject:   stride("", "write bw -d soft0 -D 500ms", bandwidth),
		against:   "`iperf3`, one stream",
		reference: reading(iperf3, iperf3Gbps),
	}, row{
		name:      "soft0/latency",
		title:     "soft0, 2-byte send latency, mean",
		unit:      meanLatency.unit,
		target:    atMost(1),
		subject:   stride("", "send lat -d soft0"+briefly, meanLatency),
		against:   "`qperf tcp_lat`",
		reference: reading(qperf, qperfMicroseconds),
	})
}

func iperf3Gbps(o duet.Outcome) (float64, error) {
	var report struct {
		End struct {
			Received struct {
				Rate float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		} `json:"end"`
	}
	err := json.Unmarshal([]byte(o.Client.Stdout), &report)
	return report.End.Received.Rate / 1e9, err
}

func qperfMicroseconds(o duet.Outcome) (float64, error) {
	match := regexp.MustCompile(`latency\s*=\s*([\d.]+) ns`).FindStringSubmatch(o.Client.Stdout)
	if match == nil {
		return 0, errors.New("no latency")
	}
	nanoseconds, err := strconv.ParseFloat(match[1], 64)
	return nanoseconds / 1e3, err
}
