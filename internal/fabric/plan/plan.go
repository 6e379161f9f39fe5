// Package plan says what a fabric run is to send. Flags, stride's own plan files and Keysight's
// RoCEv2 plans all become a Plan, which is then laid out over the ranks. Package suite opens the files, and
// docs/plans.md describes them.
package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/pattern"
	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// Transport lists the options that say how any fabric traffic travels.
var Transport = []*spec.Option{
	spec.Duration.Option,
	spec.QPs.Option,
	spec.TxDepth.Option,
	spec.Events.Option,
	spec.Timeout.Option,
	spec.RDMACM.Option,
	spec.IPv6.Option,
	spec.PKey.Option,
	spec.MTU.Option,
	spec.ServiceLevel.Option,
	spec.TrafficClass.Option,
	spec.DSCP.Option,
	spec.FlowLabel.Option,
	spec.UDPPort.Option,
	spec.QPTimeout.Option,
	spec.Retries.Option,
	spec.CRC.Option,
	spec.Inline.Option,
	spec.HugePages.Option,
	spec.RelaxedOrdering.Option,
	spec.PostAPI.Option,
	spec.NoTune.Option,
	spec.MinBandwidth.Option,
}

// Options lists every option of a job.
var Options = slices.Concat(spec.FabricOptions(), []*spec.Option{
	spec.Count.Option, spec.Repeat.Option, spec.Pace.Option, spec.Verify.Option, spec.Tuned.Option,
}, Transport, ProbeOnly)

// Ports lists the options by which every host picks its ports. The jobs of a test share them.
var Ports = []*spec.Option{
	spec.Device.Option, spec.Port.Option, spec.GIDIndex.Option, spec.DataAddress.Option,
	spec.CPUs.Option, spec.GPU.Option, spec.GPUVia.Option,
}

// TestOptions lists every option of a test.
var TestOptions = slices.Concat(Options, Ports)

// Pinnable lists the options that a job may leave to tuning, and that a rerun then keeps as they were.
var Pinnable = []*spec.Option{
	spec.RDMACM.Option, spec.MTU.Option, spec.QPs.Option, spec.TxDepth.Option, spec.Inline.Option,
	spec.RelaxedOrdering.Option, spec.PostAPI.Option, spec.LockFree.Option,
}

const (
	// HostsKey gives a job's hosts, in a file and among a result's settings.
	HostsKey = "hosts"
	// TogetherSuffix ends the name under which a job is recorded while others run beside it.
	TogetherSuffix = " together"
)

// PortsOf keeps the options of s that pick ports.
func PortsOf(s spec.Spec) spec.Spec { return s.Keeping(Ports...) }

// ForDeviceOf drops the flags that are meant for a NIC where a file puts a test on the built-in device, as it does
// to set the two side by side. A subnet or an interface holds for both, so that they can share a wire.
func ForDeviceOf(test, flags spec.Spec) spec.Spec {
	if spec.Device.In(flags) || spec.Device.Text(test) != spec.BuiltinDevice {
		return flags
	}
	if spec.DataAddress.Of(flags).Address.IsValid() {
		flags = flags.Without(spec.DataAddress.Option)
	}
	return flags.Without(spec.RemoteDevice.Option, spec.Port.Option, spec.GIDIndex.Option)
}

// Name is what users call an option.
func Name(option *spec.Option) string {
	if option == spec.PatternSize.Option {
		return spec.Size.Name
	}
	return option.Name
}

// Plan is a list of tests.
type Plan struct {
	Tests []Test
	// Keysight is set where the plan came in that format.
	Keysight *Keysight

	// Fit leaves out the numbers of senders that the run has too few ranks for, where others are left.
	Fit bool

	// Unused holds the mistake for each option, of the whole file or of the flags, that no test's pattern takes.
	Unused map[*spec.Option]error

	extent extent
	// reached holds the options that some test's pattern takes.
	reached map[*spec.Option]bool
}

// Test is one job, or several that run alone and then at once.
type Test struct {
	Name string
	Jobs []Job
	// Ports holds the options that pick the ports, which the jobs' specs lack.
	Ports spec.Spec
}

// Job is a pattern on some of the ranks.
type Job struct {
	Name string
	Spec spec.Spec
	// List, unless nil, takes the place of a built-in pattern.
	List *flowlist.List
	// Hosts, unless nil, picks the ranks by their hosts.
	Hosts []string
	// Pinned holds values for what Spec leaves to tuning.
	Pinned spec.Spec
	// Swept holds the job's values of a matrix or sweep.
	Swept spec.Swept
	// KeepsName is set where the name already tells which value of a sweep the job has.
	KeepsName bool

	// profile takes the place of the spec's pattern in a Keysight plan.
	profile *profile
	// node is where the job stands in its file, and nodes where each option does.
	node  *tree.Node
	nodes map[string]*tree.Node
	// files holds the flow lists that the job's file has named so far.
	files flowlist.Files
}

// Workload is a job laid over ranks: one set of connections, and the points measured on it.
type Workload struct {
	// Name is unique among a plan's workloads.
	Name    string
	Pattern string
	Spec    spec.Spec
	Swept   spec.Swept
	// Hosts and Pinned are the job's, and Ports is what picked the ports.
	Hosts         []string
	Pinned, Ports spec.Spec
	// Ranks gives the run's rank for each of the pattern's.
	Ranks []int
	// Rails, where the pattern is laid out by rail, gives the run's rail for each of the shapes'.
	Rails  []int
	Points []Point
	// List is nil unless the workload is a flow list.
	List *PlacedList
	// QPs, where a plan lists them, holds those of each flow. Other flows have the spec's.
	QPs map[pattern.Flow][]QP
	// Pacing is by the pattern's rank.
	Pacing map[int]Pacing
	// LeftOut says what was left out of the workload's sweep to fit the ranks, or is empty.
	LeftOut string
	// MTU, unless 0, is a hint: the path takes a port's where that is smaller.
	MTU int
}

// Point is one size of a workload.
type Point struct {
	Shape pattern.Shape
	// Size is as it was asked for, and Buffer is what algbw counts in a Keysight plan, or 0.
	Size, Buffer uint64
	MessageBytes uint64
}

// QP is what a plan asks of one QP. Verbs picks QP numbers itself, so Number is only a label.
type QP struct {
	Number       int `json:"number,omitempty"`
	AskedPort    int `json:"asked_port,omitempty"`
	UDPPort      int `json:"udp_port,omitempty"`
	TrafficClass int `json:"traffic_class"`
}

// Pacing holds one rank back.
type Pacing struct {
	Delay time.Duration
	// Percent is of the line rate, which is LineGbps where the port does not know its own.
	Percent, LineGbps float64
	Gap               time.Duration
}

// Throttles reports whether the rank stays below its line rate once it has begun.
func (p Pacing) Throttles() bool { return p.Gap > 0 || p.Percent > 0 && p.Percent < 100 }

// IsKeysight reports whether a file has a key that only Keysight's plans have.
func IsKeysight(root *tree.Node) bool {
	telling := []string{"test_profiles", "layer1_profiles", "chassis", "prechecks"}
	return slices.ContainsFunc(telling, func(key string) bool { return root.Get(key) != nil })
}

// Reader makes plans of a file.
type Reader struct {
	// Files keeps the flow lists that the file names, for the next time that it is read.
	Files flowlist.Files
	// Beside is added to every test. These jobs keep their own options.
	Beside []Job
}

// Read reads a Keysight plan, or a suite that has only fabric tests. over holds options that override the file's.
func (r Reader) Read(root *tree.Node, over spec.Spec) (*Plan, error) {
	if !IsKeysight(root) {
		return r.readNative(root, over)
	}
	if sweeps := over.Sweeps(); len(sweeps) > 0 {
		return nil, sweeps[0].Errorf("a Keysight plan sweeps only its own sizes; give one value")
	}
	p, err := readKeysight(root, over.Without(Ports...))
	if err != nil {
		return nil, err
	}
	return p, p.addBeside(over, r.Beside)
}

// FromSpecs is a plan of one test, with a job for each spec.
func FromSpecs(specs ...spec.Spec) (*Plan, error) {
	var test Test
	for _, s := range specs {
		test.Jobs = append(test.Jobs, Job{Spec: s})
	}
	return FromTests([]Test{test}, spec.Spec{})
}

// FromTests is a plan of tests whose jobs are overridden by over, and may pick ports. The jobs beside are
// as in a Reader.
func FromTests(tests []Test, over spec.Spec, beside ...Job) (*Plan, error) {
	p := newPlan()
	for i := range tests {
		for n := range tests[i].Jobs {
			p.override(&tests[i].Jobs[n], Job{}, over)
		}
		tests[i].Jobs = slices.Concat(tests[i].Jobs, beside)
		if err := p.handToProbes(&tests[i], Job{}, over); err != nil {
			return nil, err
		}
		if err := p.addTest(tests[i]); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func newPlan() *Plan {
	return &Plan{Unused: map[*spec.Option]error{}, reached: map[*spec.Option]bool{}}
}

// override applies over to a job. What over or the whole file asks reaches only the patterns that take it.
func (p *Plan) override(job *Job, shared Job, over spec.Spec) {
	own := job.Spec
	if own.IsProbe() {
		job.Spec = own.Merge(over.Keeping(sharedWithProbes...))
		return
	}
	job.Spec = own.Merge(over)
	if !spec.Pattern.In(job.Spec) {
		return
	}
	for _, option := range job.Spec.Only(spec.Fabric).Options() {
		node := job.nodes[Name(option)]
		givenByFile := node != nil && node == shared.nodes[Name(option)]
		inherited := !option.In(own) || givenByFile
		cutsList := job.List != nil && option == spec.MessageSize.Option
		if cutsList || pattern.Takes(spec.Pattern.Of(job.Spec), option) {
			p.reached[option] = true
			delete(p.Unused, option)
		} else if inherited {
			if !p.reached[option] && p.Unused[option] == nil {
				p.Unused[option] = job.locate(pattern.Check(job.Spec.Keeping(spec.Pattern.Option, option)))
			}
			job.Spec = job.Spec.Without(option)
		}
	}
}

// complete moves the choice of ports from the jobs to the test, and finds any mistake.
func (t *Test) complete() error {
	for i := range t.Jobs {
		job := &t.Jobs[i]
		if err := job.check(); err != nil {
			return err
		}
		ports := PortsOf(job.Spec)
		for _, option := range ports.Options() {
			if option.In(t.Ports) && option.Text(t.Ports) != option.Text(ports) {
				return job.locate(option.Errorf("jobs that run at once share their ports; give it for the whole test"))
			}
		}
		t.Ports = t.Ports.Merge(ports)
		job.Spec = job.Spec.Without(Ports...)
	}
	return t.check()
}

// JobsWithPorts gives the jobs, each with the test's choice of ports, as FromTests takes them.
func (t Test) JobsWithPorts() []Job {
	jobs := slices.Clone(t.Jobs)
	for i := range jobs {
		jobs[i].Spec = jobs[i].Spec.Merge(t.Ports)
	}
	return jobs
}

// Select keeps the named tests. With no names, it keeps those that the plan itself would run.
func (p *Plan) Select(names []string) error {
	if len(names) == 0 {
		if p.Keysight == nil {
			return nil
		}
		names = p.Keysight.listed
	}
	var known []string
	for _, test := range p.Tests {
		known = append(known, test.Name)
	}
	named := map[string][]Test{}
	for _, test := range p.Tests {
		key := strings.ToLower(test.Name)
		named[key] = append(named[key], test)
	}
	var kept []Test
	for _, name := range names {
		tests := named[strings.ToLower(name)]
		if tests == nil {
			return fmt.Errorf("the plan has no test %.60q%s", name, nearest(name, known))
		}
		kept = append(kept, tests...)
	}
	p.Tests = kept
	return nil
}

func nearest(word string, known []string) string {
	if len(known) == 0 {
		return ""
	}
	return fmt.Sprintf("; the nearest is %q", spec.Nearest(word, known))
}

// Writes is s as a test between two ends, which is how tuning and ceilings know fabric traffic.
func Writes(s spec.Spec) spec.Spec {
	s = s.Without(slices.Concat(spec.FabricOptions(), ProbeOnly)...)
	s = spec.Verb.Set(s, spec.Write)
	return spec.Measure.Set(s, spec.Bandwidth)
}

func (j *Job) check() error {
	s := j.Spec
	switch {
	case j.profile == nil && !spec.Pattern.In(s):
		return j.locate(j.noPattern())
	case spec.Streams.In(s) && spec.QPs.In(s):
		return j.locate(spec.Streams.Errorf("cannot be combined with qps; give one of them"))
	case j.Hosts != nil && spec.OnRanks.In(s):
		return j.locate(spec.OnRanks.Errorf("cannot be combined with hosts; give one of them"))
	case spec.Duration.Of(s) == spec.Forever:
		return j.locate(spec.Duration.Errorf("a fabric run needs a set length, such as 24h"))
	case s.IsProbe():
		return j.locate(j.checkProbe())
	case j.List != nil || spec.Pattern.Of(s) == spec.FlowList:
		return j.locate(errors.Join(j.checkList(), Writes(s).Validate()))
	}
	return j.locate(errors.Join(pattern.Check(s), Writes(s).Validate()))
}

func (j *Job) noPattern() error {
	choices := strings.Join(spec.Pattern.Choices, ", ")
	if j.node == nil {
		return &spec.Error{Reason: "give a PLAN file or a flow list, or --pattern with one of " + choices}
	}
	return spec.Pattern.Errorf("is needed: one of %s", choices)
}

func (t *Test) check() error {
	loads := t.loads()
	if loads == 0 {
		return t.Jobs[0].locate(&spec.Error{Option: spec.Pattern.Name, Reason: "a latency probe runs beside other " +
			`traffic: give it to --beside, or list it among a test's "jobs:"`})
	}
	for _, job := range t.Jobs {
		s := job.Spec
		if loads == 1 && spec.Delay.In(s) {
			return job.locate(spec.Delay.Errorf("applies only to a job that runs beside another"))
		}
		sweeps := map[*spec.Option]int{
			spec.PatternSize.Option: len(spec.PatternSize.Of(s)),
			spec.Senders.Option:     len(spec.Senders.Of(s)),
			spec.Streams.Option:     len(spec.Streams.Of(s)),
		}
		for option, count := range sweeps {
			if (loads > 1 || s.IsProbe()) && count > 1 {
				return job.locate(option.Errorf("jobs that run at once take one value each, not a sweep"))
			}
		}
	}
	return nil
}

// locate moves a mistake in an option to the line that gave it.
func (j *Job) locate(err error) error {
	mistake, ok := errors.AsType[*spec.Error](err)
	if !ok {
		return err
	}
	renamed := *mistake
	if renamed.Option == spec.PatternSize.Name {
		renamed.Option = spec.Size.Name
	}
	node := j.nodes[renamed.Option]
	switch {
	case node != nil:
		return node.Errorf("%s", renamed.Reason)
	case j.node == nil:
		return &renamed
	case renamed.Option == spec.Pattern.Name:
		return j.node.Errorf("pattern %s", renamed.Reason)
	}
	return j.node.Errorf("%v", &renamed)
}
