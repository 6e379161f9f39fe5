package pair

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/inventory"
	"stride/internal/route"
	"stride/internal/spec"
)

// coverage is what a test's ports leave untested, where the user named none.
type coverage struct {
	// everyRail is set where the test is to run over every fabric port.
	everyRail bool
	// gaps are the fabric ports that could not be used. They keep a run from passing.
	gaps []diagnose.Check
	// warnings are about the ports that are used.
	warnings []diagnose.Check
}

// choosePorts settles the test's rails. Where there is a choice, only a message that arrives makes it.
func (s *session) choosePorts(ctx context.Context) error {
	var err error
	s.choice, err = route.Choose(s.test.Spec, &s.offers[client], &s.offers[server])
	if err != nil {
		return err
	}
	ours := &s.offers[client]
	theirs := &s.offers[server]
	if ours.Named() || theirs.Rails > 1 {
		return nil
	}
	if !theirs.Named() {
		s.everyRail = ours.All || theirs.All || spec.IsAll(spec.RemoteDevice.Of(s.test.Spec))
		s.noteBrokenPorts()
	}
	if s.everyRail {
		err = s.takeEveryRail(ctx)
	} else {
		s.takeFirstLiveRail(ctx)
	}
	s.noteOffFabric()
	return err
}

func (s *session) hostPort(at protocol.Side, end route.End) diagnose.HostPort {
	return diagnose.HostPort{Role: at.String(), Host: s.ends[at].host, Device: end.Device, Port: end.Port}
}

// hosts lists the ends, or in loopback the one that stands for both.
func (s *session) hosts() []protocol.Side {
	if s.loopback {
		return []protocol.Side{client}
	}
	return []protocol.Side{client, server}
}

// noteBrokenPorts notes what the hosts know without any traffic.
func (s *session) noteBrokenPorts() {
	for _, at := range s.hosts() {
		offer := &s.offers[at]
		for _, port := range offer.Inventory {
			named := s.hostPort(at, route.End{Device: port.Device, Port: port.Number})
			problem := offer.Unusable[port.String()]
			switch {
			case offer.Fallback || offer.Port != 0 && offer.Port != port.Number:
			case port.Role == inventory.Missing:
				s.gaps = append(s.gaps, diagnose.MissingPort(named, cmp.Or(problem, port.Reason)))
			case port.Role == inventory.Fabric && problem != "" && s.everyRail:
				s.gaps = append(s.gaps, diagnose.UnusablePort(named, problem))
			}
		}
	}
}

func (s *session) portOf(at protocol.Side, rail route.Rail) inventory.Port {
	return s.offers[at].Inventory.Find(at.Of(rail).Device, at.Of(rail).Port)
}

func (s *session) onFabric(rail route.Rail) bool {
	return s.portOf(client, rail).Role == inventory.Fabric && s.portOf(server, rail).Role == inventory.Fabric
}

func (s *session) noteOffFabric() {
	for _, at := range s.hosts() {
		rail := s.choice.Rails[0]
		port := s.portOf(at, rail)
		if port.Role != inventory.Fabric {
			warning := diagnose.OffFabric(s.hostPort(at, at.Of(rail)), string(port.Role), port.Reason)
			s.warnings = append(s.warnings, warning)
		}
	}
}

// takeFirstLiveRail gets past first choices that carry nothing. If all do, the first stands, and
// the test says what is wrong with it.
func (s *session) takeFirstLiveRail(ctx context.Context) {
	const mostTries = 12
	untried := slices.Clone(s.choice.Pairs)
	if len(untried) < 2 {
		return
	}
	var dead []route.Rail
	for len(untried) > 0 && len(dead) < mostTries {
		next := s.likeliest(untried, dead)
		rail := untried[next]
		untried = slices.Delete(untried, next, next+1)
		if s.probe(ctx, rail) == "" {
			s.replaceFirstChoice(ctx, rail, dead)
			return
		}
		dead = append(dead, rail)
	}
	s.gaps = append(s.gaps, diagnose.NothingPasses(len(dead)))
}

// likeliest picks the next pair to try: fabric ports first, then ports that have not failed, then
// the order of preference.
func (s *session) likeliest(untried, dead []route.Rail) int {
	if len(dead) == 0 {
		return 0
	}
	penalties := make([]int, len(untried))
	for i, rail := range untried {
		for _, at := range []protocol.Side{client, server} {
			if slices.ContainsFunc(dead, func(failed route.Rail) bool { return at.Of(failed).SamePort(at.Of(rail)) }) {
				penalties[i]++
			}
		}
		if !s.onFabric(rail) {
			penalties[i] += len(s.ends) + 1 // worse than a failure at both ends
		}
	}
	return slices.Index(penalties, slices.Min(penalties))
}

func (s *session) replaceFirstChoice(ctx context.Context, live route.Rail, dead []route.Rail) {
	if len(dead) == 0 {
		return
	}
	for i, rail := range dead {
		explained := slices.ContainsFunc(dead[:i], func(earlier route.Rail) bool {
			return earlier.Client.SamePort(rail.Client) || earlier.Server.SamePort(rail.Server)
		})
		if s.onFabric(rail) && !explained {
			s.gaps = append(s.gaps, s.locateFault(ctx, rail, []route.Rail{live}))
		}
	}
	live.Why.Ports = "the first pair that carried a message"
	s.choice = route.Choice{Rails: []route.Rail{live}}
	s.warnings = append(s.warnings, diagnose.Check{
		ID: "next-ports", Outcome: diagnose.Warn, Fix: "choose with -d and --remote-device",
		Evidence: fmt.Sprintf("measuring %s to %s, since the first choice, %s to %s, carried nothing",
			live.Client, live.Server, dead[0].Client, dead[0].Server),
	})
}

// locateFault tries each port of a dead rail against the far port of a live one. A port is at fault only
// if it fails again while the other passes: rails need not reach each other.
func (s *session) locateFault(ctx context.Context, dead route.Rail, live []route.Rail) diagnose.Check {
	ports := [2]diagnose.HostPort{s.hostPort(client, dead.Client), s.hostPort(server, dead.Server)}
	problem := s.probe(ctx, dead)
	if s.loopback && dead.Client.SamePort(dead.Server) {
		return diagnose.DeadPort(ports[client], "in loopback, "+problem)
	}
	for _, witness := range live {
		fromClient, clientReaches := s.choice.Between(dead.Client, witness.Server)
		toServer, serverReaches := s.choice.Between(witness.Client, dead.Server)
		if !clientReaches || !serverReaches {
			continue
		}
		clientWorks := s.probe(ctx, fromClient) == ""
		serverWorks := s.probe(ctx, toServer) == ""
		if clientWorks == serverWorks {
			break
		}
		culprit := client
		if clientWorks {
			culprit = server
		}
		evidence := fmt.Sprintf("%s, while the other end of its rail works with another port", problem)
		return diagnose.DeadPort(ports[culprit], evidence)
	}
	return diagnose.DeadRail(ports[client], ports[server], problem)
}

// coverageUpdate tells of the gaps. Its findings belong to no test, so that a suite has each once.
func (s *session) coverageUpdate() protocol.Update {
	var n protocol.Update
	judged := s.everyRail || len(s.test.Spec.Only(spec.Judging).Options()) > 0
	for _, gap := range s.gaps {
		n.Findings = append(n.Findings, diagnose.GapFinding(gap, s.everyRail))
		check := diagnose.GapCheck(gap, s.test.Name, s.everyRail)
		if judged && !slices.Contains(s.rec.Run.Checks, check) {
			n.Checks = append(n.Checks, check)
		}
	}
	for _, warning := range s.warnings {
		n.Findings = append(n.Findings, warning.Finding())
	}
	return n
}
