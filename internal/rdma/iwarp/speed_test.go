package iwarp_test

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
)

// inBackground repeats turn on another goroutine until the benchmark ends.
func inBackground(b *testing.B, turn func() error) {
	var running errgroup.Group
	stopped := b.Context().Done()
	running.Go(func() error {
		for {
			select {
			case <-stopped:
				return nil
			default:
			}
			if err := turn(); err != nil {
				return err
			}
		}
	})
	b.Cleanup(func() { check(b, running.Wait()) })
}

func BenchmarkStream(b *testing.B) {
	const depth = 128
	for _, c := range []struct {
		op         rdma.Op
		size, list int
	}{{rdma.Write, 8, 64}, {rdma.Write, 4096, 32}, {rdma.Write, 65536, 1}, {rdma.Write, 65536, 8}, {rdma.Write, 1 << 20, 1}, {rdma.Read, 65536, 1}} {
		b.Run(fmt.Sprintf("%s/size=%d/list=%d", c.op, c.size, c.list), func(b *testing.B) {
			p := connected(b, soft0(false), rdma.QueueConfig{SendDepth: depth})
			inBackground(b, func() error { _, err := p.B.Queue.Poll(nil); return err })
			batch := slices.Repeat([]rdma.Request{p.A.Request(c.op, p.B.Buffer, 0, c.size)}, c.list)
			completions := make([]rdma.Completion, depth)
			b.SetBytes(int64(c.size * c.list))
			for open := 0; b.Loop(); open += c.list {
				for open+c.list > depth {
					filled, err := p.A.Queue.Poll(completions)
					open -= filled
					if err != nil {
						b.Fatal(err)
					}
				}
				if _, err := p.A.Queue.Post(batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// sendAndReceive is a Send, and the receive for its answer.
func sendAndReceive(e *conformance.End) []rdma.Request {
	return []rdma.Request{e.Request(rdma.Send, e.Buffer, 0, 2), e.Request(rdma.Receive, e.Buffer, 64, 2)}
}

// pollReceive reports whether a receive has completed.
func pollReceive(q rdma.Queue, into []rdma.Completion) (bool, error) {
	filled, err := q.Poll(into)
	return slices.ContainsFunc(into[:filled], func(c rdma.Completion) bool { return c.Received }), err
}

func BenchmarkRoundTrip(b *testing.B) {
	p := connected(b, soft0(false), rdma.QueueConfig{})
	probe := sendAndReceive(p.A)
	echo := sendAndReceive(p.B)
	ours := make([]rdma.Completion, 4)
	theirs := make([]rdma.Completion, 4)
	p.B.Post(echo[1])
	inBackground(b, func() error {
		received, err := pollReceive(p.B.Queue, theirs)
		if received {
			_, err = p.B.Queue.Post(echo)
		}
		return err
	})
	for b.Loop() {
		_, err := p.A.Queue.Post(probe)
		for received := false; err == nil && !received; {
			received, err = pollReceive(p.A.Queue, ours)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
