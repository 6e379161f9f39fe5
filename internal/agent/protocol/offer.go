package protocol

import (
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// CheckOffer finds what one host's offer alone can tell is wrong with a test.
func CheckOffer(offer *route.Offer, test spec.Spec) error {
	if offer.Fallback && len(test.Only(spec.Judging).Options()) > 0 {
		return ErrLimitOnFallback
	}
	// The test need only suit one port, and the ceiling of a paced one takes both ends.
	asked := test.Without(spec.Pace.Option, spec.Tuned.Option)
	var err error
	for _, candidate := range offer.Candidates {
		ends := []tuning.End{tuning.EndOf(&offer.Facts, candidate.Device, candidate.Port)}
		_, err = tuning.Resolve(tuning.Request{Asked: asked, Ends: ends})
		if err == nil {
			break
		}
	}
	return err
}
