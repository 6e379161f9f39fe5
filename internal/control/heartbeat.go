package control

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// heartbeatInterval fits many beats in silenceLimit, so that a few late ones do no harm.
	heartbeatInterval = 500 * time.Millisecond
	// silenceLimit is how long a peer may send nothing before it is taken for dead.
	silenceLimit = 6 * time.Second
)

// pulse is what an end knows of its peer's life and of its own.
type pulse struct {
	sawBytes atomic.Bool // bytes have arrived since the last look

	mu       sync.Mutex
	lastLook time.Time
	// The last gap between looks that was long enough for the peer to give up.
	stoppedFor time.Duration
	resumed    time.Time
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

// listenTo counts any byte as a sign of life, since heartbeats queue behind a large message.
func (p *pulse) listenTo(r io.Reader) io.Reader {
	return readerFunc(func(b []byte) (int, error) {
		n, err := r.Read(b)
		if n > 0 {
			p.sawBytes.Store(true)
		}
		return n, err
	})
}

// recentStop notes that this process is running, and returns the length of a stop that it has
// just come out of, or 0.
func (p *pulse) recentStop() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	gap := now.Sub(p.lastLook)
	if gap >= silenceLimit-heartbeatInterval {
		p.stoppedFor = gap
		p.resumed = now
	}
	p.lastLook = now
	if now.Sub(p.resumed) > silenceLimit {
		return 0
	}
	return p.stoppedFor
}

// everyBeat calls do each heartbeatInterval until the connection ends.
func (c *Conn) everyBeat(do func()) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
			do()
		}
	}
}

func (c *Conn) sendHeartbeats() {
	// A failed write has already ended the connection.
	c.everyBeat(func() { _ = c.write(frameHeader(heartbeatFrame)) })
}

// watchForSilence counts looks, not time: while this process is stopped or starved it takes
// none, so its own absence is never held against the peer.
func (c *Conn) watchForSilence() {
	var silence time.Duration
	c.everyBeat(func() {
		c.pulse.recentStop()
		if c.pulse.sawBytes.Swap(false) || c.inbox.isFull() {
			silence = 0
			return
		}
		silence += heartbeatInterval
		if silence >= silenceLimit {
			c.end(fmt.Errorf("%s %w (no heartbeat for %v): "+
				"its process is frozen, or its host or the control network is down; check that host",
				c.peerName(), errPeerSilent, silenceLimit))
		}
	})
}
