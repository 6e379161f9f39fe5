package diagnose

import (
	"slices"

	"stride/internal/host"
	"stride/internal/inventory"
)

// BaselineID is the ID of the checks that hold a host against a baseline.
const BaselineID = "baseline"

// CheckBaseline gives a check for each way in which a host.System.Survey differs from a baseline, or one that passes.
func CheckBaseline(survey *host.Facts, baseline *inventory.Baseline) []Check {
	return checkComparison(survey, baseline.Compare(survey))
}

func checkComparison(survey *host.Facts, comparison *inventory.Comparison) []Check {
	var list checklist
	for _, difference := range comparison.Differences {
		check := answer(Fail, "%s", difference.Text).
			fixedBy("repair the host, or edit the baseline if the change is intended")
		if difference.Minor {
			check.Outcome = Warn
		}
		list.add(BaselineID, End{Facts: survey, Device: difference.Device, Port: difference.Port}, check)
	}
	if len(list) == 0 {
		check := answer(Pass, "the host matches the baseline (ports: %d, GPUs: %d)",
			comparison.Ports, comparison.GPUs)
		list.add(BaselineID, End{Facts: survey}, check)
	}
	return list
}

// unlessExpected passes a check that tripped over values that the baseline has too, since a good host had them.
func (h *hostChecker) unlessExpected(subject End, check Check, keys ...string) Check {
	if h.comparison == nil || !check.Tripped() {
		return check
	}
	differs := func(key string) bool { return !h.comparison.Agrees(subject.Device, max(subject.Port, 1), key) }
	if slices.ContainsFunc(keys, differs) {
		return check
	}
	return expected(check)
}

// unlessGPUExpected is unlessExpected for a GPU's links.
func (h *hostChecker) unlessGPUExpected(gpu host.GPU, check Check) Check {
	if h.comparison == nil || !check.Tripped() {
		return check
	}
	differs := func(key string) bool { return !h.comparison.GPUAgrees(gpu.PCI.Address, key) }
	if slices.ContainsFunc(linkKeys(gpu.PCI), differs) {
		return check
	}
	return expected(check)
}

func expected(check Check) Check {
	return answer(Pass, "%s; the baseline expects that", check.Evidence)
}

// linkKeys are the attributes in which a baseline holds a function's way to the CPU.
func linkKeys(pci *host.PCI) []string {
	if len(busLinks(pci.Hops())) > 1 {
		return []string{inventory.PCIeKey, inventory.UplinkKey}
	}
	return []string{inventory.PCIeKey}
}
