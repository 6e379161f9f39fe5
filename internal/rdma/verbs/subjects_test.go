//go:build cgo

package verbs_test

import (
	"net/netip"
	"strings"
	"testing"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/verbs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustSay(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error is %v, want it to say %q", err, phrase)
		}
	}
}

func open(t *testing.T, name string) rdma.Device {
	t.Helper()
	device, err := verbs.Provider{}.Open(name)
	must(t, err)
	t.Cleanup(func() { must(t, device.Close()) })
	return device
}

// calnicSubject uses the last GID, which on RoCE is the IPv4 one of version 2.
func calnicSubject(t *testing.T) conformance.Subject {
	t.Helper()
	gids := open(t, "calnic0").Info().Ports[0].GIDs
	return conformance.Subject{Provider: verbs.Provider{}, Name: "calnic0", GIDIndex: gids[len(gids)-1].Index}
}

// pathsTo is how from's QPs reach to's, where both are on one port.
func pathsTo(from, to *conformance.End) []rdma.Path {
	paths := from.Paths()
	port := to.Device.Info().Ports[0]
	for i, endpoint := range to.Queue.Endpoints() {
		paths[i] = addressed(paths[i], port, endpoint)
	}
	return paths
}

func addressed(path rdma.Path, port rdma.Port, endpoint rdma.Endpoint) rdma.Path {
	path.Remote = endpoint
	path.RemoteLID = port.LID
	for _, gid := range port.GIDs {
		if gid.Index == path.GIDIndex && port.GRHRequired {
			path.RemoteGID = gid.Addr
		}
	}
	return path
}

const datagramBytes = 16

func postDatagramReceive(e *conformance.End) {
	e.Post(e.Request(rdma.Receive, e.Buffer, 0, datagramBytes+int(rdma.UD.Traits().ReceivePrefix)))
}

// checkMulticast has one Send reach two members.
func checkMulticast(t *testing.T, subject conformance.Subject, group string) {
	var ends [3]*conformance.End
	for i := range ends {
		e := conformance.Open(t, subject, rdma.QueueConfig{Connection: rdma.UD})
		must(t, e.Queue.(rdma.Multicaster).Join(t.Context(), netip.MustParseAddr(group), i > 0, e.Paths()))
		postDatagramReceive(e)
		ends[i] = e
	}
	sender := ends[0]
	sender.Post(sender.Request(rdma.Send, sender.Buffer, 4096, datagramBytes))
	for _, member := range ends[1:] {
		conformance.Pair{A: sender, B: member}.Await(1, 1)
	}
	if len(sender.Received) > 0 {
		t.Error("the sender, which did not attach, received its own message")
	}
}

// checkDestinations has one QP reach several others, past the first growth of its table.
func checkDestinations(t *testing.T, subject conformance.Subject) {
	config := rdma.QueueConfig{Connection: rdma.UD}
	sender := conformance.Open(t, subject, config)
	must(t, sender.Queue.Connect(sender.Paths()))
	send := sender.Request(rdma.Send, sender.Buffer, 0, datagramBytes)
	_, err := sender.Queue.Post([]rdma.Request{send})
	mustSay(t, err, "has no peer")

	receivers := map[uint32]*conformance.End{}
	for range 3 {
		e := conformance.Open(t, subject, config)
		must(t, e.Queue.Connect(e.Paths()))
		postDatagramReceive(e)
		destination, err := sender.Queue.(rdma.Addresser).AddDestination(pathsTo(sender, e)[0])
		must(t, err)
		receivers[destination] = e
	}
	for destination, e := range receivers {
		send.Destination = destination
		sender.Sent = nil
		sender.Post(send)
		conformance.Pair{A: sender, B: e}.Await(1, 1)
	}
}
