package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stride/internal/result"
	"stride/internal/spec"
)

// Control experiments find out why a test was slow. This file has what they are made of,
// experiment_changes.go the things that can be changed, experiment_search.go the order and the
// reasoning, and experiment_findings.go the words. None of them runs anything: a Lab does.

// Role is an end of a test.
type Role string

// The roles.
const (
	ClientRole Role = "client"
	ServerRole Role = "server"
)

func (r Role) other() Role {
	if r == ClientRole {
		return ServerRole
	}
	return ClientRole
}

func (r Rail) end(role Role) End {
	if role == ClientRole {
		return r.Client
	}
	return r.Server
}

// Trial is one experiment to run.
type Trial struct {
	// Change and Description are those of the result.Experiment.
	Change, Description string
	// Spec is resolved, and has one size.
	Spec spec.Spec
	// Whole takes all the test's rails and directions. Otherwise only the case's Part runs.
	Whole bool
	// OwnQPs uses the test's own QPs, which last until the first trial that does not. Of Spec
	// it takes only the depth and the lists.
	OwnQPs bool
	// Alone, unless empty, is the end whose port sends to itself.
	Alone Role
	// HostMemory lists the ends that leave their GPUs out.
	HostMemory []Role
}

// Seen is what a trial showed.
type Seen struct {
	Gbps, CeilingGbps float64
	// Core is the least share of a core that a polling thread got, or 0 where none polls.
	Core float64
	// Took includes setting up.
	Took time.Duration
	// Err is a *spec.Error where an end refused the trial, and a context's where no time is left.
	Err error
}

// Lab runs a trial.
type Lab func(Trial) Seen

// Case is a test that experiments are to explain.
type Case struct {
	Observation
	// Part is the slowest rail, direction or path of the point, and Rail the number of its rail. Part
	// is nil where the point has only one.
	Part *result.Part
	Rail int
	// OnGPU lists the ends whose buffers are on a GPU.
	OnGPU []Role
	// OnePort is set where both ends are the same port of one host.
	OnePort bool
	// QPsGone is set where the test's own QPs have been closed.
	QPsGone bool
	// Swept lists the options of which the user has tried several values.
	Swept []*spec.Option
}

// leastExplainedBytes is the size below which a message rate is the limit to be expected.
const leastExplainedBytes = 4 << 10

// Explicable reports whether a point's share of its ceiling is one to hold against the path. It is not
// where the user held the stream back or wants no uncounted traffic, or where the point is too short
// or its messages too small.
func Explicable(test spec.Spec, point *result.Point) bool {
	const shortestSeconds = 0.002
	heldBack := spec.Pace.In(test) || spec.Window.In(test) || spec.Verify.Of(test) || spec.Multicast.Of(test)
	if heldBack || spec.Measure.Of(test) != spec.Bandwidth || spec.WarmUp.Of(test) == 0 {
		return false
	}
	slowPaths, _ := SlowPaths(point) // --paths is an experiment of its own
	measured := !point.Partial && point.Seconds >= shortestSeconds && !unsettled(point)
	return measured && point.CeilingGbps > 0 && point.SizeBytes >= leastExplainedBytes && slowPaths == nil
}

// SlowestPart gives the part with the lowest share of its ceiling, and that share. For a point
// without parts it gives nil, and the point's own.
func SlowestPart(point *result.Point) (*result.Part, float64) {
	if !partsHaveCeilings(point) {
		return nil, point.BandwidthGbps / point.CeilingGbps
	}
	slowest := &point.Parts[0]
	for i, part := range point.Parts {
		if shareOf(part) < shareOf(*slowest) {
			slowest = &point.Parts[i]
		}
	}
	return slowest, shareOf(*slowest)
}

// IsGuess reports whether a finding only guesses why a point was slow.
func IsGuess(finding result.Finding) bool {
	return !finding.Tested() && slices.Contains([]string{belowCeilingID, inFlightID, cpuBoundID}, finding.ID)
}

// Conclusion is what the experiments showed. It is the zero value where none ran.
type Conclusion struct {
	Finding result.Finding
	// settled lists the guesses that the finding takes the place of.
	settled []string
}

// Replaces reports whether the experiments have settled or refuted a guess.
func (c Conclusion) Replaces(guess result.Finding) bool {
	return IsGuess(guess) && slices.Contains(c.settled, guess.ID)
}

// notebook runs trials and keeps their record.
type notebook struct {
	lab         Lab
	experiments []result.Experiment
	// stopped is set once no more trials are to run, as when the time is up or the user has interrupted.
	stopped bool
}

func (n *notebook) run(trial Trial) Seen {
	if n.stopped {
		return Seen{Err: context.DeadlineExceeded}
	}
	seen := n.lab(trial)
	n.stopped = errors.Is(seen.Err, context.DeadlineExceeded) || errors.Is(seen.Err, context.Canceled)
	record := result.Experiment{
		Change: trial.Change, Description: trial.Description, End: string(trial.Alone),
		SizeBytes: trial.Spec.Sizes()[0], Seconds: seen.Took.Seconds(),
	}
	if len(trial.HostMemory) == 1 {
		record.End = string(trial.HostMemory[0])
	}
	switch {
	case errors.Is(seen.Err, context.DeadlineExceeded):
		record.Error = "the time for experiments ran out"
	case n.stopped:
		record.Error = "interrupted"
	case seen.Err != nil:
		record.Error = seen.Err.Error()
	default:
		record.BandwidthGbps = seen.Gbps
		record.CeilingGbps = seen.CeilingGbps
	}
	n.experiments = append(n.experiments, record)
	return seen
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*spec.Error](err)
	return refused
}

func (c Case) rail() Rail { return c.Rails[c.Rail] }

// name is an end as a finding calls it.
func (c Case) name(role Role) string {
	return fmt.Sprintf("the %s %s", role, c.rail().end(role).Facts.Name)
}

// blame makes a finding about one end.
func (c Case) blame(role Role, finding result.Finding) result.Finding {
	end := c.rail().end(role)
	finding.End = string(role)
	finding.Host = end.Facts.Name
	finding.Device = end.Device
	return finding
}
