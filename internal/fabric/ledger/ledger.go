// Package ledger adds up the flows of a fabric point, in memory that grows with the hosts and not with the flows.
package ledger

import (
	"cmp"
	"math"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/result"
)

// WorstKept is how many flows a point keeps once it has more than a document holds.
const WorstKept = 1000

// Ledger holds one point's flows.
type Ledger struct {
	hosts  []hostAccount
	hostOf map[*cluster.Rank]int
	// perRow is how many hosts share a row of the heat map, and cells holds its slowest flows.
	perRow int
	cells  []heatCell

	flows []result.Flow
	// cutoff is the rate from which flows are no longer kept.
	cutoff float64

	// Count is of all flows. The sums are of those that did not fail.
	Count, Failed   int
	Bytes, Messages uint64
	Seconds         float64
	Packets         Packets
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

// New starts a ledger of flows among the ranks.
func New(ranks []*cluster.Rank) *Ledger {
	l := &Ledger{hostOf: map[*cluster.Rank]int{}, cutoff: math.Inf(1), Packets: Packets{}}
	named := map[string]int{}
	for _, r := range ranks {
		if _, known := named[r.Node.Name]; !known {
			named[r.Node.Name] = len(l.hosts)
			l.hosts = append(l.hosts, hostAccount{HostSum: result.HostSum{Host: r.Node.Name}})
		}
		l.hostOf[r] = named[r.Node.Name]
	}
	l.perRow = max(1, (len(l.hosts)+result.MaxHeatSide-1)/result.MaxHeatSide)
	l.cells = make([]heatCell, result.MaxHeatSide*result.MaxHeatSide)
	return l
}

// Delivered enters a flow that sent all that it should.
func (l *Ledger) Delivered(from, to *cluster.Rank, tally engine.FlowTally) {
	flow := result.Flow{Status: result.OK, Bytes: tally.Bytes, Seconds: tally.Active.Seconds()}
	sender, receiver, gbps := &l.hosts[l.hostOf[from]], &l.hosts[l.hostOf[to]], flow.Gbps()
	sender.SentBytes, sender.sendSeconds = sender.SentBytes+flow.Bytes, sender.sendSeconds+flow.Seconds
	receiver.ReceivedBytes, receiver.receiveSeconds = receiver.ReceivedBytes+flow.Bytes, receiver.receiveSeconds+flow.Seconds
	l.Bytes, l.Messages, l.Seconds = l.Bytes+flow.Bytes, l.Messages+tally.Messages, l.Seconds+flow.Seconds
	l.rates, l.squares = l.rates+gbps, l.squares+gbps*gbps
	l.Packets.Add(from, to, tally)
	cell := l.cell(from, to)
	cell.gbps = min(cmp.Or(cell.gbps, gbps), gbps)
	l.keep(from, to, flow)
}

// Unfinished enters a flow that failed, or with a nil cause one that was stopped.
func (l *Ledger) Unfinished(from, to *cluster.Rank, cause error) {
	flow := result.Flow{Status: result.Interrupted}
	if l.Failed++; cause != nil {
		flow = result.Flow{Status: result.Failed, Error: cause.Error()}
		l.cell(from, to).failed = true
	}
	l.keep(from, to, flow)
}

func (l *Ledger) cell(from, to *cluster.Rank) *heatCell {
	return &l.cells[l.hostOf[from]/l.perRow*result.MaxHeatSide+l.hostOf[to]/l.perRow]
}

func (l *Ledger) keep(from, to *cluster.Rank, flow result.Flow) {
	if l.Count++; flow.Gbps() >= l.cutoff {
		return
	}
	flow.From, flow.FromDevice, flow.To, flow.ToDevice = from.Node.Name, from.Name().String(), to.Node.Name, to.Name().String()
	if l.flows = append(l.flows, flow); len(l.flows) > result.MaxFlows {
		l.flows = result.WorstFlows(l.flows, WorstKept)
		l.cutoff = l.flows[WorstKept-1].Gbps()
	}
}

// Kept is every flow, or the worst where there were too many.
func (l *Ledger) Kept() []result.Flow {
	if l.Count > result.MaxFlows {
		return result.WorstFlows(l.flows, WorstKept)
	}
	return l.flows
}

// Fairness is Jain's index, or 0 where there is nothing to compare.
func (l *Ledger) Fairness() float64 {
	if done := float64(l.Count - l.Failed); done > 1 && l.squares > 0 {
		return min(1, l.rates*l.rates/(done*l.squares))
	}
	return 0
}

// Summary fills in what every fabric point has.
func (l *Ledger) Summary(name string, messageBytes uint64, counted cluster.Counts) *result.Fabric {
	fabric := &result.Fabric{
		Pattern: name, Ranks: len(l.hostOf), Flows: l.Count, FailedFlows: l.Failed, Bytes: l.Bytes, MessageBytes: messageBytes, Heat: l.heatMap(),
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

func (l *Ledger) heatMap() *result.HeatMap {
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
