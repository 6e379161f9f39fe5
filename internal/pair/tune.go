package pair

import (
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// tuningEnds lists the test's ports, the initiator's first.
func (s *session) tuningEnds() []tuning.End {
	var ends []tuning.End
	first := initiators(s.test.Spec)[0]
	for _, rail := range s.choice.Rails {
		for _, side := range []protocol.Side{first, first.Other()} {
			ends = append(ends, tuning.EndOf(&s.offers[side].Facts, side.Of(rail).Device, side.Of(rail).Port))
		}
	}
	return ends
}

func (s *session) resolve(asked spec.Spec) (*tuning.Plan, error) {
	saved, err := tuning.Wanted(asked)
	if err != nil {
		return nil, err
	}
	return tuning.Resolve(tuning.Request{
		Asked:   asked,
		AtMost:  s.test.AtMost,
		Ends:    s.tuningEnds(),
		Rails:   len(s.choice.Rails),
		Ceiling: s.oneWayCeiling,
		Saved:   saved,
	})
}

func (s *session) tune() (err error) {
	asked := s.test.Spec
	if !spec.UnderLoad.Of(asked) {
		s.tuned, err = s.resolve(asked)
		return err
	}
	// Under load, the pace is the load's.
	s.tuned, err = s.resolve(asked.Without(spec.Pace.Option))
	if err != nil {
		return err
	}
	s.load, err = s.resolve(loadSpec(asked))
	return err
}

// pathOptions are those that say how packets travel, whatever they carry.
var pathOptions = []*spec.Option{
	spec.Connection.Option, spec.RDMACM.Option, spec.IPv6.Option, spec.PKey.Option, spec.MTU.Option,
	spec.ServiceLevel.Option, spec.TrafficClass.Option, spec.DSCP.Option, spec.FlowLabel.Option, spec.UDPPort.Option,
	spec.QPTimeout.Option, spec.Retries.Option, spec.RNRRetries.Option, spec.CRC.Option,
}

// streamOver is a plain stream over the same path as a test.
func streamOver(test spec.Spec, verb string, kept ...*spec.Option) spec.Spec {
	others := slices.DeleteFunc(test.Options(), func(option *spec.Option) bool {
		return slices.Contains(pathOptions, option) || slices.Contains(kept, option)
	})
	return spec.Measure.Set(spec.Verb.Set(test.Without(others...), verb), spec.Bandwidth)
}

// loadSpec is the stream beside a latency test: the same verb and number of QPs, and the same
// class unless asked otherwise.
func loadSpec(asked spec.Spec) spec.Spec {
	verb := spec.Verb.Of(asked)
	if verb == spec.Atomic {
		verb = spec.Write
	}
	load := streamOver(asked, verb,
		spec.Pace.Option, spec.QPs.Option, spec.Events.Option, spec.NoTune.Option, spec.Verify.Option)
	if spec.LoadTrafficClass.In(asked) {
		load = spec.TrafficClass.Set(load.Without(spec.DSCP.Option), spec.LoadTrafficClass.Of(asked))
	}
	if spec.LoadServiceLevel.In(asked) {
		load = spec.ServiceLevel.Set(load, spec.LoadServiceLevel.Of(asked))
	}
	return load
}
