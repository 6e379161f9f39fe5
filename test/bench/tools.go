package main

import (
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"stride/internal/result"
	"stride/test/duet"
)

// metric is one figure, as each tool reports it.
type metric struct {
	unit   string
	stride func(result.Point) float64
	// column is its place in perftest's row, from 0.
	column int
}

var (
	bandwidth   = metric{"Gb/s", func(p result.Point) float64 { return p.BandwidthGbps }, 3}
	messageRate = metric{"Mmsg/s", func(p result.Point) float64 { return p.MessagesPerSecond / 1e6 }, 4}
	maxLatency  = metric{"µs", func(p result.Point) float64 { return p.Latency.Max / 1e3 }, 3}
	p50Latency  = metric{"µs", func(p result.Point) float64 { return p.Latency.P50 / 1e3 }, 4}
	meanLatency = metric{"µs", func(p result.Point) float64 { return p.Latency.Mean / 1e3 }, 5}
)

// briefly makes stride's point as short as perftest's.
const briefly = " -D 250ms --warm-up 20ms"

// strideJob takes arguments such as "write bw -s 8", which both ends get.
func strideJob(calnic, args string) job {
	both := "stride " + args + " -p PORT --no-save"
	return job{both, both + " 127.0.0.1 --format json", calnic}
}

func stride(calnic, args string, m metric) side {
	return reading(strideJob(calnic, args), m.ofStride)
}

func (m metric) ofStride(o duet.Outcome) (float64, error) {
	var run result.Run
	if err := json.Unmarshal([]byte(o.Client.Stdout), &run); err != nil {
		return 0, err
	}
	if len(run.Points) != 1 {
		return 0, errors.New("want one point")
	}
	return m.stride(run.Points[0]), nil
}

// perftestJob takes a command such as "ib_write_bw -s 8". -F only mutes a warning about the CPU's clock.
func perftestJob(calnic, command string) job {
	both := command + " -F -p PORT"
	if strings.Contains(command, "_bw") {
		both += " --report_gbits"
	}
	return job{both, both + " 127.0.0.1", calnic}
}

var perftestRow = regexp.MustCompile(`(?m)^ \d+\s+\d+(?:[ \t]+[\d.]+){3,}`)

func perftest(calnic, command string, m metric) side {
	return reading(perftestJob(calnic, command), m.ofPerftest)
}

func (m metric) ofPerftest(o duet.Outcome) (float64, error) {
	fields := strings.Fields(perftestRow.FindString(o.Client.Stdout))
	if len(fields) <= m.column {
		return 0, errors.New("no row of results")
	}
	return strconv.ParseFloat(fields[m.column], 64)
}
