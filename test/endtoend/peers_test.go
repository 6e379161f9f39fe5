package endtoend

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"stride/internal/result"
	"stride/test/duet"
	"stride/test/lab"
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

// relay carries one control connection to a server, and calls before with the kind of each of the
// client's messages ahead of passing it on.
func relay(t *testing.T, serverPort string, before func(kind string)) (port int) {
	listener, port := listen(t)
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
		go func() {
			_, _ = io.Copy(client, server)
			_ = client.Close()
		}()
		const helloSize, goodbye = 16, 1<<32 - 1
		for _, err := io.CopyN(server, client, helloSize); err == nil; {
			header := make([]byte, 4)
			if _, err := io.ReadFull(client, header); err != nil {
				return
			}
			body := make([]byte, binary.BigEndian.Uint32(header)%goodbye)
			_, _ = io.ReadFull(client, body)
			var message struct{ Kind string }
			if json.Unmarshal(body, &message) == nil {
				before(message.Kind)
			}
			_, err = server.Write(slices.Concat(header, body))
		}
	}()
	return port
}

const phasedTest = "stride send bw -d soft0 -s 64,128 -n 10 --warm-up 0s"

// The phases are whatever a real run goes through, so a new one is covered unasked.
func TestPeerKilledOrFrozenInEachPhase(t *testing.T) {
	host := thisHost(t)
	var mu sync.Mutex
	phases := map[string]bool{}
	server, port := startServer(t, host, phasedTest)
	via := relay(t, port, func(kind string) {
		mu.Lock()
		defer mu.Unlock()
		phases[kind] = true
	})
	run(t, host, phasedTest+" --no-save -p %d 127.0.0.1", via).expect(0)
	server.wait().expect(0)
	mu.Lock()
	defer mu.Unlock()
	delete(phases, "cancel") // whether a step is cut short depends on timing
	if len(phases) < 4 {
		t.Fatalf("the relay saw only %v", phases)
	}

	tests := map[string]func(*testing.T){"coordinator frozen": frozenCoordinator}
	for _, victim := range []string{"client", "server"} {
		for signal, cause := range map[syscall.Signal]string{syscall.SIGKILL: "killed", syscall.SIGSTOP: "frozen"} {
			f := fate{host, victim, signal, cause}
			tests[victim+" "+cause+" mid-run"] = f.midRun
			for phase := range phases {
				tests[victim+" "+cause+" at "+phase] = func(t *testing.T) { f.at(t, phase) }
			}
		}
	}
	together(t, tests)
}

// The agents leave, and a scan must not hand their healthy hosts to Slurm as failed.
func frozenCoordinator(t *testing.T) {
	host := thisHost(t)
	failed := filepath.Join(t.TempDir(), "failed")
	const token = "env STRIDE_TOKEN=0123456789abcdef0123456789abcdef "
	scan := start(
		t,
		host,
		token+"stride fabric scan --launch manual --ranks 2 --listen 127.0.0.1 -d soft0 -e -s 64 -t 1 -D 1h --no-save --format jsonl --failed-hosts %s",
		failed,
	)
	address := scan.await(`--coordinator (\S+) --rank`)[1]
	var agents []*process
	for rank := range 2 {
		agents = append(
			agents,
			start(t, host, token+"stride fabric agent --coordinator %s --rank %d --name h%[2]d", address, rank),
		)
	}
	scan.await(`"event":"test"`)
	scan.signal(syscall.SIGSTOP)
	for _, agent := range agents {
		agent.wait().expect(1, "lost its coordinator")
	}
	scan.signal(syscall.SIGCONT)
	ended := scan.wait().expect(1, "stride: this process was stopped")
	if _, err := os.Stat(failed); err == nil || strings.Contains(ended.Stdout, string(result.Unreachable)) {
		t.Errorf("hosts were blamed: %v", ended)
	}
}

// fate is what happens to one end, and the cause that the other must give.
type fate struct {
	host   *lab.Guest
	victim string
	signal syscall.Signal
	cause  string
}

func (f fate) cast(client, server *process) (victim, survivor *process) {
	if f.victim == "client" {
		return client, server
	}
	return server, client
}

func (f fate) at(t *testing.T, phase string) {
	server, port := startServer(t, f.host, phasedTest)
	victims := make(chan *process, 1)
	strike := sync.OnceFunc(func() { (<-victims).signal(f.signal) })
	via := relay(t, port, func(kind string) {
		if kind == phase {
			strike()
		}
	})
	victim, survivor := f.cast(start(t, f.host, phasedTest+" --no-save -p %d 127.0.0.1", via), server)
	victims <- victim
	survivor.wait().expect(1, f.cause, `127\.0\.0\.1`)
}

func (f fate) midRun(t *testing.T) {
	server, port := startServer(t, f.host, "stride write bw -d soft0")
	client := start(
		t,
		f.host,
		"stride write bw -d soft0 -D forever -e --rate 100msg/s --interval 50ms --format jsonl --no-save -p %s 127.0.0.1",
		port,
	)
	client.await(`"bandwidth_gbps"`)
	victim, survivor := f.cast(client, server)
	victim.signal(f.signal)
	survivor.wait().expect(1, f.cause)
	if f.signal == syscall.SIGSTOP {
		victim.signal(syscall.SIGCONT)
		victim.wait().expect(1, "this process was stopped")
	}
}

func TestClientStartedFirstWaits(t *testing.T) {
	host := thisHost(t)
	port, err := duet.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	client := start(
		t,
		host,
		"stride-perf write bw -d soft0 -s 65535 -n 100 -a 127.0.0.1 -q 2 --no-save --format json -p %d",
		port,
	)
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
	client := start(
		t,
		host,
		"stride write bw -d soft0 -s 777:8M -D 300ms --rate 100msg/s --no-save --out %s -p %s 127.0.0.1",
		saved,
		port,
	)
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
