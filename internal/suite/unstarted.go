package suite

// Tests that could not start are recorded as failed. Otherwise a run would show only the suite's
// other tests, and its rerun could pass without them.

import (
	"slices"

	"stride/internal/fabric/hostlist"
	fabricplan "stride/internal/fabric/plan"
	"stride/internal/result"
)

// wasLeftOut reports whether err kept all tests of one kind out of a run that has others.
func wasLeftOut(run *result.Run, wanted kind, err error) bool {
	isOfKind := func(test result.Test) bool { return kindOfSpec(test.Spec) == wanted }
	return err != nil && len(run.Tests) > 0 && !slices.ContainsFunc(run.Tests, isOfKind)
}

// failAll records the tests as failed, and returns the cause.
func failAll(rec *result.Recorder, tests []result.Test, cause error) error {
	for _, test := range tests {
		rec.EndTest(test, result.Failed, cause)
	}
	return cause
}

// unstarted gives the records of tests between two hosts, as they were asked for.
func (p Plan) unstarted() []result.Test {
	var tests []result.Test
	for _, test := range p {
		tests = append(tests, test.unstarted())
	}
	return tests
}

// unstartedFabric gives the records from which fabricTests makes the same tests again.
func unstartedFabric(plan *fabricplan.Plan) []result.Test {
	var tests []result.Test
	for _, test := range plan.Tests {
		var alone []result.Test
		for _, job := range test.JobsWithPorts() {
			record := result.Test{Name: job.Name, Spec: job.Spec, Swept: job.Swept}
			if job.List != nil {
				record.FlowList = job.List.Record()
			}
			if job.Hosts != nil {
				hosts := hostlist.InOrder(job.Hosts)
				record.Settings = []result.Setting{{Name: fabricplan.HostsKey, Value: hosts, Source: result.FromFlag}}
			}
			alone = append(alone, record)
		}
		tests = append(tests, alone...)
		if len(alone) == 1 {
			continue
		}
		for _, record := range alone {
			record.Name += fabricplan.TogetherSuffix
			tests = append(tests, record)
		}
	}
	return tests
}
