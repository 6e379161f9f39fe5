package endtoend

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"

	"stride/internal/result"
)

func listen(t *testing.T) (net.Listener, int) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func freePort(t *testing.T) int {
	t.Helper()
	listener, port := listen(t)
	_ = listener.Close()
	return port
}

// relay carries one control connection to a server, and calls before with each message's
// description (such as "client test") ahead of passing the message on.
func relay(t *testing.T, serverPort string, before func(message string)) (port int) {
	listener, port := listen(t)
	var mu sync.Mutex
	carry := func(sender string, from, to net.Conn) {
		defer func() { _ = to.(*net.TCPConn).CloseWrite() }()
		const helloSize, goodbye = 16, 1<<32 - 1
		_, err := io.CopyN(to, from, helloSize)
		for err == nil {
			header := make([]byte, 4)
			if _, err = io.ReadFull(from, header); err != nil {
				return
			}
			body := make([]byte, binary.BigEndian.Uint32(header)%goodbye)
			_, _ = io.ReadFull(from, body)
			var message struct{ Kind string }
			if json.Unmarshal(body, &message) == nil {
				mu.Lock()
				before(sender + " " + message.Kind)
				mu.Unlock()
			}
			_, err = to.Write(append(header, body...))
		}
	}
	go func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = client.Close() }()
		server, err := net.Dial("tcp", "127.0.0.1:"+serverPort)
		if err != nil {
			return
		}
		defer func() { _ = server.Close() }()
		var both sync.WaitGroup
		both.Go(func() { carry("client", client, server) })
		both.Go(func() { carry("server", server, client) })
		both.Wait()
	}()
	return port
}

// The phases are whatever a real run goes through, so a new one is covered unasked.
func TestPeerKilledOrFrozenInEachPhase(t *testing.T) {
	host := thisHost(t)
	const test = "stride send bw -d soft0 -s 64,128 -n 10 --warm-up 0s"
	var mu sync.Mutex
	phases := map[string]bool{}
	server, port := startServer(t, host, test)
	via := relay(t, port, func(message string) {
		mu.Lock()
		defer mu.Unlock()
		phases[message] = true
	})
	run(t, host, test+" --no-save -p %d 127.0.0.1", via).expect(0)
	server.wait().expect(0)
	mu.Lock()
	defer mu.Unlock()
	if len(phases) < 4 {
		t.Fatalf("the relay saw only %v", phases)
	}

	tests := map[string]func(*testing.T){}
	for phase := range phases {
		for signal, cause := range map[syscall.Signal]string{syscall.SIGKILL: "killed", syscall.SIGSTOP: "frozen"} {
			tests[cause+" on "+phase] = func(t *testing.T) {
				server, port := startServer(t, host, test)
				victims := make(chan *process, 1)
				strike := sync.OnceFunc(func() { (<-victims).signal(signal) })
				via := relay(t, port, func(message string) {
					if message == phase {
						strike()
					}
				})
				victim, survivor := server, start(t, host, test+" --no-save -p %d 127.0.0.1", via)
				if strings.HasPrefix(phase, "server") {
					victim, survivor = survivor, victim
				}
				victims <- victim
				survivor.wait().expect(1, cause, `127\.0\.0\.1`)
			}
		}
	}
	for _, victimIs := range []string{"client", "server"} {
		for signal, cause := range map[syscall.Signal]string{syscall.SIGKILL: "killed", syscall.SIGSTOP: "frozen"} {
			tests[victimIs+" "+cause+" mid-run"] = func(t *testing.T) {
				victim, port := startServer(t, host, "stride write bw -d soft0")
				survivor := start(t, host, "stride write bw -d soft0 -D forever -e --rate 100msg/s --interval 50ms --format jsonl --no-save -p %s 127.0.0.1", port)
				survivor.await(`"bandwidth_gbps"`)
				if victimIs == "client" {
					victim, survivor = survivor, victim
				}
				victim.signal(signal)
				survivor.wait().expect(1, cause)
				if signal == syscall.SIGSTOP {
					victim.signal(syscall.SIGCONT)
					victim.wait().expect(1, "this process was stopped")
				}
			}
		}
	}
	together(t, tests)
}

func TestClientStartedFirstWaits(t *testing.T) {
	host, port := thisHost(t), freePort(t)
	client := start(t, host, "stride-perf write bw -d soft0 -s 65535 -n 100 -a 127.0.0.1 -q 2 --no-save --format json -p %d", port)
	client.await("(?i)waiting")
	run(t, host, "stride-perf write bw -d soft0 -s 65535 -n 100 -q 2 -p %d", port).expect(0)
	if point := client.wait().point(); point.Messages != 200 {
		t.Errorf("2 QPs sent %d messages, want 100 each", point.Messages)
	}
}

func TestPortInUse(t *testing.T) {
	_, port := listen(t)
	for _, command := range []string{"write bw -d soft0", "serve --open"} {
		run(t, thisHost(t), "stride %s -p %d", command, port).expect(1, fmt.Sprint(port), "in use", "-p")
	}
}

func TestInterruptKeepsTheFinishedRows(t *testing.T) {
	host := thisHost(t)
	server, port := startServer(t, host, "stride write bw -d soft0")
	saved := t.TempDir() + "/run.json"
	client := start(t, host, "stride write bw -d soft0 -s 777:8M -D 300ms --rate 100msg/s --no-save --out %s -p %s 127.0.0.1", saved, port)
	client.await(" 1554 ")
	client.signal(syscall.SIGINT)
	client.wait().expect(130)
	server.wait().expect(1, "interrupted")
	document := run(t, host, "cat %s", saved).document()
	if document.Status != result.Interrupted || len(document.Points) < 2 || document.Points[0].Partial {
		t.Errorf("want an interrupted run with its finished points: %+v", document)
	}
}

func TestNoVersionInCommon(t *testing.T) {
	const futureHello = "STRIDE\x00\x63\x00\x64\x00\x00\x00\x00\x00\x00"
	listener, port := listen(t)
	client := start(t, thisHost(t), "stride write bw -d soft0 --no-save -p %d 127.0.0.1", port)
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	if _, err := io.WriteString(server, futureHello); err != nil {
		t.Fatal(err)
	}
	client.wait().expect(1, "99 to 100", "upgrade stride here")
}
