package precheck

import (
	"context"
	"fmt"
	"slices"

	"stride/internal/diagnose"
	"stride/internal/fabric"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/result"
	"stride/internal/spec"
)

const noPeerAdvice = "add a host, leave the port out with -d, or try stride fabric check --cross-rail"

// mesh is how the pings went.
type mesh struct {
	paths, failed int
	// passed holds the ports at either end of a ping that got through, and failures the first that did not.
	passed   map[int]bool
	failures []flow.Sample
}

func (m *mesh) add(ping flow.Sample) {
	m.paths++
	if ping.Err == nil {
		m.passed[ping.From] = true
		m.passed[ping.To] = true
		return
	}
	m.failed++
	if len(m.failures) < result.MaxFlows {
		m.failures = append(m.failures, ping)
	}
}

// pingMesh writes both ways between every two ports of a rail, or every two hosts of a plan.
func (c *Checker) pingMesh(ctx context.Context) error {
	rails := [][]int{c.Places}
	if c.Keysight == nil {
		rails = c.Rails()
	}
	prober := fabric.NewProber(ctx, c.Cluster, c.Spec.Without(spec.Duration.Option), fabric.FullPacketBytes, 0)
	m := &mesh{passed: map[int]bool{}}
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
	for _, ping := range m.failures {
		if dead[ping.From] || dead[ping.To] {
			continue
		}
		evidence := fmt.Sprintf("%d of %d paths fail, first %s to %s: %s",
			m.failed, m.paths, c.Ranks[ping.From], c.Ranks[ping.To], ping.Err)
		// An end that reached nobody is to blame alone.
		if !m.passed[ping.From] || m.passed[ping.To] {
			answers = append(answers, answer{c.Ranks[ping.From].Node.Name, diagnose.Fail, evidence})
		}
		if !m.passed[ping.To] || m.passed[ping.From] {
			answers = append(answers, answer{c.Ranks[ping.To].Node.Name, diagnose.Fail, evidence})
		}
	}
	carried := fmt.Sprintf("%d paths each carried a %s write",
		m.paths-m.failed, spec.FormatBytes(fabric.FullPacketBytes))
	for _, port := range c.subjects() {
		switch r := c.Ranks[port]; {
		case dead[port]:
		case m.passed[port]:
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
		if len(rail) <= 2 || slices.ContainsFunc(rail, func(port int) bool { return m.passed[port] }) {
			continue
		}
		for _, port := range rail {
			dead[port] = true
		}
		evidence := fmt.Sprintf("rail %d (that of %s) carries nothing on any host", number, c.Ranks[rail[0]])
		example := slices.IndexFunc(m.failures, func(ping flow.Sample) bool { return ping.From == rail[0] })
		if example >= 0 {
			evidence += ": " + m.failures[example].Err.Error()
		}
		evidence += "; look at its switches; " + fabric.SideRailAdvice
		c.record(pingMesh, []answer{{"", diagnose.Fail, evidence}})
	}
	return dead
}
