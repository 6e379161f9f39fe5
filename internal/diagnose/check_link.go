package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
)

// laneGbpsOfModel is the InfiniBand lane rate that every card of a model reaches.
var laneGbpsOfModel = map[string]float64{
	"ConnectX-3": 10, "ConnectX-3 Pro": 10, "Connect-IB": 14, "ConnectX-4": 14, "ConnectX-5": 25, "ConnectX-5 Ex": 25,
	"ConnectX-6": 50, "ConnectX-7": 50, "ConnectX-8": 100, "BlueField-2": 25, "BlueField-3": 50,
}

// ethernetGbpsOfModel is the Ethernet rate that every card of a model reaches, for where ethtool does
// not tell. Models that are also sold with 25 Gb/s ports are left out.
var ethernetGbpsOfModel = map[string]float64{
	"ConnectX-4": 40, "ConnectX-6": 100, "ConnectX-8": 200, "BlueField-3": 100, "BCM57508": 100, "BCM57608": 100,
}

func (h *hostChecker) checkLinkSpeed(end End) Check {
	device := end.device()
	port := end.port()
	if device.Kind != rdma.Hardware {
		return notApplicable
	}
	if port.RateGbps == 0 {
		return answer(Unknown, "the link's rate cannot be read")
	}
	slower := func(outcome Outcome, format string, args ...any) Check {
		check := answer(outcome, "the link runs at %s, %s", port.Phrase(), fmt.Sprintf(format, args...))
		if port.Protocol == rdma.InfiniBand {
			return check.fixedBy("check the cable's rating and the switch port; sudo iblinkinfo shows both ends")
		}
		return check.fixedBy("check the cable's rating and the switch port; ethtool %s shows both ends' modes",
			end.interfaceWord())
	}
	if twin, gbps := h.fastestTwin(device, port); gbps > memberGbps(port) {
		check := slower(Fail, "but %s, on a NIC of the same model, runs at %g Gb/s", twin, gbps)
		return check.fixedBy("%s; if the port is on a slower network by design, "+
			"record that in a baseline for stride doctor --baseline", check.Fix)
	}
	fastest := port.Netdev().MaxSpeedGbps
	lane := laneGbpsOfModel[device.Model]
	infiniBand := port.Protocol == rdma.InfiniBand
	switch {
	case infiniBand && port.Lanes == 1:
		return slower(Warn, "on one lane")
	case infiniBand && port.Lanes > 0 && port.LaneGbps < lane:
		return slower(Warn, "and a %s can do %g Gb/s or more on each lane", device.Model, lane)
	case port.RateGbps < fastest:
		return slower(Warn, "and the NIC can do %g Gb/s", fastest)
	case !infiniBand && fastest == 0 && port.RateGbps < ethernetGbpsOfModel[device.Model]:
		return slower(Warn, "and a %s can do %g Gb/s or more", device.Model, ethernetGbpsOfModel[device.Model])
	case fastest == 0 && (!infiniBand || lane == 0):
		return answer(Unknown, "the link runs at %s; the NIC's top speed is not known", port.Phrase())
	}
	return answer(Pass, "the link runs at %s", port.Phrase())
}

// memberGbps is the rate of one of the port's wires.
func memberGbps(port *host.Port) float64 {
	if len(port.LAG) == 0 {
		return port.RateGbps
	}
	fastest := 0.0
	for _, member := range port.LAG {
		fastest = max(fastest, member.SpeedGbps)
	}
	return fastest
}

// fastestTwin finds the fastest fabric port that is like this one. Where like cards use the same
// port, only those count, since all their second ports may go to a slower network.
func (h *hostChecker) fastestTwin(device *host.Device, port *host.Port) (name string, gbps float64) {
	type candidate struct {
		name     string
		gbps     float64
		samePort bool
	}
	var twins []candidate
	for _, entry := range h.wholeRoles.With(inventory.Fabric) {
		other := h.whole.Device(entry.Device)
		itself := entry.Device == device.Name && entry.Number == port.Number
		if itself || !inventory.Alike(other, device) || other.Port(entry.Number).Protocol != port.Protocol {
			continue
		}
		samePort := inventory.Position(other, entry.Number) == inventory.Position(device, port.Number)
		twins = append(twins, candidate{entry.String(), memberGbps(other.Port(entry.Number)), samePort})
	}
	anySamePort := slices.ContainsFunc(twins, func(twin candidate) bool { return twin.samePort })
	for _, twin := range twins {
		if twin.gbps > gbps && (twin.samePort || !anySamePort) {
			name = twin.name
			gbps = twin.gbps
		}
	}
	return name, gbps
}

// checkPortMTU warns of packets so small that their headers cost several percent of the link.
func checkPortMTU(end End) Check {
	const (
		smallestGood = 2048
		largest      = 4096
		jumbo        = 4200 // an Ethernet MTU with room for the largest payload and RoCE's headers
	)
	port := end.port()
	hasMTU := port.Protocol == rdma.InfiniBand || port.Protocol == rdma.RoCE
	if end.device().Kind != rdma.Hardware || !hasMTU || port.MTU == 0 {
		return notApplicable
	}
	best := largest
	if port.MaxMTU > 0 {
		best = port.MaxMTU
	}
	if port.MTU >= min(best, smallestGood) {
		return answer(Pass, "the MTU is %d", port.MTU)
	}
	check := answer(Warn, "the MTU is %d, and the port can do %d", port.MTU, best)
	if port.Protocol == rdma.InfiniBand {
		return check.fixedBy("raise the MTU in the subnet manager and on the switch port")
	}
	return check.fixedBy("raise the MTU of the switches to %d or more, and then that of %s", jumbo, end.interfaceWord())
}

func checkBond(port *host.Port) Check {
	members := port.BondMembers()
	if len(members) == 0 {
		return notApplicable
	}
	names := func(matches func(host.Member) bool) string {
		var found []string
		for _, member := range members {
			if matches(member) {
				found = append(found, member.Name)
			}
		}
		return strings.Join(found, ", ")
	}
	fastest := 0.0
	for _, member := range members {
		fastest = max(fastest, member.SpeedGbps)
	}
	const cable = "check the cable and the switch port; /proc/net/bonding shows every member"
	if down := names(func(m host.Member) bool { return !m.Up }); down != "" {
		return answer(Fail, "the bond has no link on %s", down).fixedBy(cable)
	}
	if slow := names(func(m host.Member) bool { return m.SpeedGbps > 0 && m.SpeedGbps < fastest }); slow != "" {
		return answer(Fail, "the bond's link on %s is slower than the %g Gb/s of its other members", slow, fastest).
			fixedBy(cable)
	}
	if idle := names(func(m host.Member) bool { return m.LACP && m.Standby }); idle != "" {
		return answer(Warn, "the bond has a link on %s, but LACP does not use it", idle).
			fixedBy("put the switch's ports in one LACP group; /proc/net/bonding shows each member's aggregator")
	}
	if flapping := names(func(m host.Member) bool { return m.Failures >= manyLinkLosses }); flapping != "" {
		return answer(Warn, "the bond has lost its link on %s %d times or more", flapping, manyLinkLosses).
			fixedBy(cable)
	}
	return answer(Pass, "the bond has a link on %s", names(func(host.Member) bool { return true }))
}

// The counts from which errors are high. A few come with every switch restart or replugged cable.
const (
	manyLinkLosses = 10
	manyBadPackets = 100
)

// errorCounters gives where each counter is high, and where it stops: InfiniBand's do not wrap.
var errorCounters = []struct {
	name       string
	high, full uint64
}{
	{host.LinkDowned, manyLinkLosses, 1<<8 - 1},
	{host.LinkRecoveries, manyLinkLosses, 1<<8 - 1},
	{host.IntegrityErrors, manyLinkLosses, 1<<4 - 1},
	{host.BufferOverruns, manyLinkLosses, 1<<4 - 1},
	{host.SymbolErrors, manyBadPackets, 1<<16 - 1},
	{host.ReceiveErrors, manyBadPackets, 1<<16 - 1},
	{host.CRCErrors, manyBadPackets, 0},
}

func checkLinkErrors(end End) Check {
	port := end.port()
	if port.History == nil {
		return notApplicable
	}
	var high []string
	for _, counter := range errorCounters {
		switch count := port.History.Errors[counter.name]; {
		case count < counter.high:
		case count == counter.full:
			high = append(high, fmt.Sprintf("%s is saturated at %d, and counts no more", counter.name, count))
		default:
			high = append(high, fmt.Sprintf("%s is %d", counter.name, count))
		}
	}
	if high == nil {
		return answer(Pass, "the link has counted few errors or none")
	}
	check := answer(Warn, "the link has counted many errors: %s", strings.Join(high, "; "))
	if port.Protocol == rdma.InfiniBand {
		return check.fixedBy("clean or replace the cable; sudo perfquery -R -C %s -P %d then clears the counters",
			shellescape.Quote(end.Device), end.Port)
	}
	return check.fixedBy("clean or replace the cable; ethtool -S %s shows whether the errors still rise",
		end.interfaceWord())
}
