package control

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func wantError(t *testing.T, err, want error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not mention %q", err, phrase)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pipe(t *testing.T) (*Conn, *Conn) {
	a, b := Pipe()
	t.Cleanup(func() { must(t, errors.Join(a.Close(), b.Close())) })
	return a, b
}

// rawPipe returns a Conn whose peer is played by the test.
func rawPipe(t *testing.T) (*Conn, net.Conn) {
	a, b := net.Pipe()
	conn := newConn(a, a)
	t.Cleanup(func() { must(t, errors.Join(b.Close(), conn.Close())) })
	return conn, b
}

func TestMessagesOfManySendersArriveWholeAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pipe(t)
		var senders sync.WaitGroup
		for _, kind := range []string{"x", "y", "z"} {
			senders.Go(func() {
				for i := range 100 {
					if err := a.Send(kind, i); err != nil {
						t.Error(err)
					}
				}
			})
		}
		senders.Wait()
		must(t, a.Close())
		next := map[string]int{}
		for range 300 {
			message, err := b.Receive(t.Context())
			must(t, err)
			var got int
			must(t, message.Decode(&got))
			if got != next[message.Kind] {
				t.Fatalf("%s: got %d, want %d", message.Kind, got, next[message.Kind])
			}
			next[message.Kind]++
		}
		_, err := b.Receive(t.Context())
		wantError(t, err, ErrPeerClosed)
		wantError(t, b.Send("late", nil), ErrPeerClosed)
		wantError(t, a.Send("late", nil), net.ErrClosed)
	})
}

func TestIdleConnectionLives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pipe(t)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		_, err := a.Receive(ctx)
		wantError(t, err, context.DeadlineExceeded)
		must(t, errors.Join(a.Context().Err(), b.Context().Err()))
	})
}

func TestFrozenPeerIsNoticedWithoutReceive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, _ := rawPipe(t)
		start := time.Now()
		wantError(t, conn.Send("stuck", nil), errPeerSilent, "frozen", "127.0.0.1")
		if took := time.Since(start); took != silenceLimit {
			t.Errorf("noticed after %v, want %v", took, silenceLimit)
		}
	})
}

func TestKilledPeerDiffersFromOneThatClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, peer := rawPipe(t)
		must(t, peer.Close())
		<-conn.Context().Done()
		wantError(t, context.Cause(conn.Context()), errPeerLost, "killed")
	})
}

func TestWriteEndsWhenALivePeerTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, peer := rawPipe(t)
		beats := make(chan struct{})
		go func() {
			defer close(beats)
			for err := error(nil); err == nil; time.Sleep(time.Second) {
				_, err = peer.Write(frameHeader(heartbeatFrame))
			}
		}()
		wantError(t, conn.Send("stuck", nil), errPeerSilent, "took no data")
		<-beats
	})
}

func TestSlowMessageCountsAsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, peer := rawPipe(t)
		go func() { _, _ = io.Copy(io.Discard, peer) }()
		frame, err := encodeFrame("slow", nil)
		must(t, err)
		for i := range frame {
			time.Sleep(silenceLimit - time.Second)
			_, err := peer.Write(frame[i : i+1])
			must(t, err)
		}
		_, err = conn.Receive(t.Context())
		must(t, err)
	})
}

func TestStoppedProcessBlamesItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, peer := rawPipe(t)
		conn.pulse.mu.Lock()
		conn.pulse.lastLook = time.Now().Add(-time.Minute)
		conn.pulse.mu.Unlock()
		must(t, peer.Close())
		_, err := conn.Receive(t.Context())
		wantError(t, err, ErrStopped, "1m0s")
	})
}

func TestUnreadMessagesHoldTheSenderBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pipe(t)
		const fit = maxMessageSize / (1 << 20)
		b.inbox.put(Message{Body: make([]byte, (fit-1)<<20)})
		must(t, a.Send("fills", strings.Repeat("x", 1<<20)))
		sent := make(chan error, 1)
		go func() { sent <- a.Send("waits", nil) }()
		time.Sleep(silenceLimit + time.Second)
		if len(sent) > 0 {
			t.Fatalf("the sender was not held back: %v", <-sent)
		}
		_, err := b.Receive(t.Context())
		must(t, errors.Join(err, <-sent, b.Context().Err()))
	})
}

func TestOversizeMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, peer := rawPipe(t)
		err := conn.Send("big", make([]byte, maxMessageSize))
		if err == nil || !strings.Contains(err.Error(), "16 MiB") {
			t.Errorf("sending gave %v, want the limit", err)
		}
		must(t, conn.Context().Err())
		_, err = peer.Write(frameHeader(maxMessageSize + 1))
		must(t, err)
		_, err = conn.Receive(t.Context())
		wantError(t, err, ErrProtocol, "16 MiB")
	})
}

func TestClaimedLengthCostsNoMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readMessage(bytes.NewReader(append(frameHeader(maxMessageSize), '{')))
	runtime.ReadMemStats(&after)
	wantError(t, err, io.EOF)
	if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20 {
		t.Errorf("five bytes cost %d bytes of memory", used)
	}
}

func TestWireFormat(t *testing.T) {
	frame, err := encodeFrame("k", []int{1})
	must(t, err)
	got := string(ownHello(tokenRequired).bytes()) + string(frame)
	want := "STRIDE\x00\x02\x00\x02\x00\x00\x00\x00\x02\x00" + "\x00\x00\x00\x17" + `{"kind":"k","body":[1]}`
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// FuzzStream reads a peer's bytes as a server does. What is accepted must survive being sent again.
func FuzzStream(f *testing.F) {
	frame, err := encodeFrame("spec", map[string]int{"size": 2})
	must(f, err)
	opening := ownHello(tokenAbsent).bytes()
	f.Add(bytes.Join([][]byte{opening, frameHeader(heartbeatFrame), frame, frameHeader(goodbyeFrame)}, nil))
	f.Add(bytes.Join([][]byte{opening, frame[:9]}, nil))
	f.Add([]byte(perftestOpening))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) < helloSize {
			return
		}
		if h, err := parseHello([helloSize]byte(data)); err == nil && !bytes.HasPrefix(data, h.bytes()[:helloSize-1]) {
			t.Fatalf("the hello %q was read as %+v", data[:helloSize], h)
		}
		for stream := bytes.NewReader(data[helloSize:]); ; {
			message, err := readMessage(stream)
			if err != nil {
				return
			}
			frame, err := encodeFrame(message.Kind, message.Body)
			must(t, err)
			if again, err := readMessage(bytes.NewReader(frame)); err != nil || again.Kind != message.Kind {
				t.Fatalf("%+v came back as %+v, %v", message, again, err)
			}
		}
	})
}
