package tuning

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// ignored lists the options that this transport has no use for. Scripts pass them to every kind of
// device, and the test means the same without them, so they are named and not refused.
func (r *resolver) ignored() []*spec.Option {
	acknowledging := []*spec.Option{spec.QPTimeout.Option, spec.Retries.Option}
	levels := []*spec.Option{spec.ServiceLevel.Option, spec.LoadServiceLevel.Option}
	var options []*spec.Option
	switch protocol := r.Ends[0].Port.Protocol; {
	case protocol == rdma.IWARP:
		return slices.Concat(levels, acknowledging, []*spec.Option{spec.RNRRetries.Option, spec.GIDIndex.Option})
	case protocol == rdma.EFA:
		if r.connection() != rdma.SRD {
			options = levels
		}
		options = append(options, spec.TrafficClass.Option, spec.LoadTrafficClass.Option, spec.IPv6.Option)
	case protocol == rdma.InfiniBand && !spec.RDMACM.Of(r.spec):
		options = append(options, spec.IPv6.Option)
	}
	if !r.traits().Acknowledged {
		options = append(options, acknowledging...)
	}
	if !r.traits().Reliable {
		options = append(options, spec.RNRRetries.Option)
	}
	return options
}

func (r *resolver) ignoredFindings() []result.Finding {
	var names []string
	for _, option := range r.ignored() {
		if option.Changed(r.Asked) {
			names = append(names, "--"+option.Name)
		}
	}
	if names == nil {
		return nil
	}
	return []result.Finding{{
		ID: "option-ignored", Severity: result.Warning, Fix: "leave out " + strings.Join(names, ", "),
		Message: fmt.Sprintf("%s over %s has no use for %s",
			r.connection(), r.Ends[0].Port.Protocol, strings.Join(names, ", ")),
	}}
}

// labelFindings warns where a flow label does not choose the source port, which is what it is mostly for.
func (r *resolver) labelFindings() []result.Finding {
	end, picksPorts := r.pickingPorts()
	if !picksPorts || !spec.FlowLabel.In(r.Asked) {
		return nil
	}
	return []result.Finding{{
		ID: "option-ignored", Severity: result.Warning, Host: end.Host, Fix: "use --qps to spread over paths",
		Message: fmt.Sprintf("%s picks its own UDP source ports, whatever --flow-label says", end),
	}}
}
