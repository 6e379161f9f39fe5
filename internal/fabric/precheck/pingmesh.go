package precheck

import (
	"context"
	"fmt"
	"slices"

	"stride/internal/diagnose"
	"stride/internal/fabric"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/spec"
)

const noPeerAdvice = "add a host, leave the port out with -d, or try stride fabric check --cross-rail"

// mesh is how the pings went.
type mesh struct {
	paths int
	// sent and received hold the ports from which, and to which, a ping got through.
	sent, received map[int]bool
	// failed holds every ping that did not, and firstFailure the first from each port.
	failed       []failedPing
	firstFailure map[int]flow.Sample
	// unsent says why a port could not send a ping for want of a free source port, which blames nobody.
	unsent map[int]*flow.Error
}

// failedPing is small, since a large fabric may have millions.
type failedPing struct {
	from, to int32
	cause    flow.Cause
}

func newMesh() *mesh {
	return &mesh{
		sent: map[int]bool{}, received: map[int]bool{},
		firstFailure: map[int]flow.Sample{}, unsent: map[int]*flow.Error{},
	}
}

func (m *mesh) add(ping flow.Sample) {
	if ping.Err != nil && ping.Err.Cause == flow.PortTaken {
		m.unsent[ping.From] = ping.Err
		return
	}
	m.paths++
	if ping.Err == nil {
		m.sent[ping.From] = true
		m.received[ping.To] = true
		return
	}
	m.failed = append(m.failed, failedPing{int32(ping.From), int32(ping.To), ping.Err.Cause})
	if _, known := m.firstFailure[ping.From]; !known {
		m.firstFailure[ping.From] = ping
	}
}

func (m *mesh) passed(port int) bool { return m.sent[port] || m.received[port] }

func (m *mesh) triedAll(port int) bool { return m.unsent[port] == nil }

// blame says which ends of a ping may be why it failed. One that fails with every peer in that direction is
// to blame alone.
func (m *mesh) blame(ping failedPing, alive func(port int) bool) (sender, receiver bool) {
	from := int(ping.from)
	to := int(ping.to)
	switch ping.cause {
	case flow.HostLost:
		return !alive(from), !alive(to)
	case flow.SenderRefused:
		return true, false
	case flow.ReceiverRefused:
		return false, true
	default:
		return !m.sent[from] || m.received[to], !m.received[to] || m.sent[from]
	}
}

// pingMesh writes both ways between every two ports of a rail, or every two hosts of a plan.
func (c *Checker) pingMesh(ctx context.Context) error {
	rails := [][]int{c.Places}
	if c.Keysight == nil {
		rails = c.Rails()
	}
	prober := fabric.NewProber(ctx, c.Cluster, c.Spec.Without(spec.Duration.Option), fabric.FullPacketBytes, 0)
	m := newMesh()
	for pairs := range locate.Schedule(rails, locate.Config{Rounds: len(c.Ranks), CrossRail: c.CrossRail}) {
		var keys []flow.Key
		for _, pair := range pairs {
			keys = append(keys, flow.Key{From: pair.A, To: pair.B}, flow.Key{From: pair.B, To: pair.A})
		}
		if err := m.ping(ctx, prober, keys); err != nil {
			return err
		}
	}
	if mistake := prober.Mistake(); mistake != nil {
		return mistake
	}
	dead := map[int]bool{}
	if c.Keysight == nil {
		dead = c.recordDeadRails(rails, m)
	}
	c.record(pingMesh, c.meshAnswers(m, dead))
	if prechecks := c.Recorder.Run.Prechecks; m.paths > 0 {
		prechecks[len(prechecks)-1].Ports = prober.Ports(rails)
	}
	return nil
}

// meshAnswers answers for the ports that are not on a dead rail.
func (c *Checker) meshAnswers(m *mesh, dead map[int]bool) (answers []answer) {
	alive := func(port int) bool { return c.Ranks[port].Node.Lost() == nil }
	blamed := map[int]bool{}
	var failure string
	for _, ping := range m.failed {
		from := int(ping.from)
		to := int(ping.to)
		if dead[from] || dead[to] {
			continue
		}
		sender, receiver := m.blame(ping, alive)
		blamed[from] = blamed[from] || sender
		blamed[to] = blamed[to] || receiver
		if failure == "" {
			first := m.firstFailure[from]
			failure = fmt.Sprintf("%d of %d paths fail, first %s to %s: %s",
				len(m.failed), m.paths, c.Ranks[first.From], c.Ranks[first.To], first.Err)
		}
	}
	carried := fmt.Sprintf("%d paths each carried a %s write",
		m.paths-len(m.failed), spec.FormatBytes(fabric.FullPacketBytes))
	for _, port := range c.subjects() {
		switch r := c.Ranks[port]; {
		case dead[port]:
		case blamed[port]:
			answers = append(answers, answer{r.Node.Name, diagnose.Fail, failure})
		case m.unsent[port] != nil:
			evidence := fmt.Sprintf("%s could not try all of its paths: %s", r, m.unsent[port])
			answers = append(answers, answer{r.Node.Name, diagnose.Unknown, evidence})
		case m.passed(port):
			answers = append(answers, answer{r.Node.Name, diagnose.Pass, carried})
		default:
			evidence := r.String() + " has no peer on its rail, so nothing was sent; " + noPeerAdvice
			answers = append(answers, answer{r.Node.Name, diagnose.Unknown, evidence})
		}
	}
	return answers
}

// ping sends each key once, or again from another source port where some program holds its own.
func (m *mesh) ping(ctx context.Context, prober *fabric.Prober, keys []flow.Key) error {
	const lastVariant = 3
	defer prober.Close(ctx)
	for len(keys) > 0 {
		samples, err := prober.Probe(ctx, flow.Quick, keys)
		if err != nil {
			return err
		}
		keys = nil
		for _, sample := range samples {
			if sample.Err != nil && sample.Err.Cause == flow.PortTaken && sample.Variant < lastVariant {
				keys = append(keys, flow.Key{From: sample.From, To: sample.To, Variant: sample.Variant + 1})
			} else {
				m.add(sample)
			}
		}
	}
	return nil
}

// recordDeadRails fails each rail on which nothing passed, blames no host for it, and returns its ports.
// Two ports that reach nobody are left to be named as they are, since either may be the cause.
func (c *Checker) recordDeadRails(rails [][]int, m *mesh) map[int]bool {
	dead := map[int]bool{}
	for number, rail := range rails {
		if len(rail) <= 2 || slices.ContainsFunc(rail, m.passed) || !slices.ContainsFunc(rail, m.triedAll) {
			continue
		}
		for _, port := range rail {
			dead[port] = true
		}
		evidence := fmt.Sprintf("rail %d (that of %s) carries nothing on any host", number, c.Ranks[rail[0]])
		if example, failed := m.firstFailure[rail[0]]; failed {
			evidence += ": " + example.Err.Error()
		}
		evidence += "; look at its switches; " + fabric.SideRailAdvice
		c.record(pingMesh, []answer{{"", diagnose.Fail, evidence}})
	}
	return dead
}
