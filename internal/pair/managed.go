package pair

import (
	"fmt"
	"slices"
	"strconv"

	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// adoptRoutes puts the GIDs and MTUs that rdma_cm chose in place of ours, so that the record, the
// ceiling and a rate paced by it are those of the packets sent. It warns where a flag asked otherwise.
func (s *session) adoptRoutes() (findings []result.Finding, err error) {
	if slices.ContainsFunc(s.routes, func(ends [2]rdma.Route) bool { return ends[client].MTU == 0 || ends[server].MTU == 0 }) {
		return nil, nil
	}
	overruled := func(host, format string, args ...any) {
		findings = append(findings, result.Finding{
			ID: "rdma-cm-overruled", Severity: result.Warning, Host: host, Message: fmt.Sprintf(format, args...),
			Fix: "leave out -R; rdma_cm takes the RoCE version from cma_roce_mode, and the MTU from the interface or the subnet manager",
		})
	}
	for i, chosen := range s.routes {
		rail := &s.choice.Rails[i]
		for at, end := range [2]*route.End{&rail.Client, &rail.Server} {
			gid := chosen[at].GID
			if s.offers[at].GIDNamed && gid.Addr.IsValid() && end.GID.Addr.IsValid() && gid.Index != end.GID.Index {
				overruled(s.ends[at].host, "-x asked for GID %d of %s, and rdma_cm took %d (%s)", end.GID.Index, end, gid.Index, gid.Type)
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
			overruled("", "--mtu asked for %d, and rdma_cm took %d", wanted, mtu)
		}
	}
	return findings, nil
}
