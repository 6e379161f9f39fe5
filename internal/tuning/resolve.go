// Package tuning fills in what a user left out, within what the devices report, and says where
// each value came from. Resolve turns the spec that was asked for into a Plan that the engine can run.
// A flag comes first, then a saved tuning, then the Profile of the device's family.
//
// Search is stride tune: it measures its way to better settings, which Save keeps for --tuned.
package tuning

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// End is a port that takes part.
type End struct {
	Host   string
	Device *host.Device
	Port   *host.Port
}

// EndOf is a port that the facts describe.
func EndOf(facts *host.Facts, name string, port int) End {
	device := facts.Device(name)
	return End{Host: facts.Name, Device: device, Port: device.Port(port)}
}

func (e End) String() string { return e.Device.Name + " on " + e.Host }

// Request is a test and where it will run.
type Request struct {
	Asked spec.Spec
	// AtMost lists options of Asked that are lowered to what the devices allow, and not refused.
	AtMost []*spec.Option
	// Ends holds every port of the test. The first posts the requests, and its profile is used.
	Ends []End
	// Mutual is set where any end may post, as a fabric's ranks do. Otherwise Ends alternates between the
	// initiator and the target of each rail.
	Mutual bool
	// Rails is how many pairs of ports share a paced rate, or 0 for one.
	Rails int
	// Ceiling gives Gb/s in one direction for a size, or 0 if unknown. It may be nil.
	Ceiling func(resolved spec.Spec, size uint64) float64
	// Saved holds the user's tunings, which count only with --tuned.
	Saved []Saved
}

// Plan is a test with nothing left open.
type Plan struct {
	// Spec holds what stays the same over a sweep, and the largest depth of any size.
	Spec     spec.Spec
	Settings []result.Setting
	Findings []result.Finding
	points   map[uint64]point
}

type point struct {
	spec spec.Spec
	rate float64
}

// At is the spec as resolved for one of its sizes.
func (p *Plan) At(size uint64) spec.Spec { return p.points[size].spec }

// LinkSpec is what the links that measure a size are made from. Only placed ones differ from size to size.
func (p *Plan) LinkSpec(size uint64) spec.Spec {
	if !engine.Placed(p.Spec) || len(p.Spec.Sizes()) == 1 {
		return p.Spec
	}
	return spec.Size.Set(p.Spec, []uint64{size})
}

// Task is what each link does at a size. Its Rate is for all the links of one direction together.
func (p *Plan) Task(size uint64) engine.Task {
	task := engine.NewTask(p.At(size), size)
	task.Rate = p.points[size].rate
	return task
}

// Resolve makes a plan. It refuses, with a *spec.Error, what a device cannot do.
func Resolve(request Request) (*Plan, error) {
	allPost := spec.Measure.Of(request.Asked) == spec.Latency || spec.Bidirectional.Of(request.Asked)
	link := &resolver{Request: request, spec: request.Asked, profile: profileFor(request.Ends, allPost)}
	if spec.NoTune.Of(request.Asked) {
		link.profile = plain
	}
	link.resolveTransport()
	link.tuned = link.savedFor(link.spec.Sizes()...)
	link.resolveQueues()
	if link.err != nil {
		return nil, link.err
	}
	findings := slices.Concat(link.untunedFindings(), link.ignoredFindings(), link.labelFindings(),
		link.pagingFindings())
	plan := &Plan{Spec: link.spec, Settings: link.settings, Findings: findings, points: map[uint64]point{}}
	sizes := link.spec.Sizes()
	deepest := 0
	for _, size := range sizes {
		if _, repeated := plan.points[size]; repeated {
			continue
		}
		r := &resolver{Request: request, spec: link.spec, profile: link.profile, tuned: link.savedFor(size)}
		r.makeRoomForFlags()
		rate := r.resolvePoint(size)
		if r.err != nil {
			return nil, r.err
		}
		plan.points[size] = point{r.spec, rate}
		deepest = max(deepest, spec.TxDepth.Of(r.spec))
		for _, setting := range r.settings {
			plan.Settings = AddForSize(plan.Settings, setting, size)
		}
	}
	plan.Spec = spec.TxDepth.Set(plan.Spec, deepest)
	for _, size := range sizes {
		if err := engine.CheckBlocks(plan.LinkSpec(size)); err != nil {
			return nil, err
		}
	}
	plan.Settings = Generalise(plan.Settings, sizes)
	return plan, nil
}

// AddForSize notes that a setting holds for one more size.
func AddForSize(settings []result.Setting, setting result.Setting, size uint64) []result.Setting {
	i := slices.IndexFunc(settings, func(known result.Setting) bool {
		alike := known.Name == setting.Name && known.Value == setting.Value && known.Source == setting.Source
		return alike && known.Sizes != nil
	})
	if i < 0 {
		i = len(settings)
		settings = append(settings, setting)
	}
	settings[i].Sizes = append(settings[i].Sizes, size)
	return settings
}

// Generalise drops the list of sizes from settings that hold for all of them.
func Generalise(settings []result.Setting, sizes []uint64) []result.Setting {
	for i, setting := range settings {
		if !slices.ContainsFunc(sizes, func(size uint64) bool { return !slices.Contains(setting.Sizes, size) }) {
			settings[i].Sizes = nil
		}
	}
	return settings
}

// resolver fills in a spec one option at a time, and keeps the first refusal.
type resolver struct {
	Request
	profile  Profile
	tuned    *Saved // or nil
	spec     spec.Spec
	settings []result.Setting
	err      error
}

func (r *resolver) refuse(option *spec.Option, format string, args ...any) {
	r.err = cmp.Or(r.err, option.Errorf(format, args...))
}

// choose gives an option a value unless a flag or a saved tuning does, and records which it was.
func choose[T any](r *resolver, option spec.Typed[T], value T, source result.Source, why string) {
	switch {
	case option.In(r.Asked):
		source = result.FromFlag
		why = ""
	case r.tuned != nil && option.In(r.tuned.Settings):
		r.spec = option.Set(r.spec, option.Of(r.tuned.Settings))
		source = result.FromTuned
		why = fmt.Sprintf("found by stride tune for size %s on %s",
			spec.FormatBytes(r.tuned.SizeBytes), r.tuned.Found.Format(time.DateOnly))
	default:
		r.spec = option.Set(r.spec, value)
	}
	setting := result.Setting{Name: option.Key(), Value: option.Text(r.spec), Source: source, Why: why}
	r.settings = append(r.settings, setting)
}

// suggest is choose for a value from the profile.
func suggest[T any](r *resolver, option spec.Typed[T], value T, why string) {
	if r.profile == plain {
		choose(r, option, value, result.FromDefault, "plain setting")
		return
	}
	choose(r, option, value, result.FromProfile, fmt.Sprintf("%s, for %s", why, r.profile.Name))
}

// isFixed reports whether the user's value for an option must hold.
func (r *resolver) isFixed(option *spec.Option) bool {
	return option.In(r.Asked) && !slices.Contains(r.AtMost, option)
}

// bound lowers a chosen value to a limit, or refuses the user's.
func (r *resolver) bound(option spec.Typed[int], limit int, whose string) {
	if option.Of(r.spec) <= limit {
		return
	}
	if r.isFixed(option.Option) || limit < 1 {
		r.refuse(option.Option, "%d is more than %s allows; use at most %d", option.Of(r.spec), whose, limit)
		return
	}
	r.spec = option.Set(r.spec, limit)
	i := slices.IndexFunc(r.settings, func(s result.Setting) bool { return s.Name == option.Key() })
	setting := &r.settings[i]
	setting.Value = option.Text(r.spec)
	setting.Why = "the most that " + whose + " allows"
}

// boundByEnds applies each device's limit.
func (r *resolver) boundByEnds(option spec.Typed[int], limit func(End) int) {
	for _, end := range r.Ends {
		r.bound(option, limit(end), end.String())
	}
}

// having finds an end for which the condition is true. Where there is none, it gives the first end and false.
func (r *resolver) having(condition func(End) bool) (End, bool) {
	i := slices.IndexFunc(r.Ends, condition)
	return r.Ends[max(i, 0)], i >= 0
}

// lacking is having for an end for which the condition is false.
func (r *resolver) lacking(condition func(End) bool) (End, bool) {
	return r.having(func(end End) bool { return !condition(end) })
}
