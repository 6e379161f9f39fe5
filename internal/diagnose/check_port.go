package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// interfaceWord is the port's netdev as a word of a command.
func (e End) interfaceWord() string {
	return shellescape.Quote(cmp.Or(e.port().Netdev().Name, "NETDEV"))
}

func card(device *host.Device) string {
	if device.PCI == nil {
		return device.Name
	}
	slot, _, _ := strings.Cut(device.PCI.Address, ".")
	return slot
}

func checkPort(end End) Check {
	port := end.port()
	switch {
	case port.State == rdma.PortActive:
		return answer(Pass, "the port is active")
	case port.State == "":
		return answer(Unknown, "the port's state cannot be read")
	case port.State != "DOWN" && port.Protocol == rdma.InfiniBand:
		return answer(Fail, "the link is up but the port is %s: no subnet manager has configured it", port.State).
			fixedBy("start a subnet manager on a switch or a host: sudo systemctl start opensm")
	}
	check := answer(Fail, "the port is %s", port.State).fixedBy("check the cable and the switch port; ibstat shows the link")
	if port.PhysicalState != "" {
		check.Evidence += " (" + port.PhysicalState + ")"
	}
	if port.Protocol != rdma.InfiniBand {
		check = check.fixedBy("sudo ip link set %s up; then check the cable and the switch port", end.interfaceWord())
	}
	ours := card(end.device())
	if slices.ContainsFunc(end.Facts.Devices, func(d host.Device) bool {
		return card(&d) == ours && slices.ContainsFunc(d.Ports, func(p host.Port) bool { return p.State == rdma.PortActive })
	}) {
		check.Outcome, check.Evidence = Warn, check.Evidence+"; another port of the card is active, so this one may be spare"
	} else if isSpareCard(end) {
		check.Outcome, check.Evidence = Warn, check.Evidence+"; it has no address and another card is active, so this one may be spare"
	}
	return check
}

// isSpareCard reports whether a port that is down has no address, while another card does that kind
// of work. One of a row of like cards is a rail that is missing, whatever its address.
func isSpareCard(end End) bool {
	device, port := end.device(), end.port()
	const noLID = 0xffff
	_, addressed := RoutableGID(port)
	named := end.Facts.Setup != nil && end.Facts.Setup.Narrowed
	if named || addressed || port.Protocol == rdma.IWARP || port.LID != 0 && port.LID != noLID { // iWARP's GIDs show no addresses
		return false
	}
	working, alike := false, map[string]bool{}
	for _, other := range end.Facts.Devices {
		if other.Kind == rdma.Hardware && slices.ContainsFunc(other.Ports, func(p host.Port) bool { return p.State == rdma.PortActive && p.Protocol == port.Protocol }) {
			if working = true; other.Identity == device.Identity && other.Board == device.Board {
				alike[card(&other)] = true
			}
		}
	}
	return working && len(alike) < 2
}

// laneGbpsOfModel is the InfiniBand lane rate that every card of a model reaches.
var laneGbpsOfModel = map[string]float64{
	"ConnectX-3": 10, "ConnectX-3 Pro": 10, "Connect-IB": 14, "ConnectX-4": 14, "ConnectX-5": 25, "ConnectX-5 Ex": 25,
	"ConnectX-6": 50, "ConnectX-7": 50, "ConnectX-8": 100, "BlueField-2": 25, "BlueField-3": 50,
}

func checkLinkSpeed(end End) Check {
	device, port := end.device(), end.port()
	if device.Kind != rdma.Hardware {
		return notApplicable
	}
	if port.RateGbps == 0 {
		return answer(Unknown, "the link's rate cannot be read")
	}
	slower := func(format string, args ...any) Check {
		check := answer(Warn, "the link runs at %s, %s", port.Text(), fmt.Sprintf(format, args...))
		if port.Protocol == rdma.InfiniBand {
			return check.fixedBy("check the cable's rating and the switch port; sudo iblinkinfo shows both ends")
		}
		return check.fixedBy("check the cable's rating and the switch port; ethtool %s shows both ends' modes", end.interfaceWord())
	}
	fastest, lane := port.Netdev().MaxSpeedGbps, laneGbpsOfModel[device.Model]
	switch infiniBand := port.Protocol == rdma.InfiniBand; {
	case infiniBand && port.Lanes == 1:
		return slower("on one lane")
	case infiniBand && port.Lanes > 0 && port.LaneGbps < lane:
		return slower("and a %s can do %g Gb/s or more on each lane", device.Model, lane)
	case port.RateGbps < fastest:
		return slower("and the NIC can do %g Gb/s", fastest)
	}
	for _, other := range end.Facts.Devices {
		for _, twin := range other.Ports {
			if other.Identity == device.Identity && other.Board == device.Board && twin.Protocol == port.Protocol &&
				len(twin.Netdev().Lower) < 2 && twin.RateGbps > port.RateGbps {
				return slower("and %s, of the same model, at %g Gb/s", other.Name, twin.RateGbps)
			}
		}
	}
	if fastest == 0 && (port.Protocol != rdma.InfiniBand || lane == 0) {
		return answer(Unknown, "the link runs at %s; the NIC's best is not known", port.Text())
	}
	return answer(Pass, "the link runs at %s", port.Text())
}

// RoutableGID picks the GID that most peers can reach: RoCE v2, IPv4 before IPv6, not link-local.
func RoutableGID(port *host.Port) (rdma.GID, bool) {
	for _, ipv4 := range []bool{true, false} {
		for _, gid := range port.GIDs {
			if addr := gid.Addr.Unmap(); gid.Type == rdma.GIDRoCEv2 && addr.Is4() == ipv4 && !addr.IsLinkLocalUnicast() {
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
	check := answer(Warn, "the port has only link-local or RoCE v1 GIDs, which no router passes")
	if len(port.GIDs) == 0 {
		check = answer(Fail, "the port has no GID that this process can see")
	}
	return check.fixedBy("sudo ip addr add ADDRESS/PREFIX dev %s", end.interfaceWord())
}

// LosslessDSCP picks a DSCP that lands on a priority with PFC, the customary 26 if it does.
func LosslessDSCP(dcb *host.DCB) (int, bool) {
	const customary = 26
	if dcb == nil || dcb.Trust != host.TrustDSCP {
		return 0, false
	}
	for _, dscp := range slices.Concat([]int{0, customary}, slices.Sorted(maps.Keys(dcb.PriorityOfDSCP))) {
		if slices.Contains(dcb.PFC, dcb.PriorityOfDSCP[dscp]) {
			return dscp, true
		}
	}
	return 0, false
}

// markings lists the DSCPs that traffic is meant to carry, and is empty where nothing says.
func markings(qos host.QoS, traffic spec.Spec) []int {
	switch {
	case qos.ForcedTrafficClass != nil:
		return []int{*qos.ForcedTrafficClass >> 2}
	case spec.TrafficClass.In(traffic):
		return []int{spec.TrafficClass.Of(traffic) >> 2}
	}
	return spec.DSCP.Of(traffic)
}

func checkPFC(end End, traffic spec.Spec) Check {
	port := end.port()
	if port.Protocol != rdma.RoCE || end.device().Kind != rdma.Hardware {
		return notApplicable
	}
	dcb, netdev := port.QoS.DCB, shellescape.Quote(append(port.Netdev().Physical(), "NETDEV")[0])
	asked := markings(port.QoS, traffic)
	switch {
	case dcb == nil:
		return answer(Unknown, "the driver does not show PFC, as on a VF")
	case len(dcb.PFC) == 0 && port.QoS.GlobalPause != nil && *port.QoS.GlobalPause:
		return answer(Pass, "PFC is off, and global pause covers every priority")
	case len(dcb.PFC) == 0:
		return answer(Warn, "PFC is off, so congestion drops packets unless ECN alone prevents it").
			fixedBy("to match switches that use priority 3: sudo dcb pfc set dev %s prio-pfc 3:on; sudo dcb app add dev %[1]s dscp-prio 26:3", netdev)
	case dcb.Trust == host.TrustPCP:
		return checkVLANPriority(port, traffic, netdev)
	}
	remap := func(dscp int) string {
		return fmt.Sprintf("sudo dcb app replace dev %s dscp-prio %d:%d", netdev, dscp, dcb.PFC[0])
	}
	lossless, exists := LosslessDSCP(dcb)
	if !exists {
		return answer(Fail, "PFC is %s, and no DSCP maps there", host.PriorityText(dcb.PFC)).fixedBy("%s", remap(append(slices.Clone(asked), 26)[0]))
	}
	for _, dscp := range asked {
		if priority := dcb.PriorityOfDSCP[dscp]; !slices.Contains(dcb.PFC, priority) {
			return answer(Fail, "DSCP %d maps to priority %d, and PFC is %s", dscp, priority, host.PriorityText(dcb.PFC)).
				fixedBy("use --dscp %d, or %s", lossless, remap(dscp))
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
	pfc, priority := port.QoS.DCB.PFC, spec.ServiceLevel.Of(traffic)%host.Priorities
	switch tagged := slices.ContainsFunc(port.Netdevs, func(n host.Netdev) bool { return n.VLAN }); {
	case !tagged && !slices.Contains(pfc, 0):
		return answer(Warn, "PFC is %s, but the port trusts VLAN priorities and has no VLAN, so DSCP picks nothing", host.PriorityText(pfc)).
			fixedBy("sudo dcb app add dev %s dscp-prio 26:%d", netdev, pfc[0])
	case spec.ServiceLevel.In(traffic) && !slices.Contains(pfc, priority):
		return answer(Fail, "--sl picks priority %d, and PFC is %s", priority, host.PriorityText(pfc)).fixedBy("use --sl %d", pfc[0])
	}
	return answer(Pass, "PFC is %s, which --sl picks", host.PriorityText(pfc))
}
