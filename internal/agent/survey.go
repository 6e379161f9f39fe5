package agent

import (
	"context"
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/devices"
	"stride/internal/diagnose"
	"stride/internal/gpu"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

// survey offers the host's ports to a fabric run.
func (a *agent) survey(_ context.Context, request protocol.SurveyRequest) (protocol.SurveyReply, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var reply protocol.SurveyReply
	choices, err := a.localChoices(request.Choices)
	if err != nil {
		return reply, err
	}
	a.rankChoices = choices
	infos, err := devices.List(a.System)
	if err == nil {
		reply.Offer, err = a.offerToFabric(infos)
	}
	if err != nil {
		reply.Offer = route.Offer{Facts: a.System.Facts()}
		reply.Problem = err.Error()
		reply.Cause = control.CauseOf(err)
	}
	a.offer = reply.Offer
	if !request.Doctor && request.Baseline == nil {
		return reply, nil
	}
	survey := a.surveyChosen(infos, &reply.Offer)
	if request.Baseline != nil && !reply.Offer.Named() && !reply.Offer.Fallback {
		roles := request.Baseline.Compare(&survey).Inventory
		for i, port := range reply.Offer.Inventory {
			reply.Offer.Inventory[i] = roles.Find(port.Device, port.Number)
		}
	}
	if request.Doctor {
		reply.Checks = diagnose.CheckHostAgainst(&survey, request.Traffic, request.Baseline)
	} else {
		reply.Checks = diagnose.CheckBaseline(&survey, request.Baseline)
	}
	reply.Checks = slices.DeleteFunc(reply.Checks, func(check diagnose.Check) bool { return !check.Tripped() })
	return reply, nil
}

// checkSurveyed refuses a port that the last survey did not offer.
func (a *agent) checkSurveyed(own route.End) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return checkOffered(&a.offer, own)
}

// surveyChosen surveys all devices, since ports are judged by their neighbours. Where the user chose
// ports, it narrows the survey to those.
func (a *agent) surveyChosen(infos []rdma.Info, offer *route.Offer) host.Facts {
	var choices spec.Spec
	// Whether soft0 may stand in is for the coordinator to say.
	if offer.Named() || offer.Port != 0 || offer.Fallback {
		var names []spec.DeviceName
		for _, member := range offer.Members(0) {
			wanted := offer.Rails > 0 || offer.Port == 0 || member.Port == offer.Port
			if member.Port != 0 && wanted {
				names = append(names, spec.DeviceName{Name: member.Device, Port: member.Port})
			}
		}
		choices = spec.Device.Set(choices, names)
	}
	survey, _ := devices.Describe(infos, choices, a.System.Survey) // the names come from these devices
	return survey
}

// offerToFabric applies the user's choices to the host's devices.
func (a *agent) offerToFabric(infos []rdma.Info) (route.Offer, error) {
	if err := a.checkCPUs(a.rankChoices); err != nil {
		return route.Offer{}, err
	}
	if err := gpu.Check(a.System, a.rankChoices); err != nil {
		return route.Offer{}, control.WithCause(control.Usage, err)
	}
	offer, err := route.NewOffer(a.System, infos, a.rankChoices, a.Address)
	if err == nil {
		return offer, nil
	}
	// Where the same devices would do without the other choices, those are the cause.
	plain := a.rankChoices.Without(spec.Port.Option, spec.GIDIndex.Option, spec.DataAddress.Option)
	if _, stillFails := route.NewOffer(a.System, infos, plain, a.Address); stillFails == nil {
		err = control.WithCause(control.Usage, err)
	}
	return offer, err
}
