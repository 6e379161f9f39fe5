package plan

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/pattern"
	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// FlowsKey gives a job's flow list in a file.
const FlowsKey = "flows"

// PlacedList is a flow list on a job's ranks.
type PlacedList struct {
	*flowlist.List
	// RankOf gives the job's rank for each of the list's names.
	RankOf []int
	// Numbered is set where any of those names is a rank's number.
	Numbered bool
}

// ListJob is a job that sends a list.
func ListJob(list *flowlist.List, options spec.Spec) Job {
	return Job{List: list, Spec: spec.Pattern.Set(spec.Spec{}, spec.FlowList).Merge(options)}
}

// FromLists is a plan of a file's lists, overridden by over. Lists of one test run at once, and the jobs beside too.
func FromLists(lists []*flowlist.List, over spec.Spec, beside ...Job) (*Plan, error) {
	var tests []Test
	places := map[string]int{}
	for _, list := range lists {
		job := ListJob(list, spec.Spec{})
		if _, known := places[list.Test]; !known {
			places[list.Test] = len(tests)
			tests = append(tests, Test{Name: cmp.Or(list.Test, job.title())})
		}
		test := &tests[places[list.Test]]
		test.Jobs = append(test.Jobs, job)
	}
	return FromTests(tests, over, beside...)
}

// listTitle names a list after its test or its file.
func listTitle(list *flowlist.List) string {
	stem := strings.TrimSuffix(filepath.Base(list.Path), filepath.Ext(list.Path))
	if list.Path == "" {
		stem = ""
	}
	return cmp.Or(list.Name(), stem, spec.FlowList)
}

// readFlows gives the job the list of a node, which may be nil. own holds the options that stand beside it.
func (j *Job) readFlows(node *tree.Node, own spec.Spec) (err error) {
	if node == nil {
		return nil
	}
	if spec.Pattern.In(own) && spec.Pattern.Of(own) != spec.FlowList {
		return node.Errorf("a job sends either a pattern or a flow list; leave out one of them")
	}
	j.List, err = j.files.FromNode(node)
	j.Spec = spec.Pattern.Set(j.Spec, spec.FlowList)
	return err
}

// checkList finds the options that make no sense with the job's flow list.
func (j *Job) checkList() error {
	s := j.Spec
	switch {
	case j.List == nil:
		return spec.Pattern.Errorf("a flow list needs its file: stride fabric run FILE.csv, or %q in a suite", FlowsKey)
	case spec.Pattern.Of(s) != spec.FlowList:
		return spec.Pattern.Errorf("a job sends either a pattern or a flow list; leave out one of them")
	case j.List.Timed && spec.Pace.In(s):
		return spec.Pace.Errorf("the flow list's start times and pauses set its pace; leave out either those or this")
	case j.List.Timed && spec.MinBandwidth.In(s) && spec.MinBandwidth.Of(s).Unit == spec.PercentOfCeiling:
		return spec.MinBandwidth.Errorf("a flow list with start times or pauses leaves its ports idle by design, " +
			"so it has no ceiling to take a share of; give a rate such as 90Gb/s")
	}
	return pattern.Check(s.Without(spec.MessageSize.Option))
}

// addList gives the workload its list and its one point, whose size is all of the list's bytes.
func (w *Workload) addList(list *flowlist.List, ranks []Rank) error {
	w.Spec = list.Options.Merge(w.Spec)
	w.Points = []Point{{
		Shape:        pattern.Shape{Name: spec.FlowList, Ranks: len(w.Ranks)},
		Size:         list.Bytes,
		MessageBytes: min(spec.MessageSize.Of(w.Spec), list.Largest),
	}}
	p := placer{guessed: map[string][]string{}}
	for _, rank := range w.Ranks {
		p.ranks = append(p.ranks, ranks[rank])
	}
	p.byHost = ranksByHost(p.ranks)
	w.List = &PlacedList{List: list}
	for _, name := range list.Ranks {
		rank, err := p.place(name.Text)
		if err != nil {
			located := list.Errorf(name.Line, "unknown rank %.80q: %v", name.Text, err)
			if !DependsOnPorts(err) {
				return settledError{located}
			}
			return located
		}
		w.List.RankOf = append(w.List.RankOf, rank)
	}
	w.List.Numbered = p.numbered
	if p.ranks[0].Device.Name == "" {
		return nil // which names are one port is known only once the hosts have answered
	}
	for number, flow := range list.Flows {
		if ends := w.List.Ends(number); ends.From == ends.To {
			return list.Errorf(int(flow.Line), "the flow goes to itself, since %s and %s are both %s; leave it out",
				list.Ranks[flow.From].Text, list.Ranks[flow.To].Text, p.ranks[ends.From])
		}
	}
	return nil
}

// placer finds a job's ranks by their names.
type placer struct {
	ranks  []Rank
	byHost map[string][]int
	// guessed holds the devices that have been named on each host, where its ports' names are not known yet.
	guessed map[string][]string
	// numbered is set once a rank has been found by its number.
	numbered bool
}

func (p *placer) place(name string) (int, error) {
	host, port, _ := strings.Cut(strings.ToLower(name), "/")
	host = strings.TrimSpace(host)
	port = strings.TrimSpace(port)
	own := p.byHost[host]
	number, err := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(host, "rank")))
	isNumber := err == nil && port == "" && (own == nil || !strings.HasPrefix(host, "rank"))
	switch {
	case isNumber && (number < 0 || number >= len(p.ranks)):
		return 0, fmt.Errorf("the job has ranks 0 to %d; correct it, or give more hosts or ranks", len(p.ranks)-1)
	case isNumber:
		p.numbered = true
		return number, nil
	case own == nil && port == "" && p.byHost[strings.Split(host, ":")[0]] != nil:
		return 0, settledError{errors.New("put a slash between the host and its device, as in node2/mlx5_1")}
	case own == nil:
		return 0, settledError{fmt.Errorf("it is not among the job's hosts%s", nearest(host, hostsOf(p.ranks)))}
	}
	place := p.placeOnHost(host, port)
	if place < 0 || place >= len(own) {
		return 0, fmt.Errorf("%s; stride probe lists a host's ports, and -d picks among them", p.describePorts(own))
	}
	return own[place], nil
}

// placeOnHost gives a port's place among its host's ranks. A host by itself stands for the first.
func (p *placer) placeOnHost(host, port string) int {
	own := p.byHost[host]
	if place, err := strconv.Atoi(cmp.Or(port, "0")); err == nil {
		return place
	}
	if p.ranks[own[0]].Device.Name != "" {
		return slices.IndexFunc(own, func(rank int) bool {
			device := p.ranks[rank].Device
			device.Name = strings.ToLower(device.Name)
			return Rank{Device: device}.mayBe(port)
		})
	}
	device := strings.TrimSuffix(port, ":1")
	if !slices.Contains(p.guessed[host], device) {
		p.guessed[host] = append(p.guessed[host], device)
	}
	return slices.Index(p.guessed[host], device)
}

func (p *placer) describePorts(own []int) string {
	var names []string
	for _, rank := range own {
		names = append(names, p.ranks[rank].Device.String())
	}
	if names[0] == "" {
		return "the list names more ports of that host than it has in the job"
	}
	return "that host takes part with " + strings.Join(names, ", ")
}

// Ends gives a flow's sender and receiver among the job's ranks.
func (l *PlacedList) Ends(flow int) pattern.Flow {
	return pattern.Flow{From: l.RankOf[l.Flows[flow].From], To: l.RankOf[l.Flows[flow].To]}
}

// Pairs yields each sender and receiver once, with the bytes of all their flows.
func (l *PlacedList) Pairs() iter.Seq2[pattern.Flow, uint64] {
	return func(yield func(pattern.Flow, uint64) bool) {
		sums := map[pattern.Flow]uint64{}
		for number, flow := range l.Flows {
			sums[l.Ends(number)] += flow.Bytes
		}
		for number := range l.Flows {
			ends := l.Ends(number)
			if sums[ends] > 0 && !yield(ends, sums[ends]) {
				return
			}
			delete(sums, ends)
		}
	}
}

// QPs counts those that carry the list's data, where a flow that says nothing of them has so many.
func (l *PlacedList) QPs(each int) (qps int) {
	type qpGroup struct {
		pattern.Flow
		options uint32
	}
	unlessListed := spec.QPs.Set(spec.Spec{}, each)
	seen := map[qpGroup]bool{}
	for number, flow := range l.Flows {
		own := qpGroup{l.Ends(number), flow.OptionSet}
		if seen[own] || flow.Bytes == 0 {
			continue
		}
		seen[own] = true
		qps += spec.QPs.Of(unlessListed.Merge(l.OptionSets[flow.OptionSet]))
	}
	return qps
}
