package plan

import (
	"maps"
	"slices"
	"strings"

	"stride/internal/fabric/hostlist"
	"stride/internal/spec"
	"stride/internal/textfile"
)

const (
	nativeVersion = "1"
	// MaxTests bounds a plan, once its matrices and sweeps are expanded.
	MaxTests = 4096
)

func readNative(root *textfile.Node, over spec.Spec) (*Plan, error) {
	if version := root.Get("version"); version != nil && strings.TrimSuffix(version.Text, ".0") != nativeVersion {
		return nil, version.Errorf("this stride reads version %s, not %.20q; upgrade it", nativeVersion, version.Text)
	}
	base, fields, err := Job{}.read(root, "version", "name", "description", "defaults", "tests")
	if err == nil {
		base, _, err = base.read(fields["defaults"])
	}
	if err != nil {
		return nil, err
	}
	tests := fields["tests"]
	nodes, named := tests.Items(), tests != nil && tests.Kind == textfile.Map
	if named {
		nodes = tests.Children
	}
	if len(nodes) == 0 {
		return nil, root.Errorf(`a plan needs "tests:", with a line under it such as "- pattern: all-to-all"`)
	}
	plan := new(Plan)
	for _, node := range nodes {
		if base.Name = ""; named {
			base.Name = strings.TrimSpace(node.Key)
		}
		if err := plan.readTest(base, node, over); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

func (p *Plan) readTest(base Job, node *textfile.Node, over spec.Spec) error {
	shared, fields, err := base.read(node, "name", "jobs", "matrix")
	if err != nil {
		return err
	}
	variants, err := shared.vary(fields["matrix"])
	if err != nil {
		return err
	}
	for _, variant := range variants {
		test := Test{Name: shared.Name}
		for _, jobNode := range fields["jobs"].Items() {
			job := variant
			job.Name = ""
			if job, _, err = job.read(jobNode, "name"); err != nil {
				return err
			}
			job.Name = joinWords(variant.Name, job.title())
			test.Jobs = append(test.Jobs, job)
		}
		if test.Jobs == nil {
			test.Jobs = []Job{variant}
		}
		for i := range test.Jobs {
			test.Jobs[i].Spec = test.Jobs[i].Spec.Merge(over)
			if err := test.Jobs[i].check(); err != nil {
				return err
			}
		}
		if test.Name == "" {
			test.Name = spec.Pattern.Of(test.Jobs[0].Spec)
		}
		if err := test.check(); err != nil {
			return err
		}
		if p.Tests = append(p.Tests, test); len(p.Tests) > MaxTests {
			return node.Errorf("the plan has more tests than the limit of %d", MaxTests)
		}
	}
	return nil
}

func (j Job) title() string {
	if j.Name != "" {
		return j.Name
	}
	return spec.Pattern.Of(j.Spec)
}

func joinWords(words ...string) string { return strings.TrimSpace(strings.Join(words, " ")) }

// keys gives the option behind each key of a job.
func keys() map[string]*spec.Option {
	options := map[string]*spec.Option{"repeats": spec.Repeat.Option}
	for _, option := range Options {
		options[strings.ReplaceAll(Name(option), "-", "_")] = option
	}
	return options
}

// read returns j overridden by a map's options, hosts and name, and the map's other fields.
func (j Job) read(node *textfile.Node, others ...string) (Job, map[string]*textfile.Node, error) {
	if node == nil {
		return j, nil, nil
	}
	if j.node = node; node.Kind == textfile.Scalar && slices.Contains(others, "name") {
		job, err := j.set(spec.Pattern.Option, node)
		return job, nil, err
	}
	options := keys()
	names := slices.Sorted(maps.Keys(options))
	for _, entry := range node.Children {
		if option, err := spec.Lookup(entry.Key); err == nil && options[option.Key()] == nil && node.Kind == textfile.Map {
			return j, nil, entry.Errorf("does not apply to a fabric plan; stride fabric run --help lists what does, and -d picks the devices")
		}
	}
	fields, err := node.Fields(slices.Concat(names, others, []string{"hosts", "limits"})...)
	if err != nil {
		return j, nil, err
	}
	limits, err := fields["limits"].Fields(spec.MinBandwidth.Key())
	if err != nil {
		return j, nil, err
	}
	maps.Copy(fields, limits)
	var own Job
	for _, name := range names {
		if field := fields[name]; field != nil {
			if own.Spec, err = field.SetOption(own.Spec, options[name]); err != nil {
				return j, nil, err
			}
			j = j.noting(Name(options[name]), field)
		}
	}
	if err := Writes(own.Spec).Validate(); err != nil {
		return j, nil, j.blame(err)
	}
	j.Spec = j.Spec.Merge(own.Spec)
	if hosts := fields["hosts"]; hosts != nil {
		var lists []string
		for _, item := range hosts.Items() {
			lists = append(lists, item.Text)
		}
		if j.Hosts, err = hostlist.Expand(strings.Join(lists, ",")); err != nil {
			return j, nil, hosts.Errorf("%v", err)
		}
		j = j.noting("hosts", hosts)
	}
	if name := fields["name"]; name != nil {
		j.Name, err = name.Value()
	}
	return j, fields, err
}

func (j Job) noting(name string, node *textfile.Node) Job {
	nodes := map[string]*textfile.Node{}
	maps.Copy(nodes, j.nodes)
	nodes[name], j.nodes = node, nodes
	return j
}

func (j Job) set(option *spec.Option, node *textfile.Node) (Job, error) {
	value, err := node.SetOption(spec.Spec{}, option)
	j.Spec = j.Spec.Merge(value)
	return j.noting(Name(option), node), err
}

// vary gives a job for each combination of a matrix's values, named after them.
func (j Job) vary(matrix *textfile.Node) ([]Job, error) {
	options := keys()
	axes, err := matrix.Fields(slices.Sorted(maps.Keys(options))...)
	if err != nil {
		return nil, err
	}
	jobs := []Job{j}
	for _, name := range slices.Sorted(maps.Keys(axes)) {
		values := axes[name].Items()
		if len(values) == 0 || len(jobs)*len(values) > MaxTests {
			return nil, axes[name].Errorf("needs values that make 1 to %d tests in all", MaxTests)
		}
		var varied []Job
		for _, job := range jobs {
			for _, value := range values {
				variant, err := job.set(options[name], value)
				if err != nil {
					return nil, err
				}
				if word := name + "=" + options[name].Text(variant.Spec); name != spec.Pattern.Key() || job.Name != "" {
					variant.Name = joinWords(job.title(), word)
				}
				varied = append(varied, variant)
			}
		}
		jobs = varied
	}
	return jobs, nil
}
