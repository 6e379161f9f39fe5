package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/precheck"
	"stride/internal/launch"
	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/spec"
)

// planned is a plan, with the flags that put it on hosts.
type planned struct {
	*launcher
	*plan.Plan
	tests, mappings       []string
	planAddresses, strict bool
	// asked holds the command line's options.
	asked *spec.Spec
}

func addPlanFlags(cmd *cobra.Command) *planned {
	p, flags := &planned{launcher: addLaunchFlags(cmd), Plan: new(plan.Plan)}, cmd.Flags()
	flags.StringArrayVar(&p.tests, "test", nil, "run only the plan's test or profile of this `NAME`; may be repeated")
	flags.StringSliceVar(&p.mappings, "map", nil, "put a Keysight plan's `HOST=PORT`, as in Host0.1=node1/mlx5_0; may be repeated")
	flags.BoolVar(&p.planAddresses, "use-plan-addresses", false, "find a Keysight plan's hosts by its addresses, and check its gateways")
	addStrictFlag(cmd, &p.strict)
	return p
}

// read reads the plan file, if there is one, and settles the hosts.
func (p *planned) read(args []string) (err error) {
	if len(args) > 0 {
		if p.Plan, err = plan.Read(args[0], p.asked.Without(portOptions...)); err == nil {
			err = p.Select(p.tests)
		}
	} else if p.tests != nil {
		err = errors.New("--test picks from a plan file, and none is given")
	}
	if err == nil && p.Keysight == nil && (p.mappings != nil || p.planAddresses) {
		err = errors.New("--map and --use-plan-addresses apply only to a Keysight plan")
	}
	if err != nil {
		return badInput(err)
	}
	var hosts []string
	if p.Keysight != nil {
		for _, host := range p.Keysight.Hosts {
			switch method := strings.ToLower(p.method); {
			case method == launch.Local || method == launch.Manual:
				hosts = append(hosts, host.Name)
			case !p.planAddresses || launch.Allocation() != "":
			case !host.Address.IsValid():
				return badInput(fmt.Errorf("--use-plan-addresses: the plan gives %s no address", host.Name))
			default:
				hosts = append(hosts, host.Address.Addr().String())
			}
		}
	}
	return p.resolve(hosts)
}

// lay puts the plan on the ranks. places is nil unless it is Keysight's.
func (p *planned) lay(ranks []plan.Rank, mappings []string) (cases []plan.Case, places []int, err error) {
	if p.Keysight != nil {
		if places, err = p.Keysight.Place(ranks, mappings); err != nil {
			return nil, nil, badInput(err)
		}
	}
	cases, err = p.Lay(ranks, places)
	return cases, places, badInput(err)
}

// rehearse lays the plan out before anything is launched. Only the hosts know how many ports they
// have, so it fails only if no number would do, and returns the layout with the fewest that does.
func (p *planned) rehearse() (ranks []plan.Rank, cases []plan.Case, places []int, err error) {
	fewest, most := 1, spec.MaxRanks/spec.MaxHosts
	if named := len(spec.NamedDevices(*p.asked)); p.method == launch.Local {
		most = 1
	} else if named > 0 {
		fewest, most = named, 2*named // a device may have two ports
	}
	var first error
	for ports := fewest; ports <= most; ports++ {
		ranks = nil
		for number, host := range p.hosts {
			if host == "" {
				host = fmt.Sprint("rank", number)
			}
			ranks = append(ranks, slices.Repeat([]plan.Rank{{Host: host}}, ports)...)
		}
		if cases, places, err = p.lay(ranks, p.mappings); err == nil {
			return ranks, cases, places, nil
		}
		first = cmp.Or(first, err)
		if !plan.DependsOnPorts(err) {
			break
		}
	}
	return nil, nil, nil, first
}

// rehearsalNotes says what a rehearsal has assumed.
func (p *planned) rehearsalNotes(ranks []plan.Rank, places []int) (notes []string) {
	if p.method != launch.Local {
		notes = append(notes, fmt.Sprintf("This takes each host to have %s; a run asks the hosts.", report.Plural(len(ranks)/len(p.hosts), "port")))
	}
	if p.Keysight != nil {
		for _, note := range append(p.Keysight.Notes, p.placesNote(ranks, places)) {
			notes = append(notes, note.Text)
		}
	}
	return notes
}

// nameless is true where only the agents can say what their hosts are called.
func (p *planned) nameless() bool { return slices.Contains(p.hosts, "") }

// prepare lays the plan over the gathered hosts, and records what a reader of a Keysight plan should know.
func (p *planned) prepare(checker *precheck.Checker) (cases []plan.Case, err error) {
	mappings := slices.Clone(p.mappings)
	for i := 0; p.planAddresses && i < len(p.Keysight.Hosts); i++ {
		host := p.Keysight.Hosts[i]
		mapped := slices.ContainsFunc(p.mappings, func(m string) bool { return strings.HasPrefix(strings.ToLower(m), strings.ToLower(host.Name)+"=") })
		if port, found := checker.HostWith(host.Address.Addr()); found && !mapped {
			mappings = append(mappings, host.Name+"="+port)
		}
	}
	ranks := checker.PlanRanks()
	if cases, checker.Places, err = p.lay(ranks, mappings); err != nil || p.Keysight == nil {
		return cases, err
	}
	checker.Keysight, checker.PlanAddresses = p.Keysight, p.planAddresses
	for i, note := range append(p.Keysight.Notes, p.placesNote(ranks, checker.Places)) {
		finding := result.Finding{ID: fmt.Sprint("plan-note-", i+1), Severity: result.Info, Message: note.Text}
		if note.Suspect {
			finding.Severity = result.Warning
		}
		checker.Recorder.AddFindings(finding)
	}
	return cases, nil
}

func (p *planned) placesNote(ranks []plan.Rank, places []int) plan.Note {
	const most = 64
	var words []string
	for i, place := range places {
		if name := p.Keysight.Hosts[i].Name; name != ranks[place].Host {
			words = append(words, name+"="+ranks[place].String())
		}
	}
	text := "the plan's hosts are " + cmp.Or(strings.Join(report.Abridged(words, most), ", "), "the launched ones of the same names")
	if !p.planAddresses {
		text += "; its addresses, prefixes and gateways are not used without --use-plan-addresses"
	}
	return plan.Note{Text: text}
}

func (p *planned) checker(hosts *cluster.Cluster, rec *result.Recorder) *precheck.Checker {
	traffic := p.asked.Without(slices.Concat(portOptions, spec.FabricOptions(), []*spec.Option{spec.MinBandwidth.Option, spec.Pace.Option, spec.Repeat.Option})...)
	return &precheck.Checker{Cluster: hosts, Recorder: rec, Spec: traffic, Strict: p.strict}
}

// hostSpec is what the hosts are surveyed with. It has a limit if any job does.
func (p *planned) hostSpec() spec.Spec {
	s := *p.asked
	for _, test := range p.Tests {
		for _, job := range test.Jobs {
			s = job.Spec.Only(spec.Judging).Merge(s)
		}
	}
	return s
}
