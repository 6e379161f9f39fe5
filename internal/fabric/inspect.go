package fabric

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"stride/internal/diagnose"
	"stride/internal/rdma"
	"stride/internal/result"
)

// address is the port's first IP address that another host could use, IPv4 for choice.
func (r *rank) address() (best netip.Prefix) {
	for _, prefix := range r.offer.Candidates[0].Addresses {
		if !prefix.Addr().IsLinkLocalUnicast() && (!best.IsValid() || prefix.Addr().Is4() && !best.Addr().Is4()) {
			best = prefix
		}
	}
	return best
}

// subnet is the InfiniBand or IP subnet, or empty.
func (r *rank) subnet() string {
	prefix := r.address()
	// InfiniBand fabrics often all keep the default prefix, and then IPoIB says more.
	if gids := r.offer.Candidates[0].GIDs; r.port.Protocol == rdma.InfiniBand && len(gids) > 0 && !prefix.IsValid() {
		prefix = netip.PrefixFrom(gids[0].Addr, 64)
	}
	if !prefix.IsValid() {
		return ""
	}
	return prefix.Masked().String()
}

// likenesses are what the ports of one rail should share. An empty value is unknown.
var likenesses = []struct {
	id, what, fix string
	of            func(*rank) string
}{
	{"model-differs", "NIC model", "expect other rates from it, or scan it apart", func(r *rank) string { return r.device.Model }},
	{"firmware-differs", "firmware", "bring the NICs to one firmware", func(r *rank) string { return r.device.Firmware }},
	{"link-differs", "link", "check its cable, and the speed that its switch port is set to", func(r *rank) string {
		if r.port.RateGbps == 0 {
			return ""
		}
		return r.port.Text()
	}},
	{"mtu-differs", "MTU", "give every interface on the rail one MTU", func(r *rank) string {
		if netdev := r.port.Netdev().MTU; netdev != 0 && r.port.Protocol != rdma.InfiniBand {
			return fmt.Sprintf("%d (%d on its interface)", r.port.MTU, netdev)
		}
		return strconv.Itoa(r.port.MTU)
	}},
}

// usual is the value that most items have, and the highest among equals.
func usual[Item any, Value cmp.Ordered](items []Item, of func(Item) Value) Value {
	counts := map[Value]int{}
	for _, item := range items {
		counts[of(item)]++
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(counts)), func(a, b Value) int { return cmp.Or(counts[a]-counts[b], cmp.Compare(a, b)) })
}

// inspectHosts records what doctor found and how the hosts differ, and counts the warnings.
func (s *scanRun) inspectHosts() (warnings int) {
	var findings []result.Finding
	for _, n := range s.live() {
		if n.problem != nil {
			s.addFault(result.Fault{Kind: result.NoPort, Host: n.name, Message: fmt.Sprintf("%s has no port to test: %v", n.name, n.problem)}, n.name)
		}
		for _, check := range n.Checks {
			check.Host = n.name
			if findings = append(findings, check.Finding()); check.Outcome == diagnose.Fail && n.problem == nil {
				s.addFault(result.Fault{
					Kind: result.Misconfigured, Host: n.name, Device: check.Device, Message: fmt.Sprintf("%s fails doctor's %s check: %s", n.name, check.ID, check.Evidence),
				}, n.name)
			}
		}
	}
	findings = slices.Concat(findings, s.countPorts(), s.compareRails())
	s.rec.AddFindings(inTest(scanTest, condense(findings))...)
	return len(findings)
}

// countPorts faults a host with fewer ports than most, since no flow would show a NIC that is gone.
func (s *scanRun) countPorts() (findings []result.Finding) {
	ports := map[string]int{}
	for _, r := range s.ranks {
		ports[r.node.name]++
	}
	hosts := slices.Sorted(maps.Keys(ports))
	if hosts == nil {
		return nil
	}
	expected := usual(hosts, func(host string) int { return ports[host] })
	for _, host := range hosts {
		message := fmt.Sprintf("the NIC count of %s differs: it has %d active ports, and most hosts have %d", host, ports[host], expected)
		if ports[host] < expected {
			s.addFault(result.Fault{Kind: result.NoPort, Host: host, Message: message}, host)
		} else if ports[host] > expected {
			findings = append(findings, result.Finding{ID: "nic-count-differs", Severity: result.Warning, Host: host, Message: message, Fix: "pick the ports to test with -d"})
		}
	}
	return findings
}

func (s *scanRun) compareRails() (findings []result.Finding) {
	for _, rail := range s.rails {
		for _, likeness := range likenesses {
			of := func(port int) string { return likeness.of(s.ranks[port]) }
			expected := usual(rail, of)
			for _, port := range rail {
				if r, value := s.ranks[port], of(port); value != expected && value != "" && expected != "" {
					findings = append(findings, result.Finding{
						ID: likeness.id, Severity: result.Warning, Host: r.node.name, Device: r.name().String(), Fix: likeness.fix,
						Message: fmt.Sprintf("the %s of %s is %s, and on most of its rail %s", likeness.what, r, value, expected),
					})
				}
			}
		}
	}
	return findings
}
