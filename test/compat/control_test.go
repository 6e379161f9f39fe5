package compat

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// helloBytes is the length of a hello, in every version. A peer sends no more until it has heard one.
const helloBytes = 16

// refusal is what this release says of such a peer.
const refusal = "has no protocol version in common with this end (it speaks 1 to 1, this end 2 to 2); " +
	"upgrade stride there"

// greet sends the first release's recorded hello, and checks that it hears one by which it can name the versions.
func greet(t *testing.T, conn net.Conn, recording string) {
	t.Helper()
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	must(conn.Write(must(os.ReadFile("testdata/v1/" + recording))[:helloBytes]))
	heard := string(must(io.ReadAll(conn)))
	if len(heard) != helloBytes || !strings.HasPrefix(heard, "STRIDE\x00\x02\x00\x02") {
		t.Errorf("the first release hears %q, want only a hello of version 2", heard)
	}
}

func withToken(t *testing.T) *user {
	u := upgraded(t, v1)
	u.env = append(u.env, "STRIDE_TOKEN=a token that is long enough")
	return u
}

func TestWhatListensRefusesTheFirstReleaseByVersion(t *testing.T) {
	u := withToken(t)
	for _, line := range []string{
		"serve --open --listen 127.0.0.1 -p 0",
		"write bw -d soft0 --listen 127.0.0.1 -p 0",
		"fabric run --launch manual --ranks 2 --pattern all-to-all -d soft0 --listen 127.0.0.1",
	} {
		server := u.command(line)
		output := bufio.NewScanner(must(server.StderrPipe()))
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		bounded, cancel := context.WithTimeout(t.Context(), time.Minute)
		context.AfterFunc(bounded, func() { _ = server.Process.Kill() })
		await := func(pattern string) []string {
			for output.Scan() {
				if found := regexp.MustCompile(pattern).FindStringSubmatch(output.Text()); found != nil {
					return found
				}
			}
			t.Fatalf("stride %s never said %q", line, pattern)
			return nil
		}
		port := await(`(?:-p |--coordinator 127.0.0.1:)(\d+)`)[1]
		greet(t, must(net.Dial("tcp", "127.0.0.1:"+port)), "pair-client.bin")
		await(regexp.QuoteMeta(refusal))
		cancel()
		_ = server.Wait() // it was killed
	}
}

func TestWhatDialsRefusesTheFirstReleaseByVersion(t *testing.T) {
	u := withToken(t)
	for _, line := range []string{"write bw -d soft0 ", "fabric agent --rank 0 --coordinator "} {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		client := u.command(line + listener.Addr().String())
		var output strings.Builder
		client.Stderr = &output
		if err := client.Start(); err != nil {
			t.Fatal(err)
		}
		greet(t, must(listener.Accept()), "pair-server.bin")
		_ = listener.Close()
		_ = client.Wait() // its exit code is checked below
		if client.ProcessState.ExitCode() != 1 || !strings.Contains(output.String(), refusal) {
			t.Errorf("stride %s: %v: %s", line, client.ProcessState, &output)
		}
	}
}
