package diagnose

import (
	"stride/internal/result"
)

// ExplainGPUError finds out whether a device's error, such as a protection error, comes from GPU memory,
// and at which end. c.Spec is a stream like the test that failed, and c has no Point.
func ExplainGPUError(c Case, lab Lab) result.Finding {
	n := &notebook{lab: lab}
	finding := *c.isolateGPU(n)
	finding.Experiments = n.experiments
	for i := range finding.Experiments {
		finding.Experiments[i].CeilingGbps = 0 // these only pass or fail
	}
	return finding
}

func (c Case) isolateGPU(n *notebook) *result.Finding {
	const id = "gpu-unreachable"
	// A refusal, or the end of the time, says nothing of the memory.
	fails := func(seen Seen) bool { return seen.Err != nil && !isRefusal(seen.Err) && !n.stopped }
	unproved := func(message string) *result.Finding {
		return &result.Finding{ID: "gpu-not-isolated", Severity: result.Info, Message: message}
	}
	const passing = "the error did not come again over new QPs, so nothing shows that GPU memory is its cause"
	control := Trial{Change: changeNewQPs, Description: "new QPs", Spec: c.Spec, Whole: true}
	if n.run(control).Err == nil {
		return unproved(passing)
	}
	var last Seen
	for _, trial := range c.inHostMemory(c.Spec) {
		trial.Whole = true
		last = n.run(trial)
		if last.Err != nil {
			continue
		}
		again := n.run(control)
		if again.Err == nil {
			return unproved(passing)
		}
		if !fails(again) {
			break
		}
		finding := found(id, "", "the test fails each time in GPU memory and passes with %s, "+
			"so the NIC cannot reach the GPU", trial.Description)
		finding.Severity = result.Error
		blamed := c.aboutGPUs(trial.HostMemory, *finding)
		if len(c.Rails) > 1 {
			blamed.Device = "" // any of them
		}
		return &blamed
	}
	if fails(last) {
		return unproved("the test fails in host memory too, so GPU memory is not the cause")
	}
	return unproved("the experiments were cut short before they showed whether GPU memory is the cause")
}
