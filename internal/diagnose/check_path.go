package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// CheckRail checks that two ports agree. It needs no traffic, and no GID to have been chosen.
func CheckRail(rail Rail) []Check {
	var list checklist
	client := rail.Client.port()
	server := rail.Server.port()
	if client.Protocol != server.Protocol {
		check := rail.differs(Fail, "speaks", client.Protocol, server.Protocol).
			fixedBy("pick ports of one kind with --device and --remote-device")
		list.add("protocol-match", End{}, check)
		return list
	}
	list.add("mtu-match", End{}, rail.checkMTU())
	if client.Protocol == rdma.RoCE {
		list.add("gid-match", End{}, rail.checkGIDs())
	}
	list.add("speed-match", End{}, rail.checkSpeed())
	ours := client.QoS.DCB
	theirs := server.QoS.DCB
	if ours != nil && theirs != nil {
		check := answer(Pass, "at both ends PFC is %s", host.PriorityText(ours.PFC))
		if !slices.Equal(ours.PFC, theirs.PFC) {
			check = rail.differs(Warn, "has PFC", host.PriorityText(ours.PFC), host.PriorityText(theirs.PFC)).
				fixedBy("set both ports as the switches are set, such as: " +
					"sudo dcb pfc set dev NETDEV prio-pfc all:off 3:on")
		}
		list.add("pfc-match", End{}, check)
	}
	return list
}

func (r Rail) differs(outcome Outcome, verb string, client, server any) Check {
	return answer(outcome, "%s %s %v, but %s %[2]s %[5]v", r.Client, verb, client, r.Server, server)
}

func (r Rail) checkSpeed() Check {
	client := r.Client.port()
	server := r.Server.port()
	switch {
	case client.RateGbps == 0 || server.RateGbps == 0:
		return notApplicable
	case client.RateGbps != server.RateGbps:
		return r.differs(Warn, "runs at", client.Phrase(), server.Phrase()).
			fixedBy("if they should match, check the slower end's cable and switch port")
	}
	return answer(Pass, "both links run at %g Gb/s", client.RateGbps)
}

func (r Rail) checkMTU() Check {
	client := r.Client.port()
	server := r.Server.port()
	ours := r.Client.netdev().MTU
	theirs := r.Server.netdev().MTU
	builtin := r.Client.device().Kind == rdma.Builtin || r.Server.device().Kind == rdma.Builtin
	switch {
	case client.Protocol != rdma.InfiniBand && ours > 0 && theirs > 0 && ours != theirs:
		smaller := r.Client
		if theirs < ours {
			smaller = r.Server
		}
		return r.differs(Warn, "has an Ethernet MTU of", ours, theirs).
			fixedBy("if the switches allow it, run this on %s: sudo ip link set %s mtu %d",
				smaller.Facts.Name, smaller.interfaceWord(), max(ours, theirs))
	case client.MTU == 0 || server.MTU == 0 || builtin:
		return notApplicable
	case client.MTU != server.MTU:
		return r.differs(Warn, "has an MTU of", client.MTU, server.MTU).
			fixedBy("stride uses the smaller, but other programs may fail: raise the smaller end's MTU " +
				"(RoCE: ip link set NETDEV mtu 4200; InfiniBand: in the subnet manager)")
	}
	return answer(Pass, "both ports have an MTU of %d", client.MTU)
}

// gidKinds lists the kinds of address that a port has. Two GIDs connect only if of one kind.
func gidKinds(port *host.Port) []string {
	var kinds []string
	for _, gid := range port.GIDs {
		family := "IPv6"
		if gid.Addr.Unmap().Is4() {
			family = "IPv4"
		} else if gid.Addr.IsLinkLocalUnicast() {
			family = "link-local"
		}
		kinds = append(kinds, fmt.Sprintf("%s %s", gid.Type, family))
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

func (r Rail) checkGIDs() Check {
	ours := gidKinds(r.Client.port())
	theirs := gidKinds(r.Server.port())
	common := slices.DeleteFunc(slices.Clone(ours), func(kind string) bool { return !slices.Contains(theirs, kind) })
	isRoutable := func(kind string) bool { return strings.HasPrefix(kind, string(rdma.GIDRoCEv2)+" IP") }
	routable := slices.IndexFunc(common, isRoutable)
	if routable >= 0 {
		return answer(Pass, "both ports have a %s GID", common[routable])
	}
	check := r.differs(Fail, "has GIDs", "["+strings.Join(ours, ", ")+"]", "["+strings.Join(theirs, ", ")+"]")
	if len(common) > 0 {
		check = answer(Warn, "the ports have only %s GIDs in common, which cannot be routed",
			strings.Join(common, " and "))
	}
	return check.fixedBy("give both ports an address of one IP version: sudo ip addr add ADDRESS/PREFIX dev NETDEV")
}

// Passage is an attempt to move RDMA messages one way.
type Passage struct {
	From, To string
	// Largest is the largest size that arrived, or 0.
	Largest uint64
	// FailedAt is the size that did not arrive, with Problem its error. Problem is empty if all did.
	FailedAt uint64
	Problem  string
	// Unanswered is set where packets are known to have been sent, as when a QP ran out of retries.
	Unanswered bool
}

// CheckPassage says whether RDMA passed, at small and at full size.
func CheckPassage(p Passage) Check {
	check := answer(Pass, "RDMA passes from %s to %s at sizes up to %s", p.From, p.To, spec.FormatBytes(p.Largest))
	switch {
	case p.Problem != "" && p.Largest == 0 && !p.Unanswered:
		check = answer(Fail, "no RDMA passes from %s to %s: %s", p.From, p.To, p.Problem).
			fixedBy("the request neither completed nor failed, so it may not have left the NIC: see dmesg and the " +
				"port's pause counters; to tell a stall from a drop, run stride send bw, which waits out the retries")
	case p.Problem != "" && p.Largest == 0:
		check = answer(Fail, "no RDMA passes from %s to %s: %s", p.From, p.To, p.Problem).
			fixedBy("check that ping works between the ports' own addresses; " +
				"let UDP port 4791 (RoCE) or the --data-port (iWARP) through firewalls; try another --gid-index")
	case p.Problem != "":
		check = answer(Fail, "from %s to %s, size %s passes but %s does not, "+
			"probably because a switch has a smaller MTU than the ports: %s",
			p.From, p.To, spec.FormatBytes(p.Largest), spec.FormatBytes(p.FailedAt), p.Problem).
			fixedBy("raise the MTU on every switch between them, or run with a smaller --mtu; " +
				"ping -M do -s SIZE finds the limit")
	}
	check.ID = "path"
	return check
}

// CheckNoPath explains two hosts between which no test could start, by their first active ports.
func CheckNoPath(client, server *host.Facts, problem string) []Check {
	var checks []Check
	rail := Rail{Client: firstActive(client), Server: firstActive(server)}
	if rail.Client.Facts != nil && rail.Server.Facts != nil {
		checks = CheckRail(rail)
	}
	check := answer(Fail, "%s", problem).
		fixedBy("fix what failed above, or pick other ports with --device and --remote-device")
	check.ID = "path"
	return append(checks, check)
}

func firstActive(facts *host.Facts) End {
	for _, device := range facts.Devices {
		for _, port := range device.Ports {
			if port.State == rdma.PortActive && device.Kind != rdma.Builtin {
				return End{Facts: facts, Device: device.Name, Port: port.Number}
			}
		}
	}
	return End{}
}
