package planrun

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stride/internal/fabric/plan"
	"stride/internal/fabric/precheck"
	"stride/internal/result"
	"stride/internal/spec"
)

// Rehearsal is a plan laid out before anything is launched.
type Rehearsal struct {
	Ranks []plan.Rank
	Cases []plan.Case
	// Notes says what was assumed.
	Notes []string
	// Labels holds what a flow list calls each rank.
	Labels []string
}

// Rehearse lays the plan out on its hosts' names. Only the hosts know how many ports they have, so it
// fails only if no number would do, and takes the fewest that does.
func (r Runner) Rehearse() (Rehearsal, error) {
	var whole Rehearsal
	var names []string
	for _, stretch := range r.byPorts() {
		part, err := stretch.rehearse(names)
		if err != nil {
			return whole, err
		}
		for _, workloads := range part.Cases {
			for i := range workloads {
				names = append(names, workloads[i].Name)
				workloads[i].Ranks = shifted(workloads[i].Ranks, len(whole.Ranks))
			}
		}
		whole.Ranks = append(whole.Ranks, part.Ranks...)
		whole.Labels = append(whole.Labels, part.Labels...)
		whole.Cases = append(whole.Cases, part.Cases...)
		whole.Notes = slices.Compact(append(whole.Notes, part.Notes...))
	}
	return whole, nil
}

// shifted renumbers a stretch's ranks, which follow those of the stretches before it.
func shifted(ranks []int, by int) []int {
	if by == 0 {
		return ranks
	}
	moved := make([]int, len(ranks))
	for i, rank := range ranks {
		moved[i] = rank + by
	}
	return moved
}

// Precheck finds the mistakes that need no host. Those of hosts without names must wait for them.
func (r Runner) Precheck() error {
	if slices.Contains(r.Hosts, "") {
		return nil
	}
	_, err := r.Rehearse()
	return err
}

func (r Runner) rehearse(takenNames []string) (Rehearsal, error) {
	fewest := 1
	most := spec.MaxRanks / spec.MaxHosts
	if named := len(spec.NamedDevices(r.Asked)); r.Local {
		most = 1
	} else if named > 0 {
		fewest = named
		most = 2 * named // a device may have two ports
	}
	var first error
	for ports := fewest; ports <= most; ports++ {
		var ranks []plan.Rank
		for number, host := range r.Hosts {
			name := cmp.Or(host, fmt.Sprint("rank", number))
			for rail := range ports {
				ranks = append(ranks, plan.Rank{Host: name, Rail: rail})
			}
		}
		cases, places, err := r.lay(ranks, r.Mappings, takenNames)
		if err == nil {
			notes := append(r.assumptions(ports, ranks, places), listWarnings(cases)...)
			return Rehearsal{Ranks: ranks, Cases: cases, Notes: notes, Labels: r.rankLabels(ranks, ports)}, nil
		}
		first = cmp.Or(first, err)
		if !plan.DependsOnPorts(err) {
			break
		}
	}
	return Rehearsal{}, mistake(first)
}

func (r Runner) assumptions(ports int, ranks []plan.Rank, places []int) (notes []string) {
	if !r.Local {
		count := fmt.Sprint(ports, " ports")
		if ports == 1 {
			count = "1 port"
		}
		notes = append(notes, fmt.Sprintf("This takes each host to have %s; a run asks the hosts.", count))
	}
	if r.Keysight != nil {
		for _, note := range r.keysightNotes(ranks, places) {
			notes = append(notes, note.Text)
		}
	}
	return notes
}

func listWarnings(cases []plan.Case) (warnings []string) {
	for _, workloads := range cases {
		for _, w := range workloads {
			if w.List != nil {
				warnings = append(warnings, w.List.Warnings...)
			}
		}
	}
	return slices.Compact(warnings)
}

// lay puts the plan on the ranks. places is nil unless it is Keysight's.
func (r Runner) lay(ranks []plan.Rank, mappings, takenNames []string) (cases []plan.Case, places []int, err error) {
	if r.Keysight != nil {
		places, err = r.Keysight.Place(ranks, mappings)
		if err != nil {
			return nil, nil, err
		}
	}
	cases, err = r.Lay(ranks, places, takenNames...)
	for _, workloads := range cases {
		for i := range workloads {
			workloads[i].Ports = plan.PortsOf(r.Asked)
		}
	}
	return cases, places, err
}

// prepare lays the plan over the gathered hosts, and records what a reader of a Keysight plan should know.
func (r Runner) prepare(checker *precheck.Checker) (cases []plan.Case, err error) {
	var takenNames []string
	for _, test := range checker.Recorder.Run.Tests {
		takenNames = append(takenNames, test.Name)
	}
	ranks := checker.PlanRanks()
	cases, checker.Places, err = r.lay(ranks, r.mappings(checker), takenNames)
	if err != nil || r.Keysight == nil {
		return cases, mistake(err)
	}
	checker.Keysight = r.Keysight
	checker.PlanAddresses = r.PlanAddresses
	for i, note := range r.keysightNotes(ranks, checker.Places) {
		finding := result.Finding{ID: fmt.Sprint("plan-note-", i+1), Severity: result.Info, Message: note.Text}
		if note.Suspect {
			finding.Severity = result.Warning
		}
		checker.Recorder.AddFindings(finding)
	}
	return cases, nil
}

// mappings adds to the user's those that follow from the plan's addresses.
func (r Runner) mappings(checker *precheck.Checker) []string {
	if !r.PlanAddresses {
		return r.Mappings
	}
	mappings := slices.Clone(r.Mappings)
	for _, host := range r.Keysight.Hosts {
		mapped := slices.ContainsFunc(r.Mappings, func(mapping string) bool {
			return strings.HasPrefix(strings.ToLower(mapping), strings.ToLower(host.Name)+"=")
		})
		if port, found := checker.HostWith(host.Address.Addr()); found && !mapped {
			mappings = append(mappings, host.Name+"="+port)
		}
	}
	return mappings
}

// keysightNotes is the plan's notes, and one on where its hosts were placed.
func (r Runner) keysightNotes(ranks []plan.Rank, places []int) []plan.Note {
	const mostListed = 64
	var words []string
	for i, place := range places {
		if name := r.Keysight.Hosts[i].Name; name != ranks[place].Host {
			words = append(words, name+"="+ranks[place].String())
		}
	}
	if more := len(words) - mostListed; more > 0 {
		words = append(words[:mostListed], fmt.Sprintf("and %d more", more))
	}
	text := "the plan's hosts are " + cmp.Or(strings.Join(words, ", "), "the launched ones of the same names")
	if !r.PlanAddresses {
		text += "; its addresses, prefixes and gateways are not used without --use-plan-addresses"
	}
	return append(slices.Clone(r.Keysight.Notes), plan.Note{Text: text})
}
