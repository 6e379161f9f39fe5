package diagnose

import (
	"fmt"

	"stride/internal/result"
)

// A gap is a fabric port that a run between two hosts could not use. These checks word each kind.

// HostPort is a port at one end of a test.
type HostPort struct {
	// Role is client or server.
	Role, Host, Device string
	// Port is 0 for a NIC that has no RDMA device.
	Port int
}

func (p HostPort) String() string {
	if p.Port == 0 {
		return fmt.Sprintf("%s on %s %s", p.Device, p.Role, p.Host)
	}
	return fmt.Sprintf("%s:%d on %s %s", p.Device, p.Port, p.Role, p.Host)
}

func (p HostPort) asSubjectOf(check Check) Check {
	check.Host = p.Host
	check.Device = p.Device
	check.Port = p.Port
	return check
}

func gap(id string, outcome Outcome, format string, args ...any) Check {
	check := answer(outcome, format, args...)
	check.ID = id
	return check
}

// MissingPortID is the ID of MissingPort's check.
const MissingPortID = "missing-port"

// MissingPort is a port that the host's inventory knows to be out of order.
func MissingPort(port HostPort, reason string) Check {
	check := gap(MissingPortID, Fail, "%s should be a fabric port, but does not work (%s)", port, reason)
	check = check.fixedBy("run stride doctor on %s; if it is not meant to work, name the ports with -d", port.Host)
	return port.asSubjectOf(check)
}

// UnusablePort is an active fabric port that a test cannot address.
func UnusablePort(port HostPort, problem string) Check {
	return port.asSubjectOf(gap("unusable-port", Fail, "%s is a fabric port, but cannot be used: %s", port, problem))
}

// leaveOut says how to keep a side port that nothing marks out of a run.
const leaveOut = "list the fabric's ports with -d, " +
	"or give this one the role management in a baseline for stride doctor --baseline"

// DeadPort is a port that carried nothing, while the other end of its rail did.
func DeadPort(port HostPort, evidence string) Check {
	check := gap("dead-port", Fail, "%s is active, but carries nothing: %s", port, evidence)
	check = check.fixedBy("check its cable, its switch port and dmesg; if it is not a fabric port, " + leaveOut)
	return port.asSubjectOf(check)
}

// DeadRail is a pair of ports that carried nothing, where no evidence singles out one of them.
func DeadRail(client, server HostPort, problem string) Check {
	check := gap("dead-rail", Fail, "nothing passes between %s and %s (%s); "+
		"stride cannot tell which host is at fault: "+
		"the ports may lead to another network, or the fault is in one of them or in their switch",
		client, server, problem)
	check.Device = client.Device
	check.Port = client.Port
	return check.fixedBy("if they are fabric ports, stride fabric scan with a third host finds the fault; " +
		"if not, " + leaveOut)
}

// NothingPasses says that several pairs of ports were tried in vain.
func NothingPasses(pairs int) Check {
	check := gap("dead-rail", Fail,
		"none of the %d pairs of ports that were tried carried a message, so no one port is to blame", pairs)
	return check.fixedBy("check what they share, such as a firewall, a partition or the switches")
}

// NoCounterpart is a fabric port for which the other host has none. That host has probably lost a
// NIC if it matches most of the rails, and else is of another make.
func NoCounterpart(port HostPort, otherHost string, matched, unmatched int) Check {
	outcome := Warn
	if matched > unmatched {
		outcome = Fail
	}
	check := gap("no-counterpart", outcome,
		"%s was not tested, because %s has no fabric port for that rail; it has ports for %d of the %d rails",
		port, otherHost, matched, matched+unmatched)
	check.Device = port.Device
	check.Port = port.Port
	return check.fixedBy("if the hosts should be alike, look for the NIC on %s with lspci; "+
		"if not, name the ports with -d", otherHost)
}

// CrossedRail is a port that reaches another port than the one in its own place.
func CrossedRail(client, server HostPort) Check {
	check := gap("crossed-rail", Warn, "%s reaches %s, which is not the port on the same rail", client, server)
	check.Device = client.Device
	check.Port = client.Port
	return check.fixedBy("if the hosts should be cabled alike, check their cables")
}

// OffFabric is a port that carries a test although it is no fabric port.
func OffFabric(port HostPort, role, reason string) Check {
	check := gap("off-fabric", Warn, "the test runs over %s, which is not a fabric port (%s: %s)", port, role, reason)
	check = check.fixedBy("run stride doctor HOST to check the fabric ports; if you mean this port, name it with -d")
	return port.asSubjectOf(check)
}

// GapFinding is a gap as a result records it. A test of one rail only warns of the others.
func GapFinding(gap Check, everyRail bool) result.Finding {
	if !everyRail {
		gap.Outcome = Warn
	}
	return gap.Finding()
}

// GapCheck keeps a run from passing. It fails a run that was to measure the port, and leaves any
// other undecided.
func GapCheck(gap Check, test string, everyRail bool) result.Check {
	verdict := result.Inconclusive
	if everyRail && gap.Outcome == Fail {
		verdict = result.Fail
	}
	return result.Check{Test: test, Repeat: 1, Limit: "ports", Verdict: verdict, Message: gap.Evidence}
}
