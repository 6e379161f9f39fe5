package compat

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"regexp"
	"testing"
	"time"
)

const helloSize = 16

type message struct {
	Kind string
	Body struct{ Failure, Answer any }
}

// nextFrame returns the next message with its bytes, and passes over heartbeats.
func nextFrame(r io.Reader) (m message, frame []byte) {
	for len(frame) <= 4 {
		frame = must(io.ReadAll(io.LimitReader(r, 4)))
		frame = append(frame, must(io.ReadAll(io.LimitReader(r, int64(binary.BigEndian.Uint32(frame)))))...)
	}
	err := json.Unmarshal(frame[4:], &m)
	return must(m, err), frame
}

// The client's recorded bytes take a real server as far as a test goes without a peer for its data.
// Package pair checks the later messages, and the server's.
func TestAServerServesTheFirstReleasesClient(t *testing.T) {
	u := upgraded(t)
	server := u.command("serve --open --listen 127.0.0.1 -p 0")
	output := bufio.NewScanner(must(server.StderrPipe()))
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the test's context kills it
	var port []string
	for port == nil && output.Scan() {
		port = regexp.MustCompile(`-p (\d+)`).FindStringSubmatch(output.Text())
	}
	if port == nil {
		t.Fatal("the server named no port")
	}
	conn := must(net.Dial("tcp", "127.0.0.1:"+port[1]))
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))

	client := bytes.NewReader(u.read("pair-client.bin"))
	must(io.CopyN(conn, client, helloSize))
	if hello := must(io.ReadAll(io.LimitReader(conn, helloSize))); !bytes.HasPrefix(hello, []byte("STRIDE\x00\x01")) {
		t.Fatalf("the server's hello is %q, which leaves out version 1", hello)
	}
	for _, step := range []string{"begin", "report", "open"} {
		request, frame := nextFrame(client)
		must(conn.Write(frame))
		if reply, frame := nextFrame(conn); request.Kind != step || reply.Kind != "reply" || reply.Body.Failure != nil || reply.Body.Answer == nil {
			t.Fatalf("%s got the answer %s", request.Kind, frame[4:])
		}
	}
}
