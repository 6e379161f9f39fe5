package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"stride/internal/rdma"
	"stride/internal/result"
)

// likenesses are what the ports of one rail should share. An empty value is unknown.
var likenesses = []struct {
	id, what, fix string
	of            func(*Rank) string
}{
	{"model-differs", "NIC model", "expect other rates from it, or scan it apart", func(r *Rank) string { return r.Device.Model }},
	{"firmware-differs", "firmware", "bring the NICs to one firmware", func(r *Rank) string { return r.Device.Firmware }},
	{"link-differs", "link", "check its cable, and the speed that its switch port is set to", func(r *Rank) string {
		if r.Port.RateGbps == 0 {
			return ""
		}
		return r.Port.Text()
	}},
	{"mtu-differs", "MTU", "give every interface on the rail one MTU", func(r *Rank) string {
		if netdev := r.Port.Netdev().MTU; netdev != 0 && r.Port.Protocol != rdma.InfiniBand {
			return fmt.Sprintf("%d (%d on its interface)", r.Port.MTU, netdev)
		}
		return strconv.Itoa(r.Port.MTU)
	}},
}

// commonest is the value that most items have, and the highest among equals.
func commonest[Item any, Value cmp.Ordered](items []Item, of func(Item) Value) Value {
	counts := map[Value]int{}
	for _, item := range items {
		counts[of(item)]++
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(counts)), func(a, b Value) int { return cmp.Or(counts[a]-counts[b], cmp.Compare(a, b)) })
}

// Differences names the ports that are unlike most of their rail.
func (c *Cluster) Differences(rails [][]int) (findings []result.Finding) {
	for _, rail := range rails {
		for _, likeness := range likenesses {
			of := func(port int) string { return likeness.of(c.Ranks[port]) }
			expected := commonest(rail, of)
			for _, port := range rail {
				if r, value := c.Ranks[port], of(port); value != expected && value != "" && expected != "" {
					findings = append(findings, result.Finding{
						ID: likeness.id, Severity: result.Warning, Host: r.Node.Name, Device: r.Name().String(), Fix: likeness.fix,
						Message: fmt.Sprintf("the %s of %s is %s, and on most of its rail %s", likeness.what, r, value, expected),
					})
				}
			}
		}
	}
	return findings
}

// PortCounts gives the number of ports of each host that has any, and the number that most have.
func (c *Cluster) PortCounts() (ports map[string]int, usual int) {
	ports = map[string]int{}
	for _, r := range c.Ranks {
		ports[r.Node.Name]++
	}
	if len(ports) == 0 {
		return ports, 0
	}
	return ports, commonest(slices.Collect(maps.Values(ports)), func(count int) int { return count })
}
