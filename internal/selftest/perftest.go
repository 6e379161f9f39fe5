package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/perftest/logs"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Both programs get the same command line, and run as two processes, so that only the program differs.

const (
	// mostRounds is how often the two take turns before a difference counts.
	mostRounds = 5
	// comparedTime is about how long a stream lasts.
	comparedTime = 300 * time.Millisecond
	// slowStock is so close to the time limit that stride is not blamed for passing it.
	slowStock = protocol.PerftestTimeout / 3

	// The factors by which the figures may differ on a NIC.
	bandwidthFactor = 1.15
	latencyFactor   = 1.3
	// softwareFactor is for devices whose speed is that of the CPU, which the programs use differently.
	softwareFactor = 2.5
	// latencySlack, in µs, allows for the programs' own cost where the device is very quick.
	latencySlack = 0.3
)

// comparison is one figure that both programs measure.
type comparison struct {
	request protocol.PerftestRequest
	unit    string
	best    func([]float64) float64
	// Two figures agree if neither is above factor x the other + slack.
	factor, slack float64
}

// isClose reports whether two figures agree.
func (c comparison) isClose(a, b float64) bool { return min(a, b)*c.factor+c.slack >= max(a, b) }

// judge compares the programs' best turns. A disturbance only ever makes a turn worse, and so one poor turn of
// perftest's cannot pass a wrong figure of stride's. A difference fails only if it is larger than that between
// one program's own turns.
func (c comparison) judge(ours, theirs []float64) diagnose.Outcome {
	if c.isClose(c.best(ours), c.best(theirs)) {
		return diagnose.Pass
	}
	noise := max(slices.Max(ours)/slices.Min(ours), slices.Max(theirs)/slices.Min(theirs))
	c.factor *= noise
	if c.isClose(c.best(ours), c.best(theirs)) {
		return undecided
	}
	return diagnose.Fail
}

func (p *path) comparisons() []comparison {
	request := protocol.PerftestRequest{Port: p.local, Connection: string(p.reliable())}

	stream := comparison{request: request, unit: "Gb/s", best: slices.Max[[]float64], factor: bandwidthFactor}
	verb := p.streamVerb()
	if p.has(rdma.SRD, rdma.Read) { // an older perftest has no Writes on SRD
		verb = spec.Read
	}
	stream.request.Program = "ib_" + verb + "_bw"
	stream.request.SizeBytes = p.fit(verb, countedSize, 1)
	const (
		fewest = 200
		most   = 1_000_000
	)
	messages := p.gbps * 1e9 / 8 * comparedTime.Seconds() / float64(stream.request.SizeBytes)
	stream.request.Iterations = uint64(min(max(messages, fewest), most))

	// A Read's round trip needs only one polling thread.
	roundTrip := comparison{
		request: request, unit: "µs", best: slices.Min[[]float64], factor: latencyFactor, slack: latencySlack,
	}
	roundTrip.request.Program = "ib_read_lat"
	roundTrip.request.SizeBytes = 8
	roundTrip.request.Iterations = 1000
	if !p.has(p.reliable(), rdma.Read) {
		roundTrip.request.Program = "ib_send_lat"
	}

	if p.client.device().Kind != rdma.Hardware {
		stream.factor = softwareFactor
		roundTrip.factor = softwareFactor
	}
	return []comparison{stream, roundTrip}
}

func (p *path) checkAgainstPerftest(ctx context.Context) {
	if p.client.device().Kind == rdma.Builtin {
		p.record(ctx, perftestCheck, diagnose.Unknown, "perftest cannot open the built-in device")
		return
	}
	for _, c := range p.comparisons() {
		outcome, evidence := p.compare(ctx, c)
		p.record(ctx, perftestCheck, outcome, "%s", evidence)
	}
}

func (p *path) compare(ctx context.Context, c comparison) (diagnose.Outcome, string) {
	program := c.request.Program
	if p.client.stockHangs {
		return diagnose.Unknown, fmt.Sprintf("stock %s was not run, since perftest has hung on this host", program)
	}
	standIn := c.request
	standIn.StandIn = true
	var ours, theirs []float64
	for range mostRounds {
		started := time.Now()
		stock, err := p.figureOf(ctx, c.request)
		if err != nil {
			p.client.stockHangs = time.Since(started) >= protocol.PerftestTimeout
			return diagnose.Unknown, fmt.Sprintf("stock %s gave nothing to compare with: %v", program, err)
		}
		stockTime := time.Since(started)
		own, err := p.figureOf(ctx, standIn)
		timedOut := time.Since(started)-stockTime >= protocol.PerftestTimeout
		if err != nil && timedOut && stockTime >= slowStock {
			return undecided, fmt.Sprintf("stock %s took %v, and stride in its place ran out of time; "+
				"run this again when the host is idle", program, stockTime.Round(time.Second))
		}
		if err != nil {
			return diagnose.Fail, fmt.Sprintf("stock %s runs, and stride in its place does not: %v", program, err)
		}
		ours = append(ours, own)
		theirs = append(theirs, stock)
		if c.judge(ours, theirs) == diagnose.Pass {
			break
		}
	}
	evidence := fmt.Sprintf("stock %s measured %s %s, and stride %s", program, spread(theirs), c.unit, spread(ours))
	outcome := c.judge(ours, theirs)
	if outcome != diagnose.Pass {
		evidence += fmt.Sprintf(", in %d turns each", mostRounds)
	}
	if outcome == undecided {
		evidence += "; they vary too much to compare, so run this again when the host is idle"
	}
	return outcome, evidence
}

// figureOf runs a program once, and gives its bandwidth or its median latency.
func (p *path) figureOf(ctx context.Context, request protocol.PerftestRequest) (float64, error) {
	reply, err := protocol.Perftest.Call(ctx, p.client.node.Client, 2*protocol.PerftestTimeout, request)
	if err != nil {
		return 0, err
	}
	runs, err := logs.Parse("its output", []byte(reply.Output))
	if err != nil {
		return 0, err
	}
	if len(runs) == 0 || len(runs[0].Points) == 0 {
		return 0, errors.New("it printed no figures")
	}
	point := runs[0].Points[0]
	figure := point.BandwidthGbps
	if point.Latency != nil {
		figure = point.Latency.P50 / 1000
	}
	if figure <= 0 {
		return 0, errors.New("it measured 0")
	}
	return figure, nil
}

func spread(figures []float64) string {
	if len(figures) == 1 {
		return fmt.Sprintf("%.4g", figures[0])
	}
	return fmt.Sprintf("%.4g to %.4g", slices.Min(figures), slices.Max(figures))
}
