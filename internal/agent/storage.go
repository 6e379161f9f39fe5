package agent

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/gds"
	"stride/internal/spec"
)

// storageSession is the agent's one storage benchmark. mu is held through each step.
type storageSession struct {
	mu    sync.Mutex
	bench *gds.Bench
	// release gives its memory back to the budget.
	release func()
}

func (a *agent) handleStorage(h control.Handlers) {
	type nothing = protocol.Nothing
	handleReserved(a, h, protocol.StorageOpen, a.openStorage)
	handleStorageStep(a, h, protocol.StorageFill,
		func(ctx context.Context, b *gds.Bench, _ nothing) (protocol.StorageFilled, error) { return b.Fill(ctx) })
	handleStorageStep(a, h, protocol.StorageStart,
		func(_ context.Context, b *gds.Bench, window protocol.StorageWindow) (nothing, error) {
			return nothing{}, b.Start(window)
		})
	handleStorageStep(a, h, protocol.StorageRead,
		func(ctx context.Context, b *gds.Bench, stop bool) ([]protocol.StorageReading, error) {
			return b.Read(ctx, stop)
		})
	handleStorageStep(a, h, protocol.StorageCheck,
		func(ctx context.Context, b *gds.Bench, _ nothing) (nothing, error) { return nothing{}, b.Check(ctx) })
	handleReserved(a, h, protocol.StorageClose, func(ctx context.Context, _ nothing) (nothing, error) {
		return nothing{}, a.storage.close(ctx)
	})
}

func handleStorageStep[Request, Reply any](
	a *agent, h control.Handlers, method control.Method[Request, Reply],
	step func(context.Context, *gds.Bench, Request) (Reply, error),
) {
	handleReserved(a, h, method, func(ctx context.Context, request Request) (reply Reply, err error) {
		a.storage.mu.Lock()
		defer a.storage.mu.Unlock()
		if a.storage.bench == nil {
			return reply, gds.ErrOutOfTurn
		}
		return step(ctx, a.storage.bench, request)
	})
}

func (a *agent) openStorage(ctx context.Context, request protocol.StorageRequest) (protocol.StorageLayout, error) {
	var none protocol.StorageLayout
	job := gds.NewJob("", request.Spec)
	if err := a.permitStorage(job); err != nil {
		return none, err
	}
	a.storage.mu.Lock()
	defer a.storage.mu.Unlock()
	if a.storage.bench != nil {
		return none, gds.ErrOutOfTurn
	}
	bench, err := gds.Open(ctx, job, a.System, request.Client, request.Clients)
	if err != nil {
		return none, err
	}
	// An open bench holds nothing until it is filled, so one that is refused needs no closing.
	if a.Access != Owner && bench.Layout.Files > 0 {
		return none, errFilesOnServer
	}
	a.storage.release, err = a.budget.take(footprint{bytes: bench.MemoryBytes()})
	if err != nil {
		return none, err
	}
	a.storage.bench = bench
	return bench.Layout, nil
}

var errFilesOnServer = &control.Error{
	Cause:   control.Usage,
	Message: "stride serve reads no existing files; use --launch ssh or slurm, which run as you",
}

// permitStorage keeps a server's clients to scratch files in the folders that it was started with. Its token
// lets them use the NICs, and not the files of the server's user. A folder must be named as the server names
// it, so that no link or ".." leads elsewhere.
func (a *agent) permitStorage(job gds.Job) error {
	if a.Access == Owner {
		return nil
	}
	if job.Existing {
		return errFilesOnServer
	}
	for _, target := range job.Targets {
		if slices.Contains(a.ScratchFolders, filepath.Clean(target)) && !strings.Contains(target, "..") {
			continue
		}
		allowed := "no folder"
		if len(a.ScratchFolders) > 0 {
			allowed = "only " + strings.Join(a.ScratchFolders, ", ")
		}
		return &control.Error{Cause: control.Usage, Message: fmt.Sprintf("this server lets clients measure %s, "+
			"and not %.200s; start stride serve with that folder as its --scratch, or use --launch ssh or slurm",
			allowed, target)}
	}
	hasChosen := spec.GPU.In(a.Choices)
	if hasChosen && job.Path != spec.PathHost && spec.GPU.Of(job.Spec) != spec.GPU.Of(a.Choices) {
		return spec.GPU.Errorf("this server was started with --gpu %s, and lends no other", spec.GPU.Of(a.Choices))
	}
	return nil
}

func (s *storageSession) close(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bench == nil {
		return nil
	}
	err := s.bench.Close(ctx)
	s.bench = nil
	s.release()
	return err
}
