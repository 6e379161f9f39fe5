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
		check := answer(Fail, "%s", difference.Text).fixedBy("repair the host, or if this is meant, edit the baseline")
		if difference.Minor {
			check.Outcome = Warn
		}
		list.add(BaselineID, End{Facts: survey, Device: difference.Device, Port: difference.Port}, check)
	}
	if len(list) == 0 {
		check := answer(Pass, "the host is as the baseline has it (ports: %d, GPUs: %d)",
			comparison.Ports, comparison.GPUs)
		list.add(BaselineID, End{Facts: survey}, check)
	}
	return list
}

// unlessMeant passes a check that tripped over values that the baseline has too, since a good host had them.
func (h *hostChecker) unlessMeant(subject End, check Check, keys ...string) Check {
	if h.comparison == nil || !check.Tripped() {
		return check
	}
	differs := func(key string) bool { return !h.comparison.Agrees(subject.Device, max(subject.Port, 1), key) }
	if slices.ContainsFunc(keys, differs) {
		return check
	}
	return meant(check)
}

// unlessGPUMeant is unlessMeant for a GPU's links.
func (h *hostChecker) unlessGPUMeant(gpu host.GPU, check Check) Check {
	if h.comparison == nil || !check.Tripped() {
		return check
	}
	differs := func(key string) bool { return !h.comparison.GPUAgrees(gpu.PCI.Address, key) }
	if slices.ContainsFunc(linkKeys(gpu.PCI), differs) {
		return check
	}
	return meant(check)
}

func meant(check Check) Check { return answer(Pass, "%s; the baseline has it so", check.Evidence) }

// linkKeys are the attributes in which a baseline holds a function's way to the CPU.
func linkKeys(pci *host.PCI) []string {
	if len(busLinks(pci.Hops())) > 1 {
		return []string{inventory.PCIeKey, inventory.UplinkKey}
	}
	return []string{inventory.PCIeKey}
}
