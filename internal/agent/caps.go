package agent

import (
	"sync"

	"stride/internal/engine"
	"stride/internal/spec"
)

// Caps bound what a coordinator's sessions may hold together. A server has one coordinator at work
// at a time, so they bound the whole server. Zero is no bound.
type Caps struct {
	Bytes uint64
	QPs   int
}

// DefaultCaps leave a client a quarter of the host's memory, in whole MiB.
func DefaultCaps() Caps {
	return Caps{Bytes: uint64(engine.PhysicalMemory()/4) &^ (1<<20 - 1), QPs: spec.MaxQPs}
}

// footprint is what a session takes of the host. As a float, bytes cannot overflow, whatever is asked.
type footprint struct {
	qps   int
	bytes float64
	// byWorkingSet is set where that option, and not the size, decides the bytes.
	byWorkingSet bool
}

// budget holds the sessions to the caps.
type budget struct {
	caps Caps

	mu   sync.Mutex
	held map[*footprint]bool
}

// take counts a footprint in, or says which cap it would break.
func (b *budget) take(wanted footprint) (release func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	total := wanted
	for other := range b.held {
		total.qps += other.qps
		total.bytes += other.bytes
	}
	const tooManyQPs = "the test needs %d QPs, and this end allows %d; ask for fewer, or raise its --max-qps"
	switch {
	case b.caps.QPs > 0 && total.qps > b.caps.QPs:
		return nil, spec.QPs.Errorf(tooManyQPs, total.qps, b.caps.QPs)
	case wanted.qps > spec.MaxQPs:
		return nil, spec.QPs.Errorf(tooManyQPs, wanted.qps, spec.MaxQPs)
	case b.caps.Bytes > 0 && total.bytes > float64(b.caps.Bytes):
		option := spec.Size.Option
		if wanted.byWorkingSet {
			option = spec.WorkingSet.Option
		}
		return nil, option.Errorf("the test needs %.0f bytes of buffers and queues, and this end allows %s; "+
			"ask for less, or raise its --max-memory", total.bytes, spec.FormatBytes(b.caps.Bytes))
	}
	if b.held == nil {
		b.held = map[*footprint]bool{}
	}
	b.held[&wanted] = true
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.held, &wanted)
	}, nil
}
