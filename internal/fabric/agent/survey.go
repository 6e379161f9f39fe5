package agent

import (
	"context"
	"slices"

	"stride/internal/devices"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/fabric/protocol"
	"stride/internal/gpu"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

func (a *agent) survey(_ context.Context, request protocol.SurveyRequest) (protocol.SurveyReply, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var reply protocol.SurveyReply
	a.Choices = request.Choices.Merge(a.Choices)
	infos, err := devices.List(a.System)
	if err == nil {
		reply.Offer, err = a.offer(infos)
	}
	if err != nil {
		reply.Offer = route.Offer{Facts: a.System.Facts()}
		reply.Problem = err.Error()
		reply.Cause = protocol.CauseOf(err, protocol.Device)
	}
	a.facts = reply.Offer.Facts
	if !request.Doctor {
		return reply, nil
	}
	// A port that is not in use, such as a spare without a cable, is no fault of the host's.
	survey := a.System.Survey(slices.DeleteFunc(infos, func(info rdma.Info) bool { return err == nil && a.facts.Device(info.Name) == nil })...)
	if survey.Setup != nil {
		// Whether soft0 may stand in is for the coordinator to say.
		survey.Setup.Narrowed = spec.Device.In(a.Choices) || reply.Offer.Fallback
	}
	reply.Checks = slices.DeleteFunc(diagnose.CheckHost(&survey, request.Traffic), func(check diagnose.Check) bool {
		used := slices.ContainsFunc(reply.Offer.Candidates, func(c route.Candidate) bool {
			return c.Device == check.Device && (check.Port == 0 || check.Port == c.Port)
		})
		return !check.Tripped() || check.Device != "" && !used && err == nil
	})
	return reply, nil
}

// offer applies the user's choices to the host's devices.
func (a *agent) offer(infos []rdma.Info) (route.Offer, error) {
	for _, cpu := range spec.CPUs.Of(a.Choices) {
		if !slices.Contains(engine.AllowedCPUs(), cpu) {
			allowed := a.System.Facts().AllowedCPUs
			return route.Offer{}, spec.CPUs.Errorf("stride cannot run on CPU %d there; use some of %s", cpu, allowed)
		}
	}
	if err := gpu.Check(a.Choices); err != nil {
		return route.Offer{}, protocol.WithCause(protocol.Usage, err)
	}
	own := a.conn.LocalAddr().Addr()
	offer, err := route.NewOffer(a.System, infos, a.Choices, own)
	if err == nil {
		return offer, nil
	}
	// Where the same devices would do without the other choices, those are the cause.
	plain := a.Choices.Without(spec.Port.Option, spec.GIDIndex.Option, spec.DataAddress.Option)
	if _, stillFails := route.NewOffer(a.System, infos, plain, own); stillFails == nil {
		err = protocol.WithCause(protocol.Usage, err)
	}
	return offer, err
}
