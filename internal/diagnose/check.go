package diagnose

import (
	"fmt"
	"slices"

	"stride/internal/host"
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
	Host     string `json:"host,omitempty"`
	Device   string `json:"device,omitempty"`
	Port     int    `json:"port,omitempty"`
	Evidence string `json:"evidence"`
	Fix      string `json:"fix,omitempty"`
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

type checklist []Check

func (l *checklist) add(id string, subject End, check Check) {
	if check != notApplicable {
		check.ID, check.Device, check.Port = id, subject.Device, subject.Port
		if subject.Facts != nil {
			check.Host = subject.Facts.Name
		}
		*l = append(*l, check)
	}
}

// CheckHost checks every device in a host.System.Survey. traffic may give the DSCP, traffic class
// or service level that the host is meant to use.
func CheckHost(survey *host.Facts, traffic spec.Spec) []Check {
	facts := *survey
	if facts.Setup == nil {
		facts.Setup = new(host.Setup)
	}
	var list checklist
	whole := End{Facts: &facts}
	for _, check := range checkDrivers(&facts) {
		list.add("driver", whole, check)
	}
	if slices.ContainsFunc(facts.Devices, func(d host.Device) bool { return d.Kind != rdma.Builtin }) {
		list.add("memlock", whole, checkMemlock(facts.Setup))
	}
	list.add("cpu-governor", whole, checkGovernor(facts.Setup))
	for i := range facts.Devices {
		device := &facts.Devices[i]
		if device.Kind == rdma.Builtin {
			continue
		}
		subject := End{Facts: &facts, Device: device.Name}
		list.add("device-node", subject, checkNode(facts.Setup, device))
		list.add("provider", subject, checkProvider(facts.Setup, device))
		if device.Kind == rdma.Hardware {
			list.add("pcie", subject, checkPCIe(device))
			list.add("numa", subject, checkNUMA(&facts, device))
			list.add("iommu", subject, checkIOMMU(device))
			list.add("acs", subject, checkACS(&facts, device))
			list.add("iwpmd", subject, checkPortMapper(facts.Setup, device))
		}
		for _, port := range device.Ports {
			subject.Port = port.Number
			list.add("port", subject, checkPort(subject))
			if port.State == rdma.PortActive {
				list.add("link-speed", subject, checkLinkSpeed(subject))
				list.add("gid", subject, checkGIDs(subject))
				list.add("pfc", subject, checkPFC(subject, traffic))
			}
		}
	}
	list.checkGPUs(&facts)
	return list
}
