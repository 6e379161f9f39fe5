package plan

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/spec"
)

// Rank is one port of one host.
type Rank struct {
	Host   string
	Device spec.DeviceName
	// Rail is the same for ports that should reach each other. A host has one port on it at most.
	Rail int
}

func (r Rank) String() string {
	if r.Device.Name == "" {
		return r.Host
	}
	return r.Host + "/" + r.Device.String()
}

// Case is the workloads of a test that run at once. Most have one.
type Case []Workload

// layout is the ranks that a plan is being laid over, and a count of what that has made.
type layout struct {
	ranks  []Rank
	places []int
	// all numbers the ranks. The jobs that pick none share it.
	all    []int
	byHost map[string][]int

	fit bool

	points, panels, flows int
}

// Lay lays the plan's tests over the ranks. places gives the rank of each host of a Keysight plan.
// No workload gets one of the taken names.
func (p *Plan) Lay(ranks []Rank, places []int, takenNames ...string) ([]Case, error) {
	l := &layout{ranks: ranks, places: places, all: make([]int, len(ranks)), byHost: ranksByHost(ranks)}
	l.fit = p.Fit
	for rank := range ranks {
		l.all[rank] = rank
	}
	var cases []Case
	taken := names{}
	for _, name := range takenNames {
		taken.take(name)
	}
	for _, test := range p.Tests {
		own, err := l.layTest(test, len(p.Tests) > 1)
		if err != nil {
			return nil, err
		}
		for _, workloads := range own {
			for i := range workloads {
				workloads[i].Name = taken.take(workloads[i].Name)
			}
		}
		cases = append(cases, own...)
		if len(cases) > maxTests {
			return nil, pastLimit("tests", maxTests)
		}
	}
	return cases, nil
}

// layTest gives a case for each workload of a single load, or one for several. Probes come last in each.
func (l *layout) layTest(test Test, oneOfMany bool) ([]Case, error) {
	var cases []Case
	var together Case
	var probes []Job
	alone := test.loads() == 1
	for _, job := range test.Jobs {
		if job.Spec.IsProbe() {
			probes = append(probes, job)
			continue
		}
		workloads, err := job.lay(l)
		if err != nil {
			return nil, job.locate(err)
		}
		for _, workload := range workloads {
			if alone {
				cases = append(cases, Case{workload})
			} else {
				together = append(together, workload)
			}
		}
	}
	if together != nil {
		cases = append(cases, together)
	}
	return l.withProbes(cases, probes, oneOfMany)
}

// names counts how often each name was asked for.
type names map[string]int

// take returns the name, with a number after it if it is taken.
func (n names) take(wanted string) string {
	name := wanted
	for n[name] > 0 {
		n[wanted]++
		name = fmt.Sprintf("%s #%d", wanted, n[wanted])
	}
	n[name] = 1
	return name
}

// count takes a workload into the layout's bounds.
func (l *layout) count(w Workload) error {
	l.points += len(w.Points)
	l.flows += len(w.QPs)
	l.panels += w.Points[0].Shape.Panels()
	switch {
	case l.points > maxPoints:
		return pastLimit("points", maxPoints)
	case l.flows > maxListed:
		return pastLimit("listed flows", maxListed)
	case l.panels > maxPanels:
		return pastLimit("panels of hpl", maxPanels)
	}
	return nil
}

// lay gives the job's workloads: one for each combination of its sweeps of senders and streams.
func (j *Job) lay(l *layout) ([]Workload, error) {
	if j.profile != nil {
		if len(j.profile.qps) == 0 {
			const advice = "check the hosts' rocev2 lists, and its skip_flows and restrict_flows"
			return nil, settledError{j.node.Errorf("%s has no flows; %s", j.Name, advice)}
		}
		w := j.profile.workload(j.Spec, l.places)
		return []Workload{w}, l.count(w)
	}
	members, err := j.members(l)
	if err != nil {
		return nil, err
	}
	senders := spec.Senders.Of(j.Spec)
	leftOut := ""
	tooMany := func(count int) bool { return count >= len(members) }
	fitting := slices.DeleteFunc(slices.Clone(senders), tooMany)
	if l.fit && len(fitting) > 0 && len(fitting) < len(senders) {
		senders = fitting
		leftOut = fmt.Sprintf("an incast of more senders than %d is left out, since the run has %d ranks",
			len(members)-1, len(members))
	}
	streams := spec.Streams.Of(j.Spec)
	if max(1, len(senders))*max(1, len(streams)) > maxTests {
		return nil, spec.Streams.Errorf("the sweep makes more tests than the limit of %d", maxTests)
	}
	incast := othersFirst(members, l.ranks, slices.Max(orZero(senders)))
	var workloads []Workload
	for _, count := range orZero(senders) {
		for _, qps := range orZero(streams) {
			if tooMany(count) {
				return nil, spec.Senders.Errorf("%d senders and a receiver need %d ranks, and the job has %d",
					count, count+1, len(members))
			}
			w := j.workload(count, qps)
			w.LeftOut = leftOut
			w.Ranks = members
			if count > 0 {
				w.Ranks = incast[:count+1]
			}
			if j.List != nil {
				err = w.addList(j.List, l.ranks)
			} else {
				err = w.addPoints(l.ranks)
			}
			if err != nil {
				return nil, err
			}
			if err := l.count(w); err != nil {
				return nil, err
			}
			workloads = append(workloads, w)
		}
	}
	return workloads, nil
}

// workload is the job at one value of each of its sweeps of senders and streams, or 0 where it has none.
func (j *Job) workload(senders, qps int) Workload {
	w := Workload{
		Name: j.title(), Pattern: spec.Pattern.Of(j.Spec), Spec: j.Spec,
		Swept: j.Swept, Hosts: j.Hosts, Pinned: j.Pinned,
	}
	if senders > 0 {
		w.Name, w.Swept = w.Swept.Choose(w.Name, spec.Senders.Set(spec.Spec{}, []int{senders}))
		w.Spec = spec.Senders.Set(w.Spec, []int{senders})
	}
	if qps > 0 {
		w.Name, w.Swept = w.Swept.Choose(w.Name, spec.Streams.Set(spec.Spec{}, []int{qps}))
		w.Spec = spec.QPs.Set(w.Spec.Without(spec.Streams.Option), qps)
	}
	if j.KeepsName {
		w.Name = j.Name
	}
	return w
}

// orZero lets a loop over a sweep run once, with 0, where there is no sweep.
func orZero(values []int) []int {
	if values == nil {
		return []int{0}
	}
	return values
}

// othersFirst moves the receiver's neighbours on its own host to the end, since a few senders should cross the fabric.
// It looks no further than the senders need.
func othersFirst(members []int, ranks []Rank, senders int) []int {
	if senders == 0 {
		return nil
	}
	others := []int{members[0]}
	var neighbours []int
	for _, member := range members[1:] {
		if len(others) > senders {
			break
		}
		if ranks[member].Host == ranks[members[0]].Host {
			neighbours = append(neighbours, member)
		} else {
			others = append(others, member)
		}
	}
	return append(others, neighbours...)
}

func (w *Workload) addPoints(ranks []Rank) error {
	shapes, err := w.shapes(ranks)
	for _, shape := range shapes {
		point := Point{
			Shape:        shape,
			Size:         shape.Size,
			MessageBytes: min(spec.MessageSize.Of(w.Spec), shape.LargestTransfer()),
		}
		if shape.Streams() {
			point.MessageBytes = shape.Size
		}
		w.Points = append(w.Points, point)
	}
	return err
}

// members lists the ranks that the job runs on.
func (j *Job) members(l *layout) ([]int, error) {
	ranks := l.ranks
	if picked := spec.OnRanks.Of(j.Spec); picked != nil {
		if highest := slices.Max(picked); highest >= len(ranks) {
			return nil, spec.OnRanks.Errorf("there is no rank %d; the run has ranks 0 to %d", highest, len(ranks)-1)
		}
		distinct := slices.Compact(slices.Sorted(slices.Values(picked)))
		if len(distinct) < len(picked) {
			return nil, spec.OnRanks.Errorf("names a rank twice")
		}
		return picked, nil
	}
	if j.Hosts == nil {
		return l.all, nil
	}
	var members []int
	for _, host := range j.Hosts {
		own := l.byHost[strings.ToLower(host)]
		if own == nil {
			err := j.nodes["hosts"].Errorf("%s is not among the launched hosts%s", host, nearest(host, hostsOf(ranks)))
			return nil, settledError{err}
		}
		members = append(members, own...)
	}
	return members, nil
}

func ranksByHost(ranks []Rank) map[string][]int {
	byHost := map[string][]int{}
	for number, rank := range ranks {
		key := strings.ToLower(rank.Host)
		byHost[key] = append(byHost[key], number)
	}
	return byHost
}

// hostsOf lists the hosts in order. A host's ranks lie together.
func hostsOf(ranks []Rank) []string {
	hosts := make([]string, len(ranks))
	for i, rank := range ranks {
		hosts[i] = rank.Host
	}
	return slices.Compact(hosts)
}

// mayBe reports whether a mapping's device, such as mlx5_0 or mlx5_0:1, can stand for the rank.
func (r Rank) mayBe(device string) bool {
	port := r.Device
	if device == "" || port.Name == "" {
		return true
	}
	return device == port.Name || device == fmt.Sprintf("%s:%d", port.Name, max(1, port.Port))
}
