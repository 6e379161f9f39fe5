package fabric

import (
	"cmp"
	"math"

	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/result"
)

// worstKept is how many flows a point keeps once it has more than a document holds.
const worstKept = 1000

// ledger adds up a point's flows, in memory that grows with the hosts and not with the flows.
type ledger struct {
	hosts  []hostAccount
	hostOf map[*rank]int
	// perRow is how many hosts share a row of the heat map, and cells holds its slowest flows.
	perRow int
	cells  []heatCell

	flows []result.Flow
	// cutoff is the rate from which flows are no longer kept.
	cutoff float64

	count, failed   int
	bytes, messages uint64
	seconds         float64
	rates, squares  float64
}

type hostAccount struct {
	result.HostSum
	sendSeconds, receiveSeconds float64
}

type heatCell struct {
	gbps   float64
	failed bool
}

func newLedger(ranks []*rank) *ledger {
	l := &ledger{hostOf: map[*rank]int{}, cutoff: math.Inf(1)}
	named := map[string]int{}
	for _, r := range ranks {
		if _, known := named[r.node.name]; !known {
			named[r.node.name] = len(l.hosts)
			l.hosts = append(l.hosts, hostAccount{HostSum: result.HostSum{Host: r.node.name}})
		}
		l.hostOf[r] = named[r.node.name]
	}
	l.perRow = max(1, (len(l.hosts)+result.MaxHeatSide-1)/result.MaxHeatSide)
	l.cells = make([]heatCell, result.MaxHeatSide*result.MaxHeatSide)
	return l
}

// delivered enters a flow that sent all that it should.
func (l *ledger) delivered(from, to *rank, tally engine.FlowTally) {
	flow := result.Flow{Status: result.OK, Bytes: tally.Bytes, Seconds: tally.Active.Seconds()}
	sender, receiver, gbps := &l.hosts[l.hostOf[from]], &l.hosts[l.hostOf[to]], flow.Gbps()
	sender.SentBytes, sender.sendSeconds = sender.SentBytes+flow.Bytes, sender.sendSeconds+flow.Seconds
	receiver.ReceivedBytes, receiver.receiveSeconds = receiver.ReceivedBytes+flow.Bytes, receiver.receiveSeconds+flow.Seconds
	l.bytes, l.messages, l.seconds = l.bytes+flow.Bytes, l.messages+tally.Messages, l.seconds+flow.Seconds
	l.rates, l.squares = l.rates+gbps, l.squares+gbps*gbps
	cell := l.cell(from, to)
	cell.gbps = min(cmp.Or(cell.gbps, gbps), gbps)
	l.keep(from, to, flow)
}

// unfinished enters a flow that failed, or with a nil cause one that was stopped.
func (l *ledger) unfinished(from, to *rank, cause error) {
	flow := result.Flow{Status: result.Interrupted}
	if l.failed++; cause != nil {
		flow = result.Flow{Status: result.Failed, Error: cause.Error()}
		l.cell(from, to).failed = true
	}
	l.keep(from, to, flow)
}

func (l *ledger) cell(from, to *rank) *heatCell {
	return &l.cells[l.hostOf[from]/l.perRow*result.MaxHeatSide+l.hostOf[to]/l.perRow]
}

func (l *ledger) keep(from, to *rank, flow result.Flow) {
	if l.count++; flow.Gbps() >= l.cutoff {
		return
	}
	flow.From, flow.FromDevice, flow.To, flow.ToDevice = from.node.name, from.name().String(), to.node.name, to.name().String()
	if l.flows = append(l.flows, flow); len(l.flows) > result.MaxFlows {
		l.flows = result.WorstFlows(l.flows, worstKept)
		l.cutoff = l.flows[worstKept-1].Gbps()
	}
}

// kept is every flow, or the worst where there were too many.
func (l *ledger) kept() []result.Flow {
	if l.count > result.MaxFlows {
		return result.WorstFlows(l.flows, worstKept)
	}
	return l.flows
}

// fairness is Jain's index, or 0 where there is nothing to compare.
func (l *ledger) fairness() float64 {
	if done := float64(l.count - l.failed); done > 1 && l.squares > 0 {
		return min(1, l.rates*l.rates/(done*l.squares))
	}
	return 0
}

// summary fills in what every fabric point has.
func (l *ledger) summary(name string, messageBytes uint64, counted counts) *result.Fabric {
	fabric := &result.Fabric{
		Pattern: name, Ranks: len(l.hostOf), Flows: l.count, FailedFlows: l.failed, Bytes: l.bytes, MessageBytes: messageBytes, Heat: l.heatMap(),
	}
	for _, account := range l.hosts {
		account.SendGbps = result.Flow{Bytes: account.SentBytes, Seconds: account.sendSeconds}.Gbps()
		account.ReceiveGbps = result.Flow{Bytes: account.ReceivedBytes, Seconds: account.receiveSeconds}.Gbps()
		fabric.Hosts = append(fabric.Hosts, account.HostSum)
	}
	for r, number := range l.hostOf {
		sum := &fabric.Hosts[number]
		for meaning, total := range map[diagnose.Meaning]**uint64{
			diagnose.PausesReceived: &sum.PausesReceived, diagnose.PausesSent: &sum.PausesSent, diagnose.ECNMarks: &sum.ECNMarks,
			diagnose.CNPsHandled: &sum.CNPs, diagnose.Retransmits: &sum.Retries, diagnose.SequenceErrors: &sum.Retries,
		} {
			if count, known := counted[r][meaning]; known {
				*total = new(count + *cmp.Or(*total, new(uint64)))
			}
		}
	}
	return fabric
}

func (l *ledger) heatMap() *result.HeatMap {
	heat := &result.HeatMap{Cells: []result.HeatCell{}}
	for first := 0; first < len(l.hosts); first += l.perRow {
		label := l.hosts[first].Host
		if last := min(first+l.perRow, len(l.hosts)) - 1; last > first {
			label += ".." + l.hosts[last].Host
		}
		heat.Hosts = append(heat.Hosts, label)
	}
	for i, cell := range l.cells {
		if cell.failed {
			cell.gbps = 0
		}
		if cell != (heatCell{}) {
			heat.Cells = append(heat.Cells, result.HeatCell{From: i / result.MaxHeatSide, To: i % result.MaxHeatSide, Gbps: cell.gbps, Failed: cell.failed})
		}
	}
	return heat
}
