package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/fabric/scan"
	"stride/internal/flow"
	"stride/internal/result"
	"stride/internal/topology/traced"
)

const (
	// The pause between the attempts to start a lost host's agent doubles up to longestPause rounds.
	longestPause = 10
	// surveyRounds lie between two looks at a host that lacks a port, or has one that is cut off.
	surveyRounds = 30
	// A host is back once it has answered backRounds in a row. One that is connected is stuck after stuckRounds
	// without an answer.
	backRounds  = 3
	stuckRounds = 30
)

// hostState is one place in the cluster's list, whose node changes with each agent.
type hostState struct {
	node *cluster.Node
	// answered and unanswered count the latest rounds of either kind.
	answered, unanswered int
	// absence says why the host is reported, and is empty if it is not.
	absence string
	// withheld is set while it is drained or cordoned, which is no fault.
	withheld bool
	// wasLost is set once the loss of this node has been seen.
	wasLost bool
	// lacksPorts is set where it has fewer than it should.
	lacksPorts bool

	recalling bool
	// nextRecall is the round of the next attempt, and pause what lies after that.
	nextRecall, pause int
}

func (h *hostState) answers() bool { return h.unanswered == 0 }

// recall is the outcome of an attempt to have a host back.
type recall struct {
	index int
	node  *cluster.Node
	err   error
}

func (m *monitor) addHosts() {
	for _, n := range m.cluster.Nodes {
		m.hosts = append(m.hosts, &hostState{node: n, nextRecall: surveyRounds})
	}
	m.inspectPorts()
}

func (m *monitor) followHosts(ctx context.Context, health []flow.Health) {
	changed := false
	for i, h := range m.hosts {
		m.Metrics.countHost(h.node, health[i])
		changed = m.noteHealth(h, health[i]) || changed
	}
	for len(m.recalled) > 0 {
		changed = m.takeBack(<-m.recalled) || changed
	}
	if changed {
		m.inspectPorts()
		m.cover.due = true
		clear(m.cover.tries)
	}
	cutOff := m.cutOffHosts()
	for i, h := range m.hosts {
		isWanted := h.wasLost || h.lacksPorts || cutOff[h] && h.answers()
		if isWanted && !h.recalling && m.round >= h.nextRecall {
			h.recalling = true
			old := h.node
			m.background.Go(func() {
				node, err := m.Recall(ctx, i, old)
				m.recalled <- recall{index: i, node: node, err: err}
			})
		}
	}
}

// cutOffHosts finds those with a port that nothing leaves, or nothing reaches. Its cable may be dead, but it may
// also have a new LID, GID or address, as after a cable is moved or its interface is set up again.
func (m *monitor) cutOffHosts() map[*hostState]bool {
	// Each port has a place for its flows out, and the next for its flows in.
	isBroken := make([]bool, 2*len(m.ports))
	works := make([]bool, 2*len(m.ports))
	for _, f := range m.flows {
		if !m.isEvidence(f) {
			continue
		}
		for _, way := range []int{2 * f.From, 2*f.To + 1} {
			isBroken[way] = isBroken[way] || f.broken()
			works[way] = works[way] || f.failedRounds == 0
		}
	}
	cutOff := map[*hostState]bool{}
	for way := range isBroken {
		if isBroken[way] && !works[way] {
			cutOff[m.ports[way/2].host] = true
		}
	}
	return cutOff
}

// noteHealth reports whether the host is newly lost.
func (m *monitor) noteHealth(h *hostState, health flow.Health) bool {
	loss := h.node.Lost()
	// A host without a port is asked for no probes.
	if loss == nil && (health.Answered || len(h.node.Ranks) == 0) {
		h.answered++
		h.unanswered = 0
	} else {
		h.answered = 0
		h.unanswered++
	}
	switch {
	case loss != nil && !h.wasLost:
		h.wasLost = true
		h.nextRecall = m.round + h.pause
		// Agents leave a coordinator that is frozen, which is no fault of their hosts.
		if !errors.Is(loss, control.ErrStopped) {
			m.noteAbsence(h, loss)
		}
		return true
	case loss == nil && h.unanswered == stuckRounds:
		m.noteAbsence(h, fmt.Errorf("its agent has not answered for %d s; look at the host's load, and for a "+
			"hung driver in its kernel log (dmesg)", stuckRounds))
	case h.answered == backRounds:
		h.absence = ""
	case h.answered == surveyRounds:
		h.pause = 0
	}
	return false
}

func (m *monitor) noteAbsence(h *hostState, cause error) {
	wasWithheld := h.withheld
	h.withheld = control.CauseOf(cause) == control.Withheld
	if h.withheld {
		h.absence = ""
		if !wasWithheld {
			m.Notice(fmt.Sprintf("%s is not watched: %v", h.node.Name, cause))
		}
		return
	}
	how := "was lost"
	if h.node.Client == nil {
		how = "could not be reached"
	}
	h.absence = cmp.Or(h.absence, fmt.Sprintf("%s %s: %v", h.node.Name, how, cause))
}

// takeBack reports whether the host has a new node.
func (m *monitor) takeBack(r recall) bool {
	h := m.hosts[r.index]
	h.recalling = false
	h.nextRecall = m.round + surveyRounds
	if h.wasLost {
		h.pause = min(2*h.pause+1, longestPause)
		h.nextRecall = m.round + h.pause
	}
	switch {
	case r.err != nil && h.wasLost:
		m.noteAbsence(h, r.err)
		return false
	case r.err != nil, r.node.Client == h.node.Client && !hasNewPorts(r.node, h.node):
		return false
	}
	h.node = r.node
	h.wasLost = false
	h.withheld = false
	h.unanswered = 0
	h.nextRecall = m.round + surveyRounds
	m.cluster.Replace(r.index, r.node)
	m.renewPorts(h)
	return true
}

// hasNewPorts reports whether a later survey shows a port that the earlier lacks, or has at other addresses.
func hasNewPorts(later, earlier *cluster.Node) bool {
	return slices.ContainsFunc(later.Ranks, func(r *cluster.Rank) bool {
		return !slices.ContainsFunc(earlier.Ranks, r.SameAddresses)
	})
}

// renewPorts has the flows of a host that is back start afresh.
func (m *monitor) renewPorts(h *hostState) {
	for number, p := range m.ports {
		if p.host == h {
			m.tracer.SetPort(number, traced.PortOf(m.cluster.Ranks[number]))
		}
	}
	for _, f := range m.flows {
		if m.ports[f.From].host == h || m.ports[f.To].host == h {
			f.headerUntil = m.round + headerRounds
			f.window = window{}
			f.failedRounds = 0
			f.failure = nil
			f.lastJudged = 0
		}
	}
}

// closeUnclaimed ends the agents that came after the last round.
func (m *monitor) closeUnclaimed() {
	for len(m.recalled) > 0 {
		if r := <-m.recalled; r.err == nil {
			m.cluster.Replace(r.index, r.node) // the cluster closes it
		}
	}
}

// inspectPorts finds the ports that the live hosts should have and do not.
func (m *monitor) inspectPorts() {
	live := &cluster.Cluster{Nodes: m.cluster.Live()}
	m.faults.missingPorts = nil
	lacking := map[string]bool{}
	note := func(gap cluster.Gap) {
		lacking[gap.Host] = true
		m.faults.missingPorts = append(m.faults.missingPorts, scan.FaultOfGap(gap).Completed())
	}
	for _, n := range live.Nodes {
		live.Ranks = append(live.Ranks, n.Ranks...)
		if n.Unusable != nil {
			note(cluster.Gap{Host: n.Name, Message: fmt.Sprintf("%s has no port to watch: %v", n.Name, n.Unusable)})
		}
	}
	for _, gap := range slices.Concat(live.Gaps(), live.Shortfalls()) {
		note(gap)
	}
	for _, h := range m.hosts {
		h.lacksPorts = lacking[h.node.Name] || len(h.node.MissingPorts) > 0
	}
}

// hostFaults lists those that need no probe to show.
func (m *monitor) hostFaults() (faults []result.Fault) {
	withheld := 0
	for _, h := range m.hosts {
		if h.withheld {
			withheld++
		}
		if h.absence != "" {
			fault := result.Fault{Kind: result.Unreachable, Host: h.node.Name, Message: h.absence}
			faults = append(faults, fault.Completed())
		}
	}
	// What all hosts have in common is this one and the launcher.
	if faults != nil && len(faults)+withheld == len(m.hosts) {
		message := "no agent answers, so no one host is at fault; for one, " + faults[0].Message
		return []result.Fault{
			result.Fault{Kind: result.Unreachable, Rail: result.EveryRail, Message: message}.Completed(),
		}
	}
	return append(faults, m.faults.missingPorts...)
}

func (m *monitor) updateHostFaults() {
	type identity struct {
		place
		kind result.FaultKind
	}
	wanted := m.hostFaults()
	isNew := map[identity]bool{}
	for _, fault := range wanted {
		isNew[identity{placeOf(fault), fault.Kind}] = true
	}
	for _, s := range slices.Clone(m.faults.ongoing) {
		id := identity{s.place, s.fault.Kind}
		switch {
		case s.flows != nil:
		case isNew[id]:
			delete(isNew, id)
		case m.isAbsent(s.fault.Host):
			m.end(s, Replaced)
		default:
			m.end(s, Cleared)
		}
	}
	for _, fault := range wanted {
		if id := (identity{placeOf(fault), fault.Kind}); isNew[id] {
			delete(isNew, id)
			m.begin(&ongoing{place: id.place, fault: fault})
		}
	}
}

func (m *monitor) isAbsent(name string) bool {
	return slices.ContainsFunc(m.hosts, func(h *hostState) bool { return h.node.Name == name && h.absence != "" })
}
