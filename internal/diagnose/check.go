package diagnose

import (
	"fmt"
	"slices"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// Outcome is how a check ended.
type Outcome string

// The outcomes.
const (
	Pass    Outcome = "pass"
	Warn    Outcome = "warn"
	Fail    Outcome = "fail"
	Unknown Outcome = "unknown"
)

// Check is one question about a host or a path, and its answer.
type Check struct {
	ID      string  `json:"id"`
	Outcome Outcome `json:"status"`
	// Host is empty where the check concerns both ends.
	Host string `json:"host,omitempty"`
	// Pair names the two launched hosts between which the check was made, or is empty.
	Pair     string `json:"pair,omitempty"`
	Device   string `json:"device,omitempty"`
	Port     int    `json:"port,omitempty"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix,omitempty"`
}

// Subject is the device or port that the check concerns, or empty.
func (c Check) Subject() string {
	if c.Port != 0 {
		return host.PortSource(c.Device, c.Port)
	}
	return c.Device
}

// Tripped reports whether the check warned or failed.
func (c Check) Tripped() bool { return c.Outcome == Warn || c.Outcome == Fail }

// Finding is the check as a result records it.
func (c Check) Finding() result.Finding {
	severity := result.Info
	switch c.Outcome {
	case Warn:
		severity = result.Warning
	case Fail:
		severity = result.Error
	case Pass, Unknown:
	}
	return result.Finding{ID: c.ID, Severity: severity, Host: c.Host, Device: c.Device, Message: c.Evidence, Fix: c.Fix}
}

func answer(outcome Outcome, format string, args ...any) Check {
	return Check{Outcome: outcome, Evidence: fmt.Sprintf(format, args...)}
}

func (c Check) fixedBy(format string, args ...any) Check {
	c.Fix = fmt.Sprintf(format, args...)
	return c
}

// notApplicable is the answer of a check that does not concern its subject. It is left out.
var notApplicable Check

// checklist gathers checks, and gives each its ID and subject.
type checklist []Check

func (l *checklist) add(id string, subject End, check Check) {
	if check != notApplicable {
		check.ID = id
		check.Device = subject.Device
		check.Port = subject.Port
		if subject.Facts != nil {
			check.Host = subject.Facts.Name
		}
		*l = append(*l, check)
	}
}

// CheckHost checks every device in a host.System.Survey. traffic may give the DSCP, traffic class
// or service level that the host is meant to use.
func CheckHost(survey *host.Facts, traffic spec.Spec) []Check {
	return CheckHostAgainst(survey, traffic, nil)
}

// CheckHostAgainst is CheckHost that also fails each difference from a baseline, and takes the
// baseline's word for what is meant. The baseline may be nil.
func CheckHostAgainst(survey *host.Facts, traffic spec.Spec, baseline *inventory.Baseline) []Check {
	h := newHostChecker(survey, traffic, baseline)
	whole := End{Facts: h.facts}
	if h.comparison != nil {
		h.checklist = checkComparison(h.facts, h.comparison)
	}
	for _, check := range h.checkDrivers() {
		h.add("driver", whole, check)
	}
	if hasRDMADevice(h.facts) {
		h.add("fabric", whole, h.checkFabric())
		h.add("memlock", whole, checkMemlock(h.facts.Setup))
	}
	h.add("cpu-governor", whole, checkGovernor(h.facts.Setup))
	for i := range h.facts.Devices {
		if device := &h.facts.Devices[i]; device.Kind != rdma.Builtin {
			h.checkDevice(device)
		}
	}
	h.checkGPUs()
	return h.checklist
}

// hostChecker gathers the checks of one host.
type hostChecker struct {
	checklist
	traffic spec.Spec
	// facts and roles are those of the devices to check. whole and wholeRoles also have those that -d left out.
	facts, whole      *host.Facts
	roles, wholeRoles inventory.Inventory
	// rails are the devices of the whole host that have a fabric port.
	rails []*host.Device
	// comparison is nil without a baseline.
	comparison *inventory.Comparison
}

func newHostChecker(survey *host.Facts, traffic spec.Spec, baseline *inventory.Baseline) *hostChecker {
	facts := *survey
	if facts.Setup == nil {
		facts.Setup = new(host.Setup)
	}
	h := &hostChecker{traffic: traffic, facts: &facts, whole: facts.Whole()}
	h.wholeRoles = inventory.Of(h.whole)
	if baseline != nil {
		h.comparison = baseline.Compare(h.facts)
		h.wholeRoles = h.comparison.Inventory
	}
	h.roles = h.wholeRoles
	if facts.Setup.Narrowed {
		h.roles = inventory.Named(h.facts)
	}
	h.rails = devicesWith(h.whole, h.wholeRoles, inventory.Fabric)
	return h
}

// devicesWith lists the devices that have a port with one of the roles.
func devicesWith(facts *host.Facts, roles inventory.Inventory, wanted ...inventory.Role) []*host.Device {
	var devices []*host.Device
	for _, port := range roles.With(wanted...) {
		if device := facts.Device(port.Device); device != nil && !slices.Contains(devices, device) {
			devices = append(devices, device)
		}
	}
	return devices
}

func (h *hostChecker) hasRole(device *host.Device, roles ...inventory.Role) bool {
	return slices.ContainsFunc(device.Ports, func(port host.Port) bool {
		return slices.Contains(roles, h.roles.Find(device.Name, port.Number).Role)
	})
}

func (h *hostChecker) checkDevice(device *host.Device) {
	subject := End{Facts: h.facts, Device: device.Name}
	setup := h.facts.Setup
	inUse := len(device.Ports) == 0 || h.hasRole(device, inventory.Fabric, inventory.Missing)
	givenNone := h.hasRole(device, inventory.NotOurs) && len(h.rails) == 0
	if inUse || givenNone {
		h.add("device-node", subject, checkNode(setup, device))
	}
	if inUse {
		h.add("provider", subject, checkProvider(setup, device))
	}
	if inUse && device.Kind == rdma.Hardware {
		h.add("firmware", subject, h.unlessExpected(subject, h.checkFirmware(device), inventory.FirmwareKey))
		h.add("pcie", subject, h.unlessExpected(subject, h.checkPCIe(device), linkKeys(device.PCI)...))
		h.add("numa", subject, checkNUMA(h.facts, device))
		h.add("iommu", subject, checkIOMMU(h.facts, device))
		h.add("acs", subject, checkACS(h.facts, device))
		h.add("iwpmd", subject, checkPortMapper(setup, device))
	}
	for _, port := range device.Ports {
		subject.Port = port.Number
		role := h.roles.Find(device.Name, port.Number)
		h.add("port", subject, checkPort(subject, role))
		// A port that only its rate sets apart may be a fabric port that has trained low.
		if role.Role == inventory.Fabric || role.ByRate {
			h.add("link-speed", subject, h.unlessExpected(subject, h.checkLinkSpeed(subject), inventory.RateKey))
		}
		// A bond that loses a member may become so slow that it passes for a side network.
		if role.Role == inventory.Fabric || role.Role == inventory.Management {
			h.add("bond", subject, checkBond(&port))
		}
		if role.Role != inventory.Fabric {
			continue
		}
		h.add("link-errors", subject, checkLinkErrors(subject))
		h.add("mtu", subject, h.unlessExpected(subject, checkPortMTU(subject), inventory.MTUKey))
		h.add("gid", subject, checkGIDs(subject))
		h.add("pfc", subject, checkPFC(subject, h.traffic))
	}
}
