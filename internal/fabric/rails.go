package fabric

import (
	"cmp"
	"time"

	"stride/internal/fabric/pattern"
	"stride/internal/inventory"
	"stride/internal/result"
)

// railGroup is the members of a collective that share a rail, and what they run among themselves.
type railGroup struct {
	number  int
	members []*member
	shape   pattern.Shape
}

// railGroups is empty unless the job is laid out by rail.
func (j *job) railGroups(shape pattern.Shape) (groups []railGroup) {
	if j.Rails == nil {
		return nil
	}
	for first, own := range shape.EachRail() {
		members := j.members[first : first+own.Ranks]
		groups = append(groups, railGroup{number: j.Rails[len(groups)], members: members, shape: own})
	}
	return groups
}

func (g railGroup) device() string {
	return inventory.Commonest(g.members, func(m *member) string { return m.Name().String() })
}

// layout is the job's result.Fabric.Layout.
func (j *job) layout() string {
	switch {
	case j.Rails != nil:
		return result.ByRail
	case j.Points[0].Shape.Name == pattern.Listed:
		return result.AsListed
	}
	return ""
}

// railSeconds spans from a rail's first start until its last byte was known to have arrived.
func (a *attempt) railSeconds(rail railGroup) float64 {
	began, ended := windowOf(a.replies[rail.members[0].number:][:len(rail.members)])
	return time.Duration(max(1, ended-began)).Seconds()
}

// addRails gives a finished collective the figures of its rails and of its hosts, by nccl-tests' formulas.
func (a *attempt) addRails(point *result.Point) {
	fabric := point.Fabric
	idealSeconds := make([]float64, len(a.members))
	if point.CeilingGbps > 0 {
		for _, load := range a.portLoads() {
			idealSeconds[load.number] = max(idealSeconds[load.number], float64(load.bytes)*8/1e9/load.ceiling)
		}
	}
	slow := a.slowFlows(point, clearlySlower)
	rails := a.railGroups(a.point.Shape)
	for i, rail := range rails {
		sum := a.railSum(rail)
		for _, m := range rail.members {
			sum.IdealPercent = max(sum.IdealPercent, 100*idealSeconds[m.number]/sum.Seconds)
		}
		sum.HeldBackBy = slow[i][:min(len(slow[i]), result.MaxSlowFlows)]
		fabric.Rails = append(fabric.Rails, sum)
	}

	host := leastHost(rails)
	gigabytesPerSecond := func(bytes float64) float64 { return bytes / 1e9 / fabric.CompletionSeconds }
	fabric.HostBusBandwidth = gigabytesPerSecond(host.busBytes)
	fabric.AlgBandwidth = gigabytesPerSecond(host.bufferBytes)
	fabric.BusBandwidth = fabric.HostBusBandwidth
	if !a.point.Shape.SplitsBuffer() {
		// Each port has a buffer of its own, and nccl-tests gives the figures of one.
		fabric.AlgBandwidth /= float64(host.rails)
		fabric.BusBandwidth /= float64(host.rails)
	}
}

func (a *attempt) railSum(rail railGroup) result.RailSum {
	sum := result.RailSum{
		Rail:      rail.number,
		Device:    rail.device(),
		Hosts:     len(rail.members),
		SizeBytes: rail.shape.Buffer(),
		Seconds:   a.railSeconds(rail),
	}
	sum.CompletionSeconds = sum.Seconds / float64(a.count)
	sum.AlgBandwidth = float64(sum.SizeBytes) / 1e9 / sum.CompletionSeconds
	sum.BusBandwidth = sum.AlgBandwidth * rail.shape.BusFactor()
	for _, m := range rail.members {
		for _, flow := range a.replies[m.number].Flows {
			sum.Bytes += flow.Bytes
			sum.Messages += flow.Messages
		}
	}
	return sum
}

// hostShare adds up the rails that a host is on, for one iteration.
type hostShare struct {
	rails                 int
	bufferBytes, busBytes float64
}

// leastHost is the share of the host that carries least. No job goes faster than a host that lacks a rail.
func leastHost(rails []railGroup) (least hostShare) {
	shares := map[string]hostShare{}
	for _, rail := range rails {
		buffer := float64(rail.shape.Buffer())
		for _, m := range rail.members {
			share := shares[m.Node.Name]
			share.rails++
			share.bufferBytes += buffer
			share.busBytes += buffer * rail.shape.BusFactor()
			shares[m.Node.Name] = share
		}
	}
	for _, share := range shares {
		isLess := cmp.Or(cmp.Compare(share.busBytes, least.busBytes), share.rails-least.rails) < 0
		if least.rails == 0 || isLess {
			least = share
		}
	}
	return least
}
