package pair

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/spec/spectest"
)

// remoteNode is an agent whose clock, as the coordinator sees it, is ahead by skew. The agent's times
// are shifted as they cross the connection.
func remoteNode(t *testing.T, name string, skew time.Duration) *cluster.Node {
	behind := cluster.InProcess(host.System{Sysfs: t.TempDir()}, netip.Addr{})
	t.Cleanup(behind.Close)
	handlers := control.Handlers{}
	for _, step := range []string{
		string(protocol.Describe), string(protocol.Begin), string(protocol.Queues), string(protocol.Join),
		string(protocol.Arm), string(protocol.Start), string(protocol.Await), string(protocol.Collect),
		string(protocol.Report), string(protocol.End), string(protocol.Clock),
	} {
		handlers[step] = func(ctx context.Context, session control.Session, request json.RawMessage) (any, error) {
			relayed := control.Step[json.RawMessage, json.RawMessage](step)
			reply, err := relayed.Call(ctx, behind.Client, session, 0, shiftTimes(request, -skew))
			return shiftTimes(reply, skew), err
		}
	}
	near, far := control.Pipe()
	go func() {
		_ = handlers.Serve(t.Context(), far, 16)
		_ = far.Close()
	}()
	node := new(cluster.Node)
	node.Join(near, name)
	t.Cleanup(node.Close)
	return node
}

// clockReading matches a whole message that is a time, and the fields that are.
var clockReading = regexp.MustCompile(`(^|"(?:at|now|started|ended)":)([1-9]\d*)`)

func shiftTimes(message json.RawMessage, by time.Duration) json.RawMessage {
	return clockReading.ReplaceAllFunc(message, func(field []byte) []byte {
		parts := clockReading.FindSubmatch(field)
		nanoseconds, _ := strconv.ParseInt(string(parts[2]), 10, 64)
		return fmt.Appendf(nil, "%s%d", parts[1], nanoseconds+int64(by))
	})
}

func TestPairsOfRemoteNodesRunAtOnceWhateverTheirClocks(t *testing.T) {
	a := remoteNode(t, "a", 5*time.Hour)
	b := remoteNode(t, "b", 2*time.Hour)
	c := remoteNode(t, "c", 9*time.Hour)
	test := spectest.Of(t, "send bw device=soft0 size=1K events=on bidirectional=on duration=100ms warm-up=0")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cluster.All([][2]*cluster.Node{{a, b}, {c, a}, {b, b}}, func(_ int, nodes [2]*cluster.Node) {
		rec := recorder(watcher{})
		err := Between(nodes[client], nodes[server]).Run(ctx, rec, Test{Spec: test})
		if err != nil || len(rec.Run.Points) != 1 {
			t.Errorf("%s to %s: got %v and %+v", nodes[client].Name, nodes[server].Name, err, rec.Run.Points)
			return
		}
		// A time left on another clock would stretch the window to hours.
		point := rec.Run.Points[0]
		if point.Messages == 0 || point.Seconds > time.Hour.Seconds() || len(point.Parts) != 2 {
			t.Errorf("got %+v", point)
		}
		rail := rec.Run.Tests[0].Rails[0]
		if rail.Client.Host != nodes[client].Name || rail.Server.Host != nodes[server].Name {
			t.Errorf("the ends are %+v", rail)
		}
	})
}
