package diagnose

import (
	"fmt"

	"stride/internal/result"
)

// pcieBound says where PCIe keeps the ceiling well below what the NIC could do.
func (o Observation) pcieBound(ceiling Ceiling) []result.Finding {
	if !ceiling.PCIe || ceiling.Gbps >= fullShare*ceiling.AdapterGbps {
		return nil
	}
	gap := fmt.Sprintf("%s the NIC could carry %.4g Gb/s, but PCIe only %.4g Gb/s (%s)",
		o.at(), ceiling.AdapterGbps, ceiling.Gbps, ceiling.Bound)
	if ceiling.SocketDirect != "" {
		return []result.Finding{{
			ID: "socket-direct", Severity: result.Info,
			Message: gap + ", as designed: a Socket Direct port has a PCIe link for each of its devices",
			Fix:     "to fill the port, use all its devices at once with -d " + ceiling.SocketDirect,
		}}
	}
	if ceiling.Bypassed {
		return []result.Finding{{
			ID: "pcie-bound", Severity: result.Info,
			Message: gap + ", as designed: this NIC fills its port only through Data Direct",
			Fix:     "put the buffers on the GPU that Data Direct reaches; stride probe shows which GPU that is",
		}}
	}
	return []result.Finding{{
		ID: "pcie-bound", Severity: result.Warning, Message: gap,
		Fix: "run stride doctor to see whether the PCIe link is slower than it should be; " +
			"if it is not, move the NIC to a faster or wider slot",
	}}
}

// bonded says where too few QPs keep the ceiling below that of a hardware LAG.
func (o Observation) bonded() []result.Finding {
	var findings []result.Finding
	for _, rail := range o.Rails {
		for _, end := range rail.ends() {
			members := len(end.port().Senders())
			if rail.QPs == 0 || rail.QPs >= members {
				continue
			}
			findings = append(findings, result.Finding{
				ID: "bond-underused", Severity: result.Info, Host: end.Facts.Name, Device: end.Device,
				Message: fmt.Sprintf("%s bonds %d ports, and each QP probably uses only one",
					end.netdev().Name, members),
				Fix: fmt.Sprintf("use --qps %d or more", 2*members),
			})
		}
	}
	return findings
}

// unequalEnds says where one end's rate or MTU has lowered the ceiling, which a share of that ceiling hides.
func (o Observation) unequalEnds() []result.Finding {
	var findings []result.Finding
	for _, rail := range o.Rails {
		add := func(id string, check Check) {
			if check.Tripped() {
				findings = append(findings, result.Finding{
					ID: id, Severity: result.Info, Device: rail.Client.Device,
					Message: check.Evidence + "; the lower of the two limits the test", Fix: check.Fix,
				})
			}
		}
		add("speed-match", rail.checkSpeed())
		if rail.Client.port().MTU != rail.Server.port().MTU {
			add("mtu-match", rail.checkMTU())
		}
	}
	return findings
}
