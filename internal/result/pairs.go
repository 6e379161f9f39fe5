package result

import (
	"cmp"
	"slices"
	"strings"
	"sync"
)

// HostPair is the two launched hosts that ran a test.
type HostPair struct {
	// Number counts the run's pairs from 1, in the order of its hosts.
	Number int    `json:"number"`
	Client string `json:"client"`
	Server string `json:"server"`
}

func (p HostPair) String() string { return p.Client + " to " + p.Server }

// suffix follows a test's name in a run of several pairs, where names must differ.
func (p HostPair) suffix() string { return ", " + p.String() }

// OwnName is the test's name without the hosts that a run of several pairs adds to it.
func (t *Test) OwnName() string {
	if t.Pair == nil {
		return t.Name
	}
	return strings.TrimSuffix(t.Name, t.Pair.suffix())
}

// Merger makes one run of what several pairs of hosts measure at once. Each pair has a Recorder of
// its own, and so need not know of the others. What it records reaches the whole run, and that
// run's watchers, as it happens.
type Merger struct {
	// mu guards whole, and each pair's running and ended.
	mu    sync.Mutex
	whole *Recorder
	// several is set where there is more than one pair, so that names must say which.
	several bool
	pairs   []*PairRecorder
	// What the run held before the pairs began stays in front.
	hostsBefore, testsBefore, pointsBefore, checksBefore int
}

// NewMerger adds so many pairs' results to a run. Until Finish, nothing else may use its recorder.
func NewMerger(whole *Recorder, pairs int) *Merger {
	return &Merger{
		whole:        whole,
		several:      pairs > 1,
		hostsBefore:  len(whole.Run.Hosts),
		testsBefore:  len(whole.Run.Tests),
		pointsBefore: len(whole.Run.Points),
		checksBefore: len(whole.Run.Checks),
	}
}

// PairRecorder records one pair's tests. Its Run holds only those, under their own names.
type PairRecorder struct {
	*Recorder
	merger *Merger
	hosts  HostPair
	// checksMerged counts the pair's checks that the whole run has.
	checksMerged int
	// running holds the points of the pair's last checkpoint.
	running []Point
	ended   bool
}

// Add begins a pair.
func (m *Merger) Add(hosts HostPair) *PairRecorder {
	m.mu.Lock()
	defer m.mu.Unlock()
	pair := &PairRecorder{merger: m, hosts: hosts}
	pair.Recorder = &Recorder{Run: New(""), Watchers: []Watcher{relay{pair}}, WantsSamples: m.whole.WantsSamples}
	m.pairs = append(m.pairs, pair)
	slices.SortFunc(m.pairs, func(a, b *PairRecorder) int { return a.hosts.Number - b.hosts.Number })
	return pair
}

// End says that the pair has recorded all that it will.
func (p *PairRecorder) End() {
	p.merger.mu.Lock()
	defer p.merger.mu.Unlock()
	p.ended = true
	p.running = nil
	p.catchUp()
}

// Finish comes after every pair has ended. It lists the results pair by pair, whichever came first,
// and as they stand at the end.
func (m *Merger) Finish() {
	run := m.whole.Run
	run.Tests = run.Tests[:m.testsBefore]
	run.Points = run.Points[:m.pointsBefore]
	run.Checks = run.Checks[:m.checksBefore]
	place := map[string]int{} // of each host, counted from 1
	for _, pair := range m.pairs {
		for _, test := range pair.Run.Tests {
			run.Tests = append(run.Tests, pair.test(test))
		}
		for _, point := range pair.Run.Points {
			run.Points = append(run.Points, pair.point(point))
		}
		for _, check := range pair.Run.Checks {
			run.Checks = append(run.Checks, pair.check(check))
		}
		for _, name := range []string{pair.hosts.Client, pair.hosts.Server} {
			place[name] = cmp.Or(place[name], len(place)+1)
		}
	}
	slices.SortStableFunc(run.Hosts[m.hostsBefore:], func(a, b Host) int { return place[a.Name] - place[b.Name] })
}

// catchUp copies what no watcher is told of: hosts, checks and failures.
func (p *PairRecorder) catchUp() {
	whole := p.merger.whole
	for _, host := range p.Run.Hosts {
		whole.AddHost(withOwnPorts(host))
	}
	for _, check := range p.Run.Checks[p.checksMerged:] {
		whole.AddChecks(p.check(check))
	}
	p.checksMerged = len(p.Run.Checks)
	for _, test := range p.Run.Tests {
		if test.Status != OK {
			*whole.testLike(p.test(test)) = p.test(test)
		}
	}
	if p.Run.Status != OK && whole.Run.Status != Interrupted {
		whole.Run.Status = p.Run.Status
	}
}

// withOwnPorts copies the lists that AddHost adds to, so that two runs do not share them.
func withOwnPorts(host Host) Host {
	host.Devices = slices.Clone(host.Devices)
	for i := range host.Devices {
		host.Devices[i].Ports = slices.Clone(host.Devices[i].Ports)
	}
	return host
}

// name is what one of the pair's tests is called in the whole run.
func (p *PairRecorder) name(test string) string {
	if test == "" || !p.merger.several {
		return test
	}
	return test + p.hosts.suffix()
}

func (p *PairRecorder) test(test Test) Test {
	test.Name = p.name(test.Name)
	test.Pair = &p.hosts
	return test
}

func (p *PairRecorder) point(point Point) Point {
	point.Test = p.name(point.Test)
	return point
}

func (p *PairRecorder) check(check Check) Check {
	check.Test = p.name(check.Test)
	return check
}

// relay is the watcher that passes one pair's events on to the whole run.
type relay struct{ *PairRecorder }

func (r relay) locked(do func(whole *Recorder)) {
	r.merger.mu.Lock()
	defer r.merger.mu.Unlock()
	r.catchUp()
	do(r.merger.whole)
}

func (r relay) TestStarted(_ *Run, test *Test) {
	r.locked(func(whole *Recorder) { whole.StartTest(r.test(*test)) })
}

// Progress is passed on for only the first pair that is under way, since there is one line to show it on.
func (r relay) Progress(progress Progress) {
	r.merger.mu.Lock()
	defer r.merger.mu.Unlock()
	first := slices.IndexFunc(r.merger.pairs, func(pair *PairRecorder) bool { return !pair.ended })
	if r.merger.pairs[first] == r.PairRecorder {
		progress.Test = r.name(progress.Test)
		r.merger.whole.Progress(progress)
	}
}

func (r relay) IntervalEnded(progress Progress, interval Interval) {
	progress.Test = r.name(progress.Test)
	r.locked(func(whole *Recorder) { whole.EndInterval(progress, interval) })
}

// Checkpoint offers every pair's running points, since each checkpoint takes the place of the last.
func (r relay) Checkpoint(_ *Run, soFar []Point) {
	r.locked(func(whole *Recorder) {
		r.running = nil
		for _, point := range soFar {
			r.running = append(r.running, r.point(point))
		}
		var all []Point
		for _, pair := range r.merger.pairs {
			all = append(all, pair.running...)
		}
		whole.Checkpoint(all...)
	})
}

func (r relay) PointEnded(_ *Run, point *Point) {
	r.locked(func(whole *Recorder) {
		r.running = nil
		whole.AddPoint(r.point(*point))
	})
}

// Found gives a finding about the path both hosts' names, so that it is not taken for another pair's.
func (r relay) Found(finding Finding) {
	finding.Test = r.name(finding.Test)
	if finding.Host == "" && r.merger.several {
		finding.Host = r.hosts.String()
	}
	r.locked(func(whole *Recorder) { whole.AddFindings(finding) })
}
