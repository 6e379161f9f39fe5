package store

import (
	"cmp"
	"encoding/json"
	"slices"

	"stride/internal/result"
)

// savedSoFar is enough of what was saved of a growing run to tell what has changed since, without
// encoding any of it again.
type savedSoFar struct {
	// begun is set once the run has a row in the history.
	begun  bool
	points int
	// hosts holds the extent of each host, and statuses the status of each test.
	hosts    []int
	statuses []result.Status
	// The run's other lists only grow, except that flows are thinned out when they are too many.
	checks, findings, prechecks, faults, flows int
	lastFlow                                   result.Flow
}

// item is one element of one of a run's lists.
type item struct {
	list     string
	position int
	value    any
}

// news is what a save has to write.
type news struct {
	items []item
	// part is the run with only its new or changed hosts and tests, and its new points.
	part result.Run
	// thinned is set where the flows that were saved are no longer the run's.
	thinned bool
}

func savedWhole(run *result.Run) savedSoFar {
	saved := savedSoFar{
		begun:  true,
		points: len(run.Points), checks: len(run.Checks), findings: len(run.Findings),
		prechecks: len(run.Prechecks), faults: len(run.Faults), flows: len(run.Flows),
		hosts: make([]int, len(run.Hosts)), statuses: make([]result.Status, len(run.Tests)),
	}
	for i := range run.Hosts {
		saved.hosts[i] = extent(&run.Hosts[i])
	}
	for i := range run.Tests {
		saved.statuses[i] = run.Tests[i].Status
	}
	if len(run.Flows) > 0 {
		saved.lastFlow = run.Flows[len(run.Flows)-1]
	}
	return saved
}

// extent counts the parts of a host that later tests can add to.
func extent(host *result.Host) (parts int) {
	if host.TCP != nil {
		parts++
	}
	for i := range host.Devices {
		parts += 1 + len(host.Devices[i].Ports)
	}
	return parts
}

func (s savedSoFar) newsIn(run *result.Run) news {
	n := news{part: result.Run{
		Schema: run.Schema, ID: run.ID, Started: run.Started, Label: run.Label, Command: run.Command,
		Status: run.Status, Verdict: run.Verdict,
		Hosts: []result.Host{}, Tests: []result.Test{}, Points: run.Points[s.points:], Findings: []result.Finding{},
	}}
	for i := range run.Hosts {
		if i >= len(s.hosts) || extent(&run.Hosts[i]) != s.hosts[i] {
			n.items, n.part.Hosts = append(n.items, item{"hosts", i, &run.Hosts[i]}), append(n.part.Hosts, run.Hosts[i])
		}
	}
	for i := range run.Tests {
		test := &run.Tests[i]
		// Each repeat records its test anew.
		ranAgain := slices.ContainsFunc(n.part.Points, func(point result.Point) bool { return point.Test == test.Name })
		if i >= len(s.statuses) || test.Status != s.statuses[i] || ranAgain {
			n.items, n.part.Tests = append(n.items, item{"tests", i, test}), append(n.part.Tests, *test)
		}
	}
	if n.thinned = s.flows > len(run.Flows) || s.flows > 0 && run.Flows[s.flows-1] != s.lastFlow; n.thinned {
		s.flows = 0
	}
	n.items = slices.Concat(n.items, itemsFrom("checks", run.Checks, s.checks), itemsFrom("findings", run.Findings, s.findings),
		itemsFrom("prechecks", run.Prechecks, s.prechecks), itemsFrom("faults", run.Faults, s.faults), itemsFrom("flows", run.Flows, s.flows))
	return n
}

func itemsFrom[T any](list string, values []T, first int) (items []item) {
	for i := first; i < len(values); i++ {
		items = append(items, item{list, i, &values[i]})
	}
	return items
}

// growth encodes what the run has gained, with its running point if it has one. The change that
// it returns shares no memory with either.
func (s savedSoFar) growth(run *result.Run, running []result.Point) func(*writer) {
	news := s.newsIn(run)
	news.part.Points = append(slices.Clip(news.part.Points), running...)
	document, summary, err := encode(&news.part)
	summary.Tests, summary.Hosts, summary.Devices = namesIn(run)
	summary.Points += s.points
	pieces := make([]string, len(news.items))
	for i, item := range news.items {
		piece, pieceErr := json.Marshal(item.value)
		pieces[i] = string(piece)
		err = cmp.Or(err, pieceErr)
	}
	return func(w *writer) {
		w.err = err
		var known bool
		w.query(&known, `SELECT EXISTS (SELECT 1 FROM runs WHERE id = ?)`, summary.ID)
		if s.begun && !known {
			w.err = cmp.Or(w.err, errRemoved)
		}
		seq := w.put(document, summary, s.points)
		if news.thinned {
			w.query(nil, `DELETE FROM pieces WHERE run = ? AND list = 'flows'`, seq)
		}
		for i, item := range news.items {
			w.query(nil, `REPLACE INTO pieces VALUES (?, ?, ?, ?)`, seq, item.list, item.position, pieces[i])
		}
	}
}

func namesIn(run *result.Run) (tests, hosts, devices []string) {
	tests, hosts, devices = []string{}, []string{}, []string{}
	for i := range run.Tests {
		tests = append(tests, run.Tests[i].Name)
	}
	for i := range run.Hosts {
		hosts = append(hosts, run.Hosts[i].Name)
		for _, device := range run.Hosts[i].Devices {
			devices = append(devices, device.Name)
		}
	}
	return tests, hosts, distinct(devices)
}
