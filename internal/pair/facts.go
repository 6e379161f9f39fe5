package pair

import (
	"slices"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// hostRecords describes both hosts, with the devices that the test uses.
func (s *session) hostRecords() []result.Host {
	var records []result.Host
	for _, end := range s.ends {
		facts := s.offers[end.side].Facts
		facts.Devices = slices.DeleteFunc(slices.Clone(facts.Devices), func(device host.Device) bool {
			return !slices.ContainsFunc(s.choice.Rails, func(rail route.Rail) bool { return end.side.of(rail).Device == device.Name })
		})
		records = append(records, facts.Record())
	}
	return records
}

func (s *session) diagnoseRails(resolved spec.Spec) []diagnose.Rail {
	rails := make([]diagnose.Rail, len(s.choice.Rails))
	for i, rail := range s.choice.Rails {
		end := func(at side) diagnose.End {
			own := at.of(rail)
			return diagnose.End{Facts: &s.offers[at].Facts, Device: own.Device, Port: own.Port, GID: own.GID}
		}
		rails[i] = diagnose.Rail{Client: end(client), Server: end(server), MTU: spec.MTU.Of(resolved)}
	}
	return rails
}

func (s *session) oneWayCeiling(resolved spec.Spec, size uint64) float64 {
	return diagnose.CeilingOf(resolved.Without(spec.Bidirectional.Option), size, s.diagnoseRails(resolved)...).Gbps
}

func (s *session) addCeiling(point *result.Point) {
	resolved := s.tuned.At(point.SizeBytes)
	ceiling := diagnose.CeilingOf(resolved, point.SizeBytes, s.diagnoseRails(resolved)...)
	point.CeilingGbps, point.CeilingBound = ceiling.Gbps, ceiling.Bound
}

func (s *session) pointFindings(point *result.Point, counters [2]host.Counters) []result.Finding {
	resolved := s.tuned.At(point.SizeBytes)
	return diagnose.Findings(diagnose.Observation{
		Spec: resolved, Point: point, Rails: s.diagnoseRails(resolved), Loopback: s.sameHost(),
		ClientChanges: counters[client], ServerChanges: counters[server],
	})
}
