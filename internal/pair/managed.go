package pair

import (
	"slices"
	"strconv"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// adoptRoutes puts the GIDs and MTUs that rdma_cm chose in place of ours, so that the record, the
// ceiling and a rate paced by it are those of the packets sent. It warns where a flag asked otherwise.
func (s *session) adoptRoutes() (findings []result.Finding, err error) {
	for _, taken := range slices.Concat(s.takenRoutes(client), s.takenRoutes(server)) {
		findings = append(findings, diagnose.IgnoredLevel(taken)...)
	}
	if slices.ContainsFunc(s.routes, func(ends [2]rdma.Route) bool { return ends[client].MTU == 0 || ends[server].MTU == 0 }) {
		return findings, nil
	}
	for i, chosen := range s.routes {
		rail := &s.choice.Rails[i]
		for at, end := range [2]*route.End{&rail.Client, &rail.Server} {
			gid := chosen[at].GID
			if s.offers[at].GIDNamed {
				findings = append(findings, diagnose.OverruledGID(s.ends[at].host, end.String(), end.GID, gid)...)
			}
			// RoCE always has a GID, though one added since the device was opened is not known.
			if gid.Addr.IsValid() || rail.Protocol != rdma.RoCE {
				end.GID = gid
			}
		}
		s.managedMTUs = append(s.managedMTUs, min(chosen[client].MTU, chosen[server].MTU))
	}
	s.plan.Rails = s.choice.Rails
	if err := s.tune(); err != nil {
		return nil, err
	}
	if mtu, wanted := slices.Min(s.managedMTUs), spec.MTU.Of(s.tuned.Spec); mtu != wanted {
		if i := slices.IndexFunc(s.tuned.Settings, func(setting result.Setting) bool { return setting.Name == spec.MTU.Key() }); i >= 0 {
			s.tuned.Settings[i] = result.Setting{Name: spec.MTU.Key(), Value: strconv.Itoa(mtu), Source: result.FromDefault, Why: "rdma_cm's choice for the route"}
		}
		if spec.MTU.In(s.test.Spec) {
			findings = append(findings, diagnose.OverruledMTU(wanted, mtu)...)
		}
	}
	// The end that dials sets the class.
	s.tuned.Settings = append(s.tuned.Settings, diagnose.RouteSettings(s.test.Spec, s.takenRoutes(client))...)
	return findings, nil
}

func (s *session) takenRoutes(at protocol.Side) []diagnose.TakenRoute {
	var taken []diagnose.TakenRoute
	for i, chosen := range s.routes {
		taken = append(taken, diagnose.TakenRoute{Host: s.ends[at].host, Port: at.Of(s.choice.Rails[i]).String(), Route: chosen[at]})
	}
	return taken
}
