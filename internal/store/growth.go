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
	// hosts holds the recordSize of each host, and statuses the status of each test.
	hosts    []int
	statuses []result.Status
	// The run's other lists only grow, except that flows are thinned out when they are too many.
	checks, findings, prechecks, faults, flows int
	lastFlow                                   result.Flow
	// tested counts the findings of experiments, which go in before the others and so move them.
	tested int
}

// item is one element of one of a run's lists.
type item struct {
	list     string
	position int
	value    any
}

// update is what a save has to write.
type update struct {
	items []item
	// part is the run with only its new or changed hosts and tests, and its new points.
	part result.Run
	// thinned is set where the flows that were saved are no longer the run's.
	thinned bool
}

func savedWhole(run *result.Run) savedSoFar {
	saved := savedSoFar{
		begun:     true,
		points:    len(run.Points),
		checks:    len(run.Checks),
		findings:  len(run.Findings),
		tested:    result.CountTested(run.Findings),
		prechecks: len(run.Prechecks),
		faults:    len(run.Faults),
		flows:     len(run.Flows),
		hosts:     make([]int, len(run.Hosts)),
		statuses:  make([]result.Status, len(run.Tests)),
	}
	for i := range run.Hosts {
		saved.hosts[i] = recordSize(&run.Hosts[i])
	}
	for i := range run.Tests {
		saved.statuses[i] = run.Tests[i].Status
	}
	if len(run.Flows) > 0 {
		saved.lastFlow = run.Flows[len(run.Flows)-1]
	}
	return saved
}

// recordSize counts the parts of a host's record that later tests can add to, so that growth shows.
func recordSize(host *result.Host) (parts int) {
	if host.TCP != nil {
		parts++
	}
	for i := range host.Devices {
		parts += 1 + len(host.Devices[i].Ports)
	}
	return parts
}

// updateTo finds what the run has gained since it was saved.
func (s savedSoFar) updateTo(run *result.Run) update {
	u := update{part: result.Run{
		Schema:   run.Schema,
		ID:       run.ID,
		Started:  run.Started,
		Label:    run.Label,
		Command:  run.Command,
		Status:   run.Status,
		Verdict:  run.Verdict,
		Hosts:    []result.Host{},
		Tests:    []result.Test{},
		Points:   run.Points[s.points:],
		Findings: []result.Finding{},
	}}
	for i := range run.Hosts {
		if i >= len(s.hosts) || recordSize(&run.Hosts[i]) != s.hosts[i] {
			u.items = append(u.items, item{"hosts", i, &run.Hosts[i]})
			u.part.Hosts = append(u.part.Hosts, run.Hosts[i])
		}
	}
	for i := range run.Tests {
		test := &run.Tests[i]
		// Each repeat records its test anew.
		ranAgain := slices.ContainsFunc(u.part.Points, func(point result.Point) bool { return point.Test == test.Name })
		if i >= len(s.statuses) || test.Status != s.statuses[i] || ranAgain {
			u.items = append(u.items, item{"tests", i, test})
			u.part.Tests = append(u.part.Tests, *test)
		}
	}
	firstFlow := s.flows
	u.thinned = s.flows > len(run.Flows) || s.flows > 0 && run.Flows[s.flows-1] != s.lastFlow
	if u.thinned {
		firstFlow = 0
	}
	firstFinding := s.findings
	if result.CountTested(run.Findings) > s.tested {
		firstFinding = s.tested
	}
	u.items = slices.Concat(
		u.items,
		itemsFrom("checks", run.Checks, s.checks),
		itemsFrom("findings", run.Findings, firstFinding),
		itemsFrom("prechecks", run.Prechecks, s.prechecks),
		itemsFrom("faults", run.Faults, s.faults),
		itemsFrom("flows", run.Flows, firstFlow),
	)
	return u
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
	gained := s.updateTo(run)
	gained.part.Points = append(slices.Clip(gained.part.Points), running...)
	document, summary, err := encode(&gained.part)
	summary.Tests, summary.Hosts, summary.Devices = namesIn(run)
	summary.Points += s.points
	pieces := make([]string, len(gained.items))
	for i, item := range gained.items {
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
		if gained.thinned {
			w.query(nil, `DELETE FROM pieces WHERE run = ? AND list = 'flows'`, seq)
		}
		for i, item := range gained.items {
			w.query(nil, `REPLACE INTO pieces VALUES (?, ?, ?, ?)`, seq, item.list, item.position, pieces[i])
		}
	}
}

func namesIn(run *result.Run) (tests, hosts, devices []string) {
	// The database holds an empty list as [], and never as null.
	tests = []string{}
	hosts = []string{}
	devices = []string{}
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
