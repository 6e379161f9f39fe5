// Package flow names, samples and adds up flows. A flow is the traffic from one rank to another.
//
// probe.go has a flow's identity, and what a Prober measures of it. The coordinators of runs and scans
// enter each flow in Stats as it ends, and take the point's totals, heat map and worst flows from there,
// in memory that grows with the hosts and not with the flows.
package flow

import (
	"cmp"
	"math"
	"slices"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/result"
)

// WorstKept is how many flows a point keeps once it has more than a document holds. It leaves room
// for every flow of a bad host in a fabric of hundreds.
const WorstKept = 1000

// Stats holds one point's flows.
type Stats struct {
	// Count is of all flows. The sums are of those that did not fail.
	Count, Failed   int
	Bytes, Messages uint64
	Seconds         float64
	Packets         Packets
	// sumGbps and sumSquaredGbps give Jain's index.
	sumGbps, sumSquaredGbps float64

	hosts  []hostTotals
	hostOf map[*cluster.Rank]int
	// hostsPerRow is how many share a row of the heat map, whose cells hold their slowest flows.
	hostsPerRow int
	cells       []heatCell

	kept []result.Flow
	// cutoffGbps is the rate from which a flow is too good to keep.
	cutoffGbps float64
}

type hostTotals struct {
	result.HostSum
	sendSeconds, receiveSeconds float64
}

type heatCell struct {
	gbps   float64
	failed bool
}

// NewStats starts the stats of flows among the ranks.
func NewStats(ranks []*cluster.Rank) *Stats {
	s := &Stats{hostOf: map[*cluster.Rank]int{}, cutoffGbps: math.Inf(1), Packets: Packets{}}
	byName := map[string]int{}
	for _, r := range ranks {
		if _, known := byName[r.Node.Name]; !known {
			byName[r.Node.Name] = len(s.hosts)
			s.hosts = append(s.hosts, hostTotals{HostSum: result.HostSum{Host: r.Node.Name}})
		}
		s.hostOf[r] = byName[r.Node.Name]
	}
	s.hostsPerRow = max(1, (len(s.hosts)+result.MaxHeatSide-1)/result.MaxHeatSide)
	s.cells = make([]heatCell, result.MaxHeatSide*result.MaxHeatSide)
	return s
}

// Add enters a flow that failed, or that delivered its bytes in so many messages.
func (s *Stats) Add(from, to *cluster.Rank, sample Sample, messages uint64) {
	flow := sample.record()
	if sample.Err != nil {
		s.Failed++
		s.cell(from, to).failed = true
		s.keep(from, to, flow)
		return
	}
	s.Bytes += flow.Bytes
	s.Messages += messages
	s.Seconds += flow.Seconds
	s.Packets.Add(from, to, engine.FlowTotals{Bytes: flow.Bytes, Messages: messages})

	sender := &s.hosts[s.hostOf[from]]
	sender.SentBytes += flow.Bytes
	sender.sendSeconds += flow.Seconds
	receiver := &s.hosts[s.hostOf[to]]
	receiver.ReceivedBytes += flow.Bytes
	receiver.receiveSeconds += flow.Seconds

	gbps := flow.Gbps()
	s.sumGbps += gbps
	s.sumSquaredGbps += gbps * gbps
	cell := s.cell(from, to)
	cell.gbps = min(cmp.Or(cell.gbps, gbps), gbps)
	s.keep(from, to, flow)
}

// Stopped enters a flow that was cut short through no fault of its own.
func (s *Stats) Stopped(from, to *cluster.Rank) {
	s.Failed++
	s.keep(from, to, result.Flow{Status: result.Interrupted})
}

func (s *Stats) cell(from, to *cluster.Rank) *heatCell {
	row := s.hostOf[from] / s.hostsPerRow
	column := s.hostOf[to] / s.hostsPerRow
	return &s.cells[row*result.MaxHeatSide+column]
}

func (s *Stats) keep(from, to *cluster.Rank, flow result.Flow) {
	s.Count++
	if flow.Gbps() >= s.cutoffGbps {
		return
	}
	flow.From = from.Node.Name
	flow.FromDevice = from.Name().String()
	flow.To = to.Node.Name
	flow.ToDevice = to.Name().String()
	s.kept = append(s.kept, flow)
	if len(s.kept) > result.MaxFlows {
		s.kept = result.WorstFlows(s.kept, WorstKept)
		s.cutoffGbps = s.kept[WorstKept-1].Gbps()
	}
}

// Kept is every flow, or the worst where there were too many.
func (s *Stats) Kept() []result.Flow {
	if s.Count > result.MaxFlows {
		return result.WorstFlows(s.kept, WorstKept)
	}
	return s.kept
}

// Fairness is Jain's index, or 0 where there is nothing to compare.
func (s *Stats) Fairness() float64 {
	finished := float64(s.Count - s.Failed)
	if finished <= 1 || s.sumSquaredGbps == 0 {
		return 0
	}
	return min(1, s.sumGbps*s.sumGbps/(finished*s.sumSquaredGbps))
}

// Summary fills in what every fabric point has.
func (s *Stats) Summary(pattern string, messageBytes uint64, counted cluster.Counts) *result.Fabric {
	fabric := &result.Fabric{
		Pattern:      pattern,
		Ranks:        len(s.hostOf),
		Flows:        s.Count,
		FailedFlows:  s.Failed,
		Bytes:        s.Bytes,
		MessageBytes: messageBytes,
		Heat:         s.heatMap(),
	}
	for _, totals := range s.hosts {
		totals.SendGbps = result.Flow{Bytes: totals.SentBytes, Seconds: totals.sendSeconds}.Gbps()
		totals.ReceiveGbps = result.Flow{Bytes: totals.ReceivedBytes, Seconds: totals.receiveSeconds}.Gbps()
		fabric.Hosts = append(fabric.Hosts, totals.HostSum)
	}
	for r, number := range s.hostOf {
		addCounters(&fabric.Hosts[number], counted[r])
	}
	return fabric
}

// addCounters adds a port's counters to its host's. One that no port has stays nil.
func addCounters(sum *result.HostSum, counts map[diagnose.Meaning]uint64) {
	plus := func(total *uint64, meaning diagnose.Meaning) *uint64 {
		count, known := counts[meaning]
		if !known {
			return total
		}
		if total != nil {
			count += *total
		}
		return &count
	}
	sum.PausesReceived = plus(sum.PausesReceived, diagnose.PausesReceived)
	sum.PausesSent = plus(sum.PausesSent, diagnose.PausesSent)
	sum.ECNMarks = plus(sum.ECNMarks, diagnose.ECNMarks)
	sum.CNPs = plus(sum.CNPs, diagnose.CNPsHandled)
	sum.Retries = plus(sum.Retries, diagnose.Retransmits)
	sum.Retries = plus(sum.Retries, diagnose.SequenceErrors)
}

func (s *Stats) heatMap() *result.HeatMap {
	heat := &result.HeatMap{Cells: []result.HeatCell{}}
	for row := range slices.Chunk(s.hosts, s.hostsPerRow) {
		label := row[0].Host
		if len(row) > 1 {
			label += ".." + row[len(row)-1].Host
		}
		heat.Hosts = append(heat.Hosts, label)
	}
	for i, cell := range s.cells {
		if cell.failed {
			cell.gbps = 0
		}
		if cell != (heatCell{}) {
			heat.Cells = append(heat.Cells, result.HeatCell{
				From: i / result.MaxHeatSide, To: i % result.MaxHeatSide, Gbps: cell.gbps, Failed: cell.failed,
			})
		}
	}
	return heat
}
