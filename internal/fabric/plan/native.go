package plan

import (
	"maps"
	"slices"
	"strings"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/hostlist"
	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// sharedPart is what a file says of all its tests.
type sharedPart struct {
	job    Job
	matrix []tree.Axis
}

func readShared(root *tree.Node, files flowlist.Files) (shared sharedPart, tests *tree.Node, err error) {
	empty := Job{files: files}
	job, top, err := empty.read(root, "version", "name", "description", "defaults", "tests", "matrix")
	if err != nil {
		return shared, nil, err
	}
	job, defaults, err := job.read(top["defaults"], "matrix")
	if err != nil {
		return shared, nil, err
	}
	shared.job = job
	for _, node := range []*tree.Node{top["matrix"], defaults["matrix"]} {
		axes, err := node.Matrix(keys(), maxTests)
		if err != nil {
			return shared, nil, err
		}
		shared.matrix = append(shared.matrix, axes...)
	}
	return shared, top["tests"], nil
}

func (r Reader) readNative(root *tree.Node, over spec.Spec) (*Plan, error) {
	base, tests, err := readShared(root, r.Files)
	if err != nil {
		return nil, err
	}
	plan := newPlan()
	for name, node := range tests.Named() {
		base.job.Name = name
		if err := plan.readTest(base, node, over, r.Beside); err != nil {
			return nil, err
		}
	}
	if plan.Tests == nil {
		return nil, root.Errorf(`a plan needs "tests:", with a line under it such as "- pattern: all-to-all"`)
	}
	return plan, nil
}

func (p *Plan) readTest(base sharedPart, node *tree.Node, over spec.Spec, beside []Job) error {
	shared, fields, err := base.job.read(node, "name", "jobs", "matrix")
	if err != nil {
		return err
	}
	own, err := fields["matrix"].Matrix(keys(), maxTests)
	if err != nil {
		return err
	}
	// A test's own value, or its own list, takes the place of the file's list.
	inherited := slices.DeleteFunc(slices.Clone(base.matrix), func(axis tree.Axis) bool {
		name := Name(axis.Option)
		return shared.nodes[name] != base.job.nodes[name] || fields["matrix"].Get(name) != nil
	})
	axes, over := underFlags(append(inherited, own...), over)
	variants, err := shared.vary(axes)
	if err != nil {
		return err
	}
	for _, variant := range variants {
		test := Test{Name: shared.Name}
		test.Jobs, err = p.readJobs(variant, fields["jobs"])
		if err != nil {
			return err
		}
		for i := range test.Jobs {
			p.override(&test.Jobs[i], base.job, ForDeviceOf(test.Jobs[i].Spec, over))
		}
		if test.Name == "" {
			test.Name = test.Jobs[0].kind()
		}
		test.Jobs = slices.Concat(test.Jobs, beside)
		if err := p.handToProbes(&test, base.job, over); err != nil {
			return err
		}
		if err := p.addTest(test); err != nil {
			return err
		}
		if len(p.Tests) > maxTests {
			return node.Errorf("the plan has more tests than the limit of %d", maxTests)
		}
	}
	return nil
}

// readJobs reads a test's list of jobs, which inherit from it. A test without one is its own only job.
func (p *Plan) readJobs(test Job, list *tree.Node) (jobs []Job, err error) {
	if len(list.Items()) == 0 {
		return []Job{test}, p.extent.addJob(&test)
	}
	inherited := test
	inherited.Name = ""
	for _, node := range list.Items() {
		job, _, err := inherited.read(withPattern(node), "name")
		if err != nil {
			return nil, err
		}
		job.Name = joinWords(test.Name, job.title())
		if err := p.extent.addJob(&job); err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// withPattern lets a job name its pattern as a test does, as in "test: write lat".
func withPattern(job *tree.Node) *tree.Node {
	test := job.Get("test")
	if test == nil {
		return job
	}
	named := *test
	named.Key = spec.Pattern.Key()
	restated := *job
	restated.Children = slices.Clone(job.Children)
	restated.Children[slices.Index(job.Children, test)] = &named
	return &restated
}

// underFlags gives a matrix's axes with the flags applied, and the flags that are left. A flag replaces
// an axis, but where that lists "default", it fills in only that value.
func underFlags(axes []tree.Axis, flags spec.Spec) (kept []tree.Axis, left spec.Spec) {
	left = flags
	for _, axis := range axes {
		if !axis.Option.In(flags) {
			kept = append(kept, axis)
			continue
		}
		if !axis.HasDefault {
			continue
		}
		filled := axis
		filled.Values = nil
		for _, listed := range axis.Values {
			values := []spec.Spec{listed}
			if !axis.Option.In(listed) {
				values = axis.Option.Values(flags)
			}
			for _, value := range values {
				isSame := func(known spec.Spec) bool { return axis.Text(known) == axis.Text(value) }
				if !slices.ContainsFunc(filled.Values, isSame) {
					filled.Values = append(filled.Values, value)
				}
			}
		}
		kept = append(kept, filled)
		left = left.Without(axis.Option)
	}
	return kept, left
}

func (j Job) title() string {
	if j.Name != "" {
		return j.Name
	}
	return j.kind()
}

// kind says what the job sends.
func (j Job) kind() string {
	if j.List != nil {
		return listTitle(j.List)
	}
	return spec.Pattern.Of(j.Spec)
}

func joinWords(words ...string) string { return strings.TrimSpace(strings.Join(words, " ")) }

func key(option *spec.Option) string { return strings.ReplaceAll(Name(option), "-", "_") }

// keys gives the option behind each key of a job.
func keys() map[string]*spec.Option {
	options := map[string]*spec.Option{"repeats": spec.Repeat.Option}
	for _, option := range TestOptions {
		options[key(option)] = option
	}
	return options
}

// read returns j overridden by a map's options, hosts and name, and the map's other fields.
func (j Job) read(node *tree.Node, others ...string) (Job, map[string]*tree.Node, error) {
	if node == nil {
		return j, nil, nil
	}
	j.node = node
	if node.Kind == tree.Scalar && slices.Contains(others, "name") {
		value, err := node.SetOption(spec.Spec{}, spec.Pattern.Option)
		j.take(value)
		return j.noting(spec.Pattern.Name, node), nil, err
	}
	options := keys()
	names := slices.Sorted(maps.Keys(options))
	for _, entry := range node.Children {
		option, err := spec.Lookup(entry.Key)
		ofAnotherKind := err == nil && options[option.Key()] == nil
		if ofAnotherKind && node.Kind == tree.Map {
			return j, nil, entry.Errorf("does not apply to a fabric test; stride help fabric run lists what does")
		}
	}
	fields, err := node.Fields(slices.Concat(names, others, []string{HostsKey, FlowsKey, "limits"})...)
	if err != nil {
		return j, nil, err
	}
	limits, err := fields["limits"].Fields(spec.MinBandwidth.Key(), spec.MaxP99.Key())
	if err != nil {
		return j, nil, err
	}
	maps.Copy(fields, limits)
	var own Job
	for _, name := range names {
		if field := fields[name]; field != nil {
			own.Spec, err = field.SetOption(own.Spec, options[name])
			if err != nil {
				return j, nil, err
			}
			j = j.noting(Name(options[name]), field)
		}
	}
	if err := Writes(own.Spec).Validate(); err != nil {
		return j, nil, j.locate(err)
	}
	j.take(own.Spec)
	if err := j.readFlows(fields[FlowsKey], own.Spec); err != nil {
		return j, nil, err
	}
	if hosts := fields[HostsKey]; hosts != nil {
		var lists []string
		for _, item := range hosts.Items() {
			lists = append(lists, item.Text)
		}
		j.Hosts, err = hostlist.Expand(strings.Join(lists, ","))
		if err != nil {
			return j, nil, hosts.Errorf("%v", err)
		}
		j = j.noting(HostsKey, hosts)
	}
	if name := fields["name"]; name != nil {
		j.Name, err = name.Value()
	}
	return j, fields, err
}

// take overrides what a job has inherited with its own options. A probe inherits few.
func (j *Job) take(own spec.Spec) {
	if own.IsProbe() {
		j.Spec = j.Spec.Keeping(sharedWithProbes...)
		j.Hosts = nil
	}
	if spec.Pattern.In(own) && spec.Pattern.Of(own) != spec.FlowList {
		j.List = nil
	}
	j.Spec = j.Spec.Merge(own)
}

// noting returns j with the node that gave an option. It copies the map, which other jobs share.
func (j Job) noting(name string, node *tree.Node) Job {
	nodes := map[string]*tree.Node{}
	maps.Copy(nodes, j.nodes)
	nodes[name] = node
	j.nodes = nodes
	return j
}

// vary gives a job for each combination of a matrix's values, named after them.
func (j Job) vary(axes []tree.Axis) ([]Job, error) {
	jobs := []Job{j}
	for _, axis := range axes {
		if len(jobs)*len(axis.Values) > maxTests {
			return nil, axis.Node.Errorf("needs values that make 1 to %d tests in all", maxTests)
		}
		var varied []Job
		for _, job := range jobs {
			for _, value := range axis.Values {
				variant := job.noting(Name(axis.Option), axis.Node)
				variant.Spec = job.Spec.Without(axis.Option).Merge(value)
				if axis.Option != spec.Pattern.Option || job.Name != "" {
					variant.Name = joinWords(job.title(), key(axis.Option)+"="+axis.Text(value))
				}
				if axis.IsSwept() {
					variant.Swept = job.Swept.With(key(axis.Option), axis.Option, value)
				}
				if err := checkName(axis.Node, variant.Name); err != nil {
					return nil, err
				}
				varied = append(varied, variant)
			}
		}
		jobs = varied
	}
	return jobs, nil
}
