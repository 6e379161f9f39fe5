package fabric

import (
	"slices"

	"stride/internal/diagnose"
	"stride/internal/spec"
)

// ceiling is the most that the members, all of one host, can send together.
func (j *job) ceiling(messageBytes uint64, members ...*member) diagnose.Ceiling {
	// Buffers on a GPU change which PCIe links the data crosses.
	return diagnose.CeilingOf(j.resolved.Merge(members[0].Node.Choices), messageBytes, j.rails(members)...)
}

// rails sets each member against itself, so that no peer lowers its ceiling.
func (j *job) rails(members []*member) []diagnose.Rail {
	rails := make([]diagnose.Rail, len(members))
	for i, m := range members {
		end := diagnose.End{
			Facts:  &m.Node.Offer.Facts,
			Device: m.end.Device,
			Port:   m.end.Port,
			GID:    m.end.GID,
			Netdev: m.end.Netdev,
		}
		if m.opened.GPU != "" {
			end.Memory = diagnose.GPUMemory(m.opened.GPU)
		}
		rails[i] = diagnose.Rail{Client: end, Server: end, MTU: spec.MTU.Of(j.resolved)}
	}
	return rails
}

// ceilingBesideSiblings is a port's ceiling while all of its host's ports run, since they may share PCIe links.
func (j *job) ceilingBesideSiblings(messageBytes uint64, own *member) float64 {
	var siblings []*member
	apart := 0.0
	for _, r := range own.Node.Ranks {
		sibling := &member{Rank: r, end: own.end, opened: own.opened}
		sibling.end.Device = r.Device.Name
		sibling.end.Port = r.Port.Number
		if alone := j.ceiling(messageBytes, sibling).Gbps; alone > 0 {
			siblings = append(siblings, sibling)
			apart += alone
		}
	}
	if apart == 0 {
		return 0
	}
	return j.ceiling(messageBytes, own).Gbps * j.ceiling(messageBytes, siblings...).Gbps / apart
}

// host is the same for members that share PCIe links. Local ranks have names of their own, and one host.
func (m *member) host() string {
	if m.Shared {
		return ""
	}
	return m.Node.Name
}

// idealSeconds is the longest that any port, or any host's ports together, would need at the ceiling.
// It is 0 if one is unknown.
func (a *attempt) idealSeconds(sent, received []uint64) (seconds float64, bound string) {
	var groups [][]*member
	hosts := map[string]int{}
	for _, m := range a.active {
		name := m.host()
		if _, known := hosts[name]; !known {
			hosts[name] = len(groups)
			groups = append(groups, nil)
		}
		groups[hosts[name]] = append(groups[hosts[name]], m)
		groups = append(groups, []*member{m})
	}
	for _, group := range groups {
		var out, in uint64
		for _, m := range group {
			out += sent[m.number]
			in += received[m.number]
		}
		ceiling := a.ceiling(a.point.MessageBytes, group...)
		if ceiling.Gbps == 0 {
			return 0, ""
		}
		if needed := float64(max(out, in)) * 8 / 1e9 / ceiling.Gbps; needed > seconds {
			seconds = needed
			bound = ceiling.Bound
		}
	}
	return seconds, bound
}

func (a *attempt) ceilingShares(members []*member) []float64 {
	size := a.point.MessageBytes
	if members[0].Shared {
		return slices.Repeat([]float64{a.ceiling(size, members...).Gbps / float64(len(members))}, len(members))
	}
	return diagnose.RailCeilings(a.resolved.Merge(members[0].Node.Choices), size, a.rails(members))
}
