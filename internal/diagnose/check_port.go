package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// interfaceWord is the port's netdev as a word of a command.
func (e End) interfaceWord() string {
	return shellescape.Quote(cmp.Or(e.port().Netdev().Name, "NETDEV"))
}

func checkPort(end End, role inventory.Port) Check {
	port := end.port()
	state := "the port is " + cmp.Or(port.State, "in a state that cannot be read")
	if port.PhysicalState != "" && port.State != rdma.PortActive {
		state += " (" + port.PhysicalState + ")"
	}
	const markSpare = "mark it as spare in a baseline for stride doctor --baseline"
	cable := "check the cable and the switch port; ibstat shows the link"
	if port.Protocol != rdma.InfiniBand {
		cable = fmt.Sprintf("check the cable and the switch port; ip link show %s tells whether it is switched on",
			end.interfaceWord())
	}
	switch {
	case role.Role == inventory.Fabric:
		return answer(Pass, "the port is active")
	case role.MaybeDead:
		return answer(Warn, "%s, and it may be a spare: %s", state, role.Reason).
			fixedBy("if it should work, %s; if not, "+markSpare, cable)
	case role.Role == inventory.Management && port.State != rdma.PortActive:
		return answer(Warn, "%s; it counts as a management port, because %s", state, role.Reason).
			fixedBy("see dmesg, and check the service that uses the port")
	case role.Role != inventory.Missing:
		return answer(Pass, "the port is left out (%s), because %s", role.Role, role.Reason)
	case port.State == rdma.PortActive:
		return notApplicable // it cannot be opened, and other checks say why
	case port.Protocol == rdma.InfiniBand && (port.State == "INIT" || port.State == "ARMED"):
		return answer(Fail, "the link is up but the port is %s: no subnet manager has configured it", port.State).
			fixedBy("see with sudo sminfo whether this subnet has a manager; " +
				"if it has none, start one (opensm) on a switch or a host")
	}
	return answer(Fail, "%s, and it is not a spare, because %s", state, role.Reason).
		fixedBy("%s; if it was unplugged on purpose, "+markSpare, cable)
}

// RoutableGID picks the GID that most peers can reach: RoCE v2, IPv4 before IPv6, not link-local.
func RoutableGID(port *host.Port) (rdma.GID, bool) {
	for _, ipv4 := range []bool{true, false} {
		for _, gid := range port.GIDs {
			addr := gid.Addr.Unmap()
			if gid.Type == rdma.GIDRoCEv2 && addr.Is4() == ipv4 && !addr.IsLinkLocalUnicast() {
				return gid, true
			}
		}
	}
	return rdma.GID{}, false
}

func checkGIDs(end End) Check {
	port := end.port()
	if port.Protocol != rdma.RoCE {
		return notApplicable
	}
	if gid, found := RoutableGID(port); found {
		return answer(Pass, "GID %d is %s, %s", gid.Index, gid.Type, gid.Addr.Unmap())
	}
	check := answer(Warn, "the port has only link-local or RoCE v1 GIDs, which cannot be routed")
	if len(port.GIDs) == 0 {
		check = answer(Fail, "the port has no GID that this process can see")
	}
	return check.fixedBy("give the port an address: sudo ip addr add ADDRESS/PREFIX dev %s", end.interfaceWord())
}

// customaryDSCP is what most sites give RoCE traffic.
const customaryDSCP = 26

// LosslessDSCP picks a DSCP that lands on a priority with PFC, the customary one if it does.
func LosslessDSCP(dcb *host.DCB) (int, bool) {
	if dcb == nil || dcb.Trust != host.TrustDSCP {
		return 0, false
	}
	for _, dscp := range slices.Concat([]int{0, customaryDSCP}, slices.Sorted(maps.Keys(dcb.PriorityOfDSCP))) {
		if slices.Contains(dcb.PFC, dcb.PriorityOfDSCP[dscp]) {
			return dscp, true
		}
	}
	return 0, false
}

// markings lists the DSCPs that traffic is meant to carry, and is empty where nothing says.
func markings(qos host.QoS, traffic spec.Spec) []int {
	const ecnBits = 2 // the low bits of a traffic class
	switch {
	case qos.ForcedTrafficClass != nil:
		return []int{*qos.ForcedTrafficClass >> ecnBits}
	case spec.TrafficClass.In(traffic):
		return []int{spec.TrafficClass.Of(traffic) >> ecnBits}
	}
	return spec.DSCP.Of(traffic)
}

func checkPFC(end End, traffic spec.Spec) Check {
	port := end.port()
	if port.Protocol != rdma.RoCE || end.device().Kind != rdma.Hardware {
		return notApplicable
	}
	dcb := port.QoS.DCB
	netdev := "NETDEV"
	if physical := port.Netdev().Physical(); len(physical) > 0 {
		netdev = shellescape.Quote(physical[0])
	}
	asked := markings(port.QoS, traffic)
	switch {
	case dcb == nil:
		return answer(Unknown, "the driver does not show PFC, as on a VF")
	case len(dcb.PFC) == 0 && port.QoS.GlobalPause != nil && *port.QoS.GlobalPause:
		return answer(Pass, "PFC is off, and global pause covers every priority")
	case len(dcb.PFC) == 0:
		return answer(Warn, "PFC is off, so congestion drops packets unless ECN alone prevents it").
			fixedBy("to match switches that use priority 3: sudo dcb pfc set dev %s prio-pfc 3:on; "+
				"sudo dcb app add dev %[1]s dscp-prio 26:3", netdev)
	case dcb.Trust == host.TrustPCP:
		return checkVLANPriority(port, traffic, netdev)
	}
	remap := func(dscp int) string {
		return fmt.Sprintf("sudo dcb app replace dev %s dscp-prio %d:%d", netdev, dscp, dcb.PFC[0])
	}
	lossless, exists := LosslessDSCP(dcb)
	if !exists {
		dscp := customaryDSCP
		if len(asked) > 0 {
			dscp = asked[0]
		}
		return answer(Fail, "PFC is %s, but no DSCP maps there", host.PriorityText(dcb.PFC)).
			fixedBy("run %s", remap(dscp))
	}
	for _, dscp := range asked {
		if priority := dcb.PriorityOfDSCP[dscp]; !slices.Contains(dcb.PFC, priority) {
			return answer(Fail, "DSCP %d maps to priority %d, and PFC is %s",
				dscp, priority, host.PriorityText(dcb.PFC)).
				fixedBy("use --dscp %d, or run %s", lossless, remap(dscp))
		}
		lossless = dscp
	}
	check := answer(Pass, "DSCP %d maps to priority %d, which has PFC", lossless, dcb.PriorityOfDSCP[lossless])
	if len(asked) == 0 && lossless != 0 {
		check.Evidence += fmt.Sprintf("; DSCP 0 does not, so give tests --dscp %d", lossless)
	}
	return check
}

func checkVLANPriority(port *host.Port, traffic spec.Spec, netdev string) Check {
	pfc := port.QoS.DCB.PFC
	priority := spec.ServiceLevel.Of(traffic) % host.Priorities
	switch tagged := slices.ContainsFunc(port.Netdevs, func(n host.Netdev) bool { return n.VLAN }); {
	case !tagged && !slices.Contains(pfc, 0):
		return answer(Warn, "PFC is %s, but the port trusts VLAN priorities and has no VLAN, "+
			"so its traffic misses PFC whatever the DSCP", host.PriorityText(pfc)).
			fixedBy("map a DSCP to that priority: sudo dcb app add dev %s dscp-prio 26:%d", netdev, pfc[0])
	case spec.ServiceLevel.In(traffic) && !slices.Contains(pfc, priority):
		return answer(Fail, "--sl picks priority %d, and PFC is %s", priority, host.PriorityText(pfc)).
			fixedBy("use --sl %d", pfc[0])
	}
	return answer(Pass, "PFC is %s, and --sl picks the priority", host.PriorityText(pfc))
}
