package pair

import (
	"context"
	"errors"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/spec"
)

// These ask one launched host by itself, before it has a partner. Their errors do not name it, and are
// never the user's mistake: only the other hosts' answers can tell that.

// Describe is Client.Survey for the host at one side.
func Describe(ctx context.Context, node *cluster.Node, side protocol.Side, test spec.Spec) (host.Facts, error) {
	request := Between(node, node).beginRequest(side, "", surveyed(test))
	facts, err := protocol.Describe.Call(ctx, node.Client, node.NewSession(), protocol.SetUpTimeout(test, 0), request)
	facts.Name = node.Name
	return facts, err
}

// Precheck finds out whether a host has what a test asks of one side.
func Precheck(ctx context.Context, node *cluster.Node, side protocol.Side, test spec.Spec) error {
	session := node.NewSession()
	request := Between(node, node).beginRequest(side, "precheck of "+test.Name(), test)
	offer, err := protocol.Begin.Call(ctx, node.Client, session, protocol.SetUpTimeout(test, 0), request)
	if err == nil {
		err = protocol.CheckOffer(&offer, test)
	}
	if errors.Is(err, protocol.ErrLimitOnFallback) {
		err = control.WithCause(control.Usage, err) // as in a fabric run, it is a mistake if no host has a NIC
	}
	// A host that does not answer this fails its first test.
	end := protocol.EndRequest{Failure: control.ErrorOf(err)}
	_, _ = protocol.End.Call(context.WithoutCancel(ctx), node.Client, session, cleanUpTimeout, end)
	return err
}

// surveyed keeps those of a test's options that choose devices or shape packets, and any others that are named.
func surveyed(test spec.Spec, kept ...*spec.Option) spec.Spec {
	return streamOver(test, spec.Send, append(kept, spec.RemoteDevice.Option)...).Merge(test.Only(spec.Local))
}
