package agent

import (
	"context"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/gds"
	"stride/internal/result"
)

// A server's token lets its holder use the NICs, and not write files as the server's user.
var errStorageOnServer = &control.Error{
	Cause:   control.Usage,
	Message: "stride serve runs no storage test; use --launch ssh or slurm, or run stride gds bench there",
}

func (a *agent) storage(ctx context.Context, request protocol.StorageRequest) (reply protocol.StorageReply, err error) {
	if a.Access != Owner {
		return reply, errStorageOnServer
	}
	job := gds.NewJob(request.Name, request.Spec)
	if err := job.Validate(); err != nil {
		return reply, err
	}
	rec := &result.Recorder{Run: result.New("")}
	job.Record(ctx, rec, a.System)
	return protocol.StorageReply{Run: *rec.Run}, nil
}
