package pair

import (
	"context"
	"net/netip"

	"stride/internal/diagnose"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// Preview is what the two hosts can tell of a test before any traffic.
type Preview struct {
	Rails []diagnose.Rail
	// Client is the client's end of the first rail. Its Address is valid only where rdma_cm would connect.
	Client route.End
	// Lacks says why the devices cannot do the test's verb, or is empty.
	Lacks string
	// Largest is the largest message that they take of it.
	Largest uint64
	// HasCeiling is set where a percentage can be judged.
	HasCeiling bool
}

// Preview chooses the ports that a test would use, and says what they can do of it.
func (c *Client) Preview(ctx context.Context, test spec.Spec) (preview Preview, err error) {
	s := &session{Client: c, test: Test{Name: "preview of " + test.Name(), Spec: test}}
	err = s.during(ctx, func() error {
		// Every device can send, so what fails here is no want of a verb.
		sends, err := s.resolve(streamOver(test, spec.Send))
		if err != nil {
			return err
		}
		preview.Rails = s.diagnoseRails(sends.Spec)
		preview.Client = s.choice.Rails[0].Client
		if !spec.RDMACM.Of(sends.Spec) {
			preview.Client.Address = netip.Addr{}
		}
		preview.HasCeiling = s.oneWayCeiling(sends.Spec, sends.Spec.Sizes()[0]) > 0
		if own, lacking := s.resolve(streamOver(test, spec.Verb.Of(test))); lacking != nil {
			preview.Lacks = lacking.Error()
		} else {
			preview.Largest, _ = tuning.LargestMessage(own.Spec, s.tuningEnds())
		}
		return nil
	})
	return preview, err
}
