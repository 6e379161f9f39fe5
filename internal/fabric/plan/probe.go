package plan

import (
	"fmt"
	"slices"

	"stride/internal/fabric/pattern"
	"stride/internal/spec"
)

// A latency probe is a job that times round trips between two ranks while the other jobs of its test, the
// loads, run.

// ProbeOnly lists the options that mean nothing to a load. Given beside one, they are for its probes.
var ProbeOnly = []*spec.Option{spec.MaxP99.Option, spec.Percentiles.Option}

// Path lists the options that a probe takes from the first load, unless it has its own.
var Path = []*spec.Option{
	spec.RDMACM.Option, spec.IPv6.Option, spec.PKey.Option, spec.MTU.Option, spec.ServiceLevel.Option,
	spec.TrafficClass.Option, spec.DSCP.Option, spec.QPTimeout.Option, spec.Retries.Option, spec.CRC.Option,
	spec.Events.Option, spec.Timeout.Option,
}

// sharedWithProbes lists the options of a file, a test or the flags that reach a probe too.
var sharedWithProbes = slices.Concat(ProbeOnly, Path, Ports, []*spec.Option{spec.Repeat.Option})

// probeOptions lists all that a probe takes.
var probeOptions = slices.Concat(sharedWithProbes, []*spec.Option{
	spec.Pattern.Option, spec.PatternSize.Option, spec.OnRanks.Option, spec.Count.Option, spec.Duration.Option,
	spec.Pace.Option, spec.FlowLabel.Option, spec.UDPPort.Option, spec.Inline.Option, spec.PostAPI.Option,
	spec.NoTune.Option,
})

// HasProbe reports whether any test has a latency probe.
func (p *Plan) HasProbe() bool {
	return p != nil && slices.ContainsFunc(p.Tests, func(t Test) bool { return t.loads() < len(t.Jobs) })
}

func (t *Test) loads() (count int) {
	for _, job := range t.Jobs {
		if !job.Spec.IsProbe() {
			count++
		}
	}
	return count
}

// LatencyTest is a probe as a test between two ends.
func LatencyTest(probe spec.Spec) spec.Spec {
	test := probe.AsLatencyTest()
	if spec.PatternSize.In(probe) {
		test = spec.Size.Set(test, spec.PatternSize.Of(probe))
	}
	return test.Without(spec.FabricOptions()...)
}

// handToProbes moves the options in ProbeOnly from a test's loads to its probes. Those that the whole file
// or the flags give may be meant for other tests.
func (p *Plan) handToProbes(test *Test, shared Job, over spec.Spec) error {
	hasProbe := test.loads() < len(test.Jobs)
	var handed spec.Spec
	for i := range test.Jobs {
		job := &test.Jobs[i]
		given := job.Spec.Keeping(ProbeOnly...)
		for _, option := range given.Options() {
			unused := job.locate(option.Errorf(`applies only to a latency probe; ` +
				`add --beside latency to stride fabric run, or "latency" to a test's jobs`))
			node := job.nodes[option.Name]
			inherited := option.In(over) || node != nil && node == shared.nodes[option.Name]
			switch {
			case hasProbe:
				p.reached[option] = true
				delete(p.Unused, option)
			case !inherited:
				return unused
			case !p.reached[option]:
				p.Unused[option] = unused
			}
		}
		if !job.Spec.IsProbe() {
			handed = given.Merge(handed)
			job.Spec = job.Spec.Without(ProbeOnly...)
		}
	}
	for i := range test.Jobs {
		if job := &test.Jobs[i]; job.Spec.IsProbe() {
			job.Spec = handed.Merge(job.Spec)
		}
	}
	return nil
}

func (j *Job) checkProbe() error {
	const largest = 1 << 20
	s := j.Spec
	switch stray := s.Without(probeOptions...).Options(); {
	case stray != nil:
		return stray[0].Errorf("does not apply to a latency probe")
	case spec.OnRanks.In(s) && len(spec.OnRanks.Of(s)) != 2:
		return spec.OnRanks.Errorf("a latency probe runs between two ranks, such as 0,5; add a probe for each pair")
	case len(j.Hosts) > 2:
		return fmt.Errorf("a latency probe runs between two hosts, and %s names %d", j.title(), len(j.Hosts))
	case spec.PatternSize.In(s) && slices.Max(spec.PatternSize.Of(s)) > largest:
		return spec.PatternSize.Errorf("a latency probe's message is at most %s", spec.FormatBytes(largest))
	}
	return LatencyTest(s).Validate()
}

// layProbe gives a workload without ranks, unless the job picks them. The run then chooses by the load.
func (j *Job) layProbe(l *layout) (Workload, error) {
	size := LatencyTest(j.Spec).Sizes()[0]
	name := spec.Pattern.Of(j.Spec)
	w := Workload{
		Name: j.title(), Pattern: name, Spec: j.Spec, Swept: j.Swept, Hosts: j.Hosts,
		Points: []Point{{Shape: pattern.Shape{Name: name, Ranks: 2}, Size: size, MessageBytes: size}},
	}
	if j.Hosts == nil && !spec.OnRanks.In(j.Spec) {
		return w, nil
	}
	members, err := j.members(l)
	if err != nil {
		return w, err
	}
	if len(members) < 2 {
		return w, fmt.Errorf("a latency probe needs two ranks, and %s has one; name two hosts", j.title())
	}
	w.Ranks = othersFirst(members, l.ranks, 1)[:2]
	return w, nil
}

// withProbes adds a test's probes to each of its cases. A probe is measured beside one point, so a load
// with several sizes becomes a case for each.
func (l *layout) withProbes(cases []Case, jobs []Job, oneOfMany bool) ([]Case, error) {
	if len(jobs) == 0 {
		return cases, nil
	}
	var split []Case
	for _, loads := range cases {
		if len(loads[0].Points) == 1 {
			split = append(split, loads)
			continue
		}
		for i, point := range loads[0].Points {
			w := loads[0]
			w.Points = w.Points[i : i+1]
			w.Name += " at " + spec.FormatBytes(point.Size)
			if spec.PatternSize.In(w.Spec) {
				w.Spec = spec.PatternSize.Set(w.Spec, []uint64{point.Size})
			}
			split = append(split, Case{w})
		}
	}
	for _, job := range jobs {
		probe, err := job.layProbe(l)
		if err != nil {
			return nil, job.locate(err)
		}
		for i, loads := range split {
			own := probe
			if len(split) > 1 || oneOfMany && job.Name == "" {
				own.Name += " for " + loads[0].Name
				own.Swept = loads[0].Swept
			}
			split[i] = append(loads, own)
		}
	}
	return split, nil
}

// addBeside adds jobs to the tests of a Keysight plan, which is otherwise complete.
func (p *Plan) addBeside(over spec.Spec, beside []Job) error {
	if slices.ContainsFunc(beside, func(job Job) bool { return !job.Spec.IsProbe() }) {
		return &spec.Error{Option: "beside", Reason: "only a latency probe can run beside a Keysight plan"}
	}
	for i := range p.Tests {
		test := &p.Tests[i]
		test.Jobs = slices.Concat(test.Jobs, beside)
		if err := p.handToProbes(test, Job{}, over); err != nil {
			return err
		}
		for _, probe := range test.Jobs[test.loads():] {
			if sweeps := probe.Spec.Sweeps(); len(sweeps) > 0 {
				return sweeps[0].Errorf("a Keysight plan sweeps only its own sizes; give one value")
			}
			if err := probe.check(); err != nil {
				return err
			}
		}
	}
	return nil
}
