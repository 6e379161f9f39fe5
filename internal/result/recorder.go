package result

import (
	"cmp"
	"slices"
	"time"
)

// CheckpointEvery is how often a running point is offered for saving, so that a process that is
// killed loses no more than that.
const CheckpointEvery = 5 * time.Second

// Watcher follows a run as it grows, to show or save it. Calls come from one goroutine at a time,
// and a watcher must not keep the run's slices.
type Watcher interface {
	// TestStarted comes once a test is connected, and again for each repeat of a suite.
	TestStarted(run *Run, test *Test)
	// Progress comes a few times a second while a point runs.
	Progress(progress Progress)
	// IntervalEnded comes for each interval where the test asked for them.
	IntervalEnded(progress Progress, interval Interval)
	// Checkpoint gives the running points as they stand. They are not among the run's points, and
	// the next Checkpoint or PointEnded takes their place.
	Checkpoint(run *Run, soFar []Point)
	// PointEnded comes after the point was added to the run.
	PointEnded(run *Run, point *Point)
	// Found comes for each new finding.
	Found(finding Finding)
}

// Progress says how far a point has come.
type Progress struct {
	Test      string  `json:"test"`
	Repeat    int     `json:"repeat"`
	SizeBytes uint64  `json:"size_bytes"`
	Messages  uint64  `json:"messages"`
	Seconds   float64 `json:"seconds"`
	// Share runs from 0 to 1, and stays 0 where the point has no set end.
	Share float64 `json:"share"`
}

// Ignore is a Watcher that does nothing. Embed it to follow only some events.
type Ignore struct{}

// TestStarted does nothing.
func (Ignore) TestStarted(*Run, *Test) {}

// Progress does nothing.
func (Ignore) Progress(Progress) {}

// IntervalEnded does nothing.
func (Ignore) IntervalEnded(Progress, Interval) {}

// Checkpoint does nothing.
func (Ignore) Checkpoint(*Run, []Point) {}

// PointEnded does nothing.
func (Ignore) PointEnded(*Run, *Point) {}

// Found does nothing.
func (Ignore) Found(Finding) {}

// Recorder builds a run and tells its watchers. It is not safe for concurrent use.
type Recorder struct {
	Run      *Run
	Watchers []Watcher
	// WantsSamples has latency tests give each point's single samples.
	WantsSamples bool
}

// AddHost records a host, or adds what is new to the one of that name. Each test describes only
// the ports that it uses.
func (r *Recorder) AddHost(host Host) {
	i := slices.IndexFunc(r.Run.Hosts, func(known Host) bool { return known.Name == host.Name })
	if i < 0 {
		r.Run.Hosts = append(r.Run.Hosts, host)
		return
	}
	known := &r.Run.Hosts[i]
	known.TCP = cmp.Or(known.TCP, host.TCP)
	for _, device := range host.Devices {
		n := slices.IndexFunc(known.Devices, func(d Device) bool { return d.Name == device.Name })
		if n < 0 {
			known.Devices = append(known.Devices, device)
			continue
		}
		ports := &known.Devices[n].Ports
		for _, port := range device.Ports {
			if !slices.ContainsFunc(*ports, func(p Port) bool { return p.Number == port.Number }) {
				*ports = append(*ports, port)
			}
		}
	}
}

// StartTest records a test that is about to measure. A repeat keeps an earlier failure.
func (r *Recorder) StartTest(test Test) {
	known := r.testLike(test)
	test.Status = known.Status
	test.Error = known.Error
	*known = test
	for _, watcher := range r.Watchers {
		watcher.TestStarted(r.Run, known)
	}
}

// EndTest records that a test, started or not, failed or was interrupted.
func (r *Recorder) EndTest(test Test, status Status, cause error) {
	known := r.testLike(test)
	if known.Status == OK {
		known.Status = status
		if status == Failed {
			known.Error = cause.Error()
		}
	}
	if r.Run.Status != Interrupted {
		r.Run.Status = status
	}
}

// testLike finds the run's test of that name, and adds it if there is none.
func (r *Recorder) testLike(test Test) *Test {
	if r.Run.Test(test.Name) == nil {
		test.Status = OK
		r.Run.Tests = append(r.Run.Tests, test)
	}
	return r.Run.Test(test.Name)
}

// Progress passes progress on.
func (r *Recorder) Progress(progress Progress) {
	for _, watcher := range r.Watchers {
		watcher.Progress(progress)
	}
}

// EndInterval passes an interval on.
func (r *Recorder) EndInterval(progress Progress, interval Interval) {
	for _, watcher := range r.Watchers {
		watcher.IntervalEnded(progress, interval)
	}
}

// Checkpoint offers what the running points have measured so far to the watchers that save.
func (r *Recorder) Checkpoint(soFar ...Point) {
	for i := range soFar {
		soFar[i].Partial = true
		r.placeInSweep(&soFar[i])
	}
	for _, watcher := range r.Watchers {
		watcher.Checkpoint(r.Run, soFar)
	}
}

// placeInSweep gives a point its test's swept values, so that it can be read by itself.
func (r *Recorder) placeInSweep(point *Point) {
	if test := r.Run.Test(point.Test); test != nil && len(test.Swept) > 0 {
		point.Sweep = test.SweepName()
		point.Swept = test.Swept
	}
}

// AddPoint records a point.
func (r *Recorder) AddPoint(point Point) {
	r.placeInSweep(&point)
	r.Run.Points = append(r.Run.Points, point)
	for _, watcher := range r.Watchers {
		watcher.PointEnded(r.Run, &r.Run.Points[len(r.Run.Points)-1])
	}
}

// AddChecks records limits that were judged, and keeps the run's verdict at the worst of them.
func (r *Recorder) AddChecks(checks ...Check) {
	order := []Verdict{"", Pass, Inconclusive, Fail}
	for _, check := range checks {
		r.Run.Checks = append(r.Run.Checks, check)
		if slices.Index(order, check.Verdict) > slices.Index(order, r.Run.Verdict) {
			r.Run.Verdict = check.Verdict
		}
	}
}

// AddFindings records findings, each once per test, host and device.
func (r *Recorder) AddFindings(findings ...Finding) {
	for _, finding := range findings {
		isRepeat := func(known Finding) bool {
			samePlace := known.Host == finding.Host && known.Device == finding.Device
			sameKind := known.ID == finding.ID && known.Tested() == finding.Tested()
			return sameKind && known.Test == finding.Test && samePlace
		}
		if slices.ContainsFunc(r.Run.Findings, isRepeat) {
			continue
		}
		r.Run.Findings = WithFinding(r.Run.Findings, finding)
		for _, watcher := range r.Watchers {
			watcher.Found(finding)
		}
	}
}
