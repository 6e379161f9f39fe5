package pair

import (
	"slices"

	"stride/internal/diagnose"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// adoptRoutes takes over what rdma_cm chose, and tunes the test again, since a paced rate follows the ceiling.
func (s *session) adoptRoutes() ([]result.Finding, error) {
	var adoption route.Adoption
	var dialled []diagnose.TakenRoute // the end that dials sets the class
	var mtus []int
	for i, chosen := range s.routes {
		rail := &s.choice.Rails[i]
		for at, end := range [2]*route.End{&rail.Client, &rail.Server} {
			taken := diagnose.TakenRoute{Host: s.ends[at].host, Port: end.String(), Route: chosen[at]}
			adoption.Adopt(end, rail.Protocol, s.offers[at].GIDNamed, taken)
			if end == &rail.Client {
				dialled = append(dialled, taken)
			}
		}
		mtus = append(mtus, min(chosen[client].MTU, chosen[server].MTU))
	}
	if slices.Contains(mtus, 0) {
		return adoption.Findings, nil
	}
	s.managedMTUs = mtus
	s.plan.Rails = s.choice.Rails
	if err := s.tune(); err != nil {
		return nil, err
	}
	mtu, overruled := adoption.OverruleMTU(s.test.Spec, spec.MTU.Of(s.tuned.Spec))
	i := slices.IndexFunc(s.tuned.Settings, func(setting result.Setting) bool { return setting.Name == mtu.Name })
	if overruled && i >= 0 {
		s.tuned.Settings[i] = mtu
	}
	s.tuned.Settings = append(s.tuned.Settings, diagnose.RouteSettings(s.test.Spec, dialled)...)
	return adoption.Findings, nil
}
