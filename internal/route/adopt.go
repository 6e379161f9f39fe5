package route

import (
	"cmp"
	"strconv"

	"stride/internal/diagnose"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// Adoption puts what rdma_cm chose in place of what was planned, so that a test's record and ceilings
// are those of the packets sent.
type Adoption struct {
	// MTU is the smallest that was chosen, or 0 if no route was.
	MTU int
	// Findings warn where a flag asked otherwise.
	Findings []result.Finding
}

// Adopt gives a connected end the GID that its QPs took. gidNamed is that of the end's offer.
func (a *Adoption) Adopt(end *End, protocol rdma.Protocol, gidNamed bool, taken diagnose.TakenRoute) {
	a.Findings = append(a.Findings, diagnose.IgnoredLevel(taken)...)
	if taken.MTU == 0 {
		return // the QPs were connected as planned
	}
	a.MTU = min(cmp.Or(a.MTU, taken.MTU), taken.MTU)
	if gidNamed {
		a.Findings = append(a.Findings, diagnose.OverruledGID(taken.Host, taken.Port, end.GID, taken.GID)...)
	}
	// RoCE always has a GID, though one added since the device was opened is not known.
	if taken.GID.Addr.IsValid() || protocol != rdma.RoCE {
		end.GID = taken.GID
	}
}

// OverruleMTU gives the setting that replaces the planned MTU, if rdma_cm took another.
func (a *Adoption) OverruleMTU(asked spec.Spec, planned int) (setting result.Setting, overruled bool) {
	if a.MTU == 0 || a.MTU == planned {
		return setting, false
	}
	if spec.MTU.In(asked) {
		a.Findings = append(a.Findings, diagnose.OverruledMTU(spec.MTU.Of(asked), a.MTU)...)
	}
	return result.Setting{
		Name:   spec.MTU.Key(),
		Value:  strconv.Itoa(a.MTU),
		Source: result.FromDefault,
		Why:    "rdma_cm's choice for the route",
	}, true
}
