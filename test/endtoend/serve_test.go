package endtoend

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/test/lab"
)

const shortTest = "stride write bw -d soft0 -n 10 --no-save 127.0.0.1"

func TestServeAdmitsOnlyHoldersOfItsToken(t *testing.T) {
	here := thisHost(t)
	config := t.TempDir()
	sameHome := "env XDG_CONFIG_HOME=" + config
	file := filepath.Join(config, "stride", "token")
	server, port := startServer(t, here, "%s stride serve", sameHome)
	server.await("Created a token in " + regexp.QuoteMeta(file))

	run(t, here, "%s -p %s", shortTest, port).expect(1, "the client has none", "--token-file")
	run(t, here, "env STRIDE_TOKEN=not-the-servers-token %s -p %s", shortTest, port).expect(1, "different tokens")
	run(t, here, "%s %s -p %s", sameHome, shortTest, port).expect(0)
	run(t, here, "%s -p %s --token-file %s", shortTest, port, file).expect(0)
	run(t, here, "env STRIDE_TOKEN=$(cat %s) %s -p %s", file, shortTest, port).expect(0)

	server.signal(syscall.SIGTERM)
	log := server.wait().expect(130, "turned away.*turned away.*done.*done.*done")
	if secret := strings.TrimSpace(here.Must(t, "cat "+file)); strings.Contains(log.Stdout+log.Stderr, secret) {
		t.Errorf("the server printed its token: %v", log)
	}

	// The default file does not close a one-shot server or keep a client from one, but a named token does.
	server, port = startServer(t, here, "%s stride write bw -d soft0", sameHome)
	run(t, here, "%s -p %s --token-file %s", shortTest, port, file).expect(1, "the server is open")
	run(t, here, "%s %s -p %s", sameHome, shortTest, port).expect(0)
	server.wait().expect(0)
}

func TestServeRunsOneTestAtATime(t *testing.T) {
	here := thisHost(t)
	server, port := startServer(t, here, "stride serve --open")
	endless := func() *process {
		return start(t, here, "stride write bw -d soft0 -D forever -e --rate 100msg/s --no-save -p %s 127.0.0.1", port)
	}
	first := endless()
	server.await("began")
	second := endless()
	second.await("waiting behind 1 test")
	third := start(t, here, "%s -p %s", shortTest, port)
	third.await("waiting behind 2 tests")

	second.signal(syscall.SIGINT)
	second.wait().expect(130)
	third.await("waiting behind 1 test")
	first.signal(syscall.SIGKILL)
	third.wait().expect(0)
	server.await("began.*failed.*killed.*began.*done")

	last := endless()
	server.await("done.*began")
	server.signal(syscall.SIGINT)
	last.wait().expect(1, "server")
	server.wait().expect(130)
}

func TestServersOutlastStrangersAndKeepTheirCaps(t *testing.T) {
	here := thisHost(t)
	for _, command := range []string{"serve --open", "write bw"} {
		server, port := startServer(t, here, "stride %s --max-memory 16M --max-qps 4", command)
		for _, junk := range []string{"", "\x00", "GET / HTTP/1.1\r\n\r\n", strings.Repeat("\x1b[2J", 1000)} {
			// Each stays connected until the test ends.
			stranger, err := net.Dial("tcp", "127.0.0.1:"+port)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = stranger.Close() })
			_, _ = io.WriteString(stranger, junk)
		}
		ran := run(t, here, "%s -p %s -q 5", shortTest, port)
		ran.expect(max(ran.Exit, 1), "--max-qps")
		if command == "write bw" {
			if log := server.wait(); strings.Contains(log.Stderr, "\x1b") {
				t.Errorf("a stranger's escape codes reached the terminal: %v", log)
			}
			continue
		}
		ran = run(t, here, "%s -p %s -s 32M", shortTest, port)
		ran.expect(max(ran.Exit, 1), "--max-memory")
		run(t, here, "%s -p %s -q 4", shortTest, port).expect(0)
	}
}

func TestServeIsLevelAfterAThousandTests(t *testing.T) {
	if testing.Short() {
		t.Skip("a thousand tests take a while")
	}
	checkLevel(t, thisHost(t), "soft0", 1000)
}

// checkLevel runs tests of every kind against one server, each on its own TLS connection. Every
// tenth is refused half-way through its set-up.
func checkLevel(t *testing.T, here *lab.Guest, device string, tests int) {
	server, port := startServer(t, here, "env STRIDE_TOKEN=token-of-this-test stride serve --max-qps 4 -d %s", device)
	runTests := func(n int) {
		for i := range n {
			options := []string{"verb", []string{"send", "write", "read"}[i%3], "measure", []string{"bw", "lat"}[i%2],
				"device", device, "iterations", "2", "warm-up", "0s", "size", "4K"}
			refused := i%10 == 0
			if refused {
				options = append(options, "qps", "5")
			}
			if err := runInProcess(t, port, options); (err != nil) != refused {
				t.Fatalf("test %d (%v): %v", i, options, err)
			}
		}
	}
	// The first dozen tests double the heap, and the runtime's pool of threads grows for longer.
	first := max(tests/5, 15)
	runTests(first)
	before := usageOf(t, server.ID)
	runTests(tests - first)
	after := usageOf(t, server.ID)
	t.Logf("after %d tests %+v, after %d %+v", first, before, tests, after)
	if after.Descriptors > before.Descriptors+2 || after.Threads > before.Threads+6 ||
		after.Mappings > before.Mappings+30 ||
		after.HeapKiB > before.HeapKiB+8<<10 ||
		after.PinnedKiB != 0 {
		t.Error("the server has grown")
	}
}

func runInProcess(t *testing.T, port string, options []string) (err error) {
	var test spec.Spec
	for i := 0; i < len(options); i += 2 {
		if test, err = test.Parse(options[i], options[i+1]); err != nil {
			t.Fatal(err)
		}
	}
	conn, err := control.Dial(t.Context(), "127.0.0.1:"+port, control.DialOptions{Token: "token-of-this-test"})
	if err != nil {
		t.Fatal(err)
	}
	client := pair.NewClient(conn, host.System{})
	defer func() { _ = client.Close() }()
	return client.Run(t.Context(), &result.Recorder{Run: result.New("")}, pair.Test{Spec: test})
}

type usage struct{ Descriptors, Threads, Mappings, HeapKiB, PinnedKiB int }

func usageOf(t *testing.T, pid int) usage {
	read := func(name string) string {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	field := func(name string) int {
		value, _ := strconv.Atoi(regexp.MustCompile(name + `:\s+(\d+)`).FindStringSubmatch(read("status"))[1])
		return value
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	if err != nil {
		t.Fatal(err)
	}
	return usage{
		len(descriptors),
		field("Threads"),
		strings.Count(read("maps"), "\n"),
		field("RssAnon"),
		field("VmPin"),
	}
}
