package tuning

import (
	"slices"
	"strconv"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// knob is an option that the search may turn, and the values that it tries.
type knob struct {
	*spec.Option
	values []string
}

func doubling(from, to int) []string {
	var values []string
	for n := from; n <= to; n *= 2 {
		values = append(values, strconv.Itoa(n))
	}
	return values
}

// outwards gives the values above the one in settings, rising, and those below it, falling.
func (k knob) outwards(settings spec.Spec) [2][]string {
	var above, below []string
	current, _ := strconv.Atoi(k.Text(settings))
	for _, value := range k.values {
		if number, _ := strconv.Atoi(value); number < current {
			below = append([]string{value}, below...)
		} else if value != k.Text(settings) {
			above = append(above, value)
		}
	}
	return [2][]string{above, below}
}

// knobsOf lists what is worth turning for a test, the weightiest first. None changes what is measured.
func knobsOf(test spec.Spec) []knob {
	const mostInline = 1024
	both := []string{"false", "true"}
	var knobs []knob
	if spec.Measure.Of(test) == spec.Bandwidth {
		knobs = []knob{
			{spec.QPs.Option, doubling(1, 64)},
			{spec.PostList.Option, doubling(1, 256)},
			{spec.TxDepth.Option, doubling(8, 4096)},
			{spec.RxDepth.Option, doubling(128, 8192)},
			{spec.Reads.Option, doubling(4, 128)},
			{spec.RelaxedOrdering.Option, both},
		}
	}
	if size := test.MessageSizes()[0]; size <= mostInline {
		knobs = append(knobs, knob{spec.Inline.Option, []string{"0", strconv.FormatUint(size, 10)}})
	}
	return append(knobs,
		knob{spec.CQMod.Option, doubling(1, 256)},
		knob{spec.PostAPI.Option, []string{spec.PostSend, spec.PostExtended}},
		knob{spec.LockFree.Option, both},
	)
}

// tunable lists the options that a search may turn and a saved tuning may set.
func tunable() []*spec.Option {
	var options []*spec.Option
	// A stream of the smallest messages has every knob.
	stream := spec.Measure.Set(spec.Spec{}, spec.Bandwidth)
	for _, knob := range knobsOf(spec.Size.Set(stream, []uint64{1})) {
		options = append(options, knob.Option)
	}
	return options
}

// knobsUsed picks the tunable options out of a test's settings.
func knobsUsed(settings []result.Setting) spec.Spec {
	var used spec.Spec
	for _, option := range tunable() {
		if i := slices.IndexFunc(settings, func(s result.Setting) bool { return s.Name == option.Key() }); i >= 0 {
			used, _ = used.Parse(option.Name, settings[i].Value)
		}
	}
	return used
}

// Flags spells settings as a command line does.
func Flags(settings spec.Spec) string { return strings.Join(settings.Args(), " ") }

// turn sets one knob, and moves those that depend on it as little as they must: a list ends in a
// completion, and the queue holds two lists.
func turn(settings spec.Spec, option *spec.Option, value string) spec.Spec {
	settings, _ = settings.Parse(option.Name, value)
	list := spec.PostList.Of(settings)
	signal := spec.CQMod.Of(settings)
	depth := spec.TxDepth.Of(settings)
	switch option {
	case spec.TxDepth.Option:
		list = min(list, max(1, depth/2))
		signal = min(signal, max(1, depth/2))
	case spec.PostList.Option:
		// A completion for every request is what unordered QPs demand.
		if signal > 1 {
			signal = max(signal, list)
		}
		depth = max(depth, 2*list)
	case spec.CQMod.Option:
		depth = max(depth, 2*signal)
	default:
		return settings
	}
	settings = spec.PostList.Set(settings, list)
	settings = spec.CQMod.Set(settings, signal)
	return spec.TxDepth.Set(settings, depth)
}
