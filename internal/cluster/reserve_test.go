package cluster

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stride/internal/agent"
	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/spec"
)

// turnServer is a server with one turn, which a client holds until it leaves.
type turnServer struct {
	id   string
	turn chan struct{}
}

func newTurnServer(id string) turnServer { return turnServer{id, make(chan struct{}, 1)} }

func (s turnServer) serve(conn *control.Conn) {
	handlers := control.Handlers{}
	protocol.Identify.Handle(handlers, func(context.Context, protocol.Nothing) (protocol.Identity, error) {
		return protocol.Identity{ID: s.id}, nil
	})
	protocol.Reserve.Handle(handlers, func(ctx context.Context, nothing protocol.Nothing) (protocol.Nothing, error) {
		select {
		case s.turn <- struct{}{}:
			context.AfterFunc(conn.Context(), func() { <-s.turn })
		case <-ctx.Done():
		}
		time.Sleep(time.Second) // the other coordinator gets to ask meanwhile
		return nothing, nil
	})
	_ = handlers.Serve(context.Background(), conn, 8)
}

// connectedTo calls its servers a, b, and so on.
func connectedTo(servers ...func(*control.Conn)) *Cluster {
	c := new(Cluster)
	for i, serve := range servers {
		ours, theirs := control.Pipe()
		go serve(theirs)
		n := new(Node)
		n.Join(ours, string(rune('a'+i)))
		c.Nodes = append(c.Nodes, n)
	}
	return c
}

func realAgent(access agent.Access) func(*control.Conn) {
	return func(conn *control.Conn) {
		_ = agent.Serve(context.Background(), conn, agent.Options{Access: access})
		_ = conn.Close()
	}
}

func TestCoordinatorsWithHostsInOppositeOrdersTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := newTurnServer("x")
		y := newTurnServer("y")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var coordinators sync.WaitGroup
		for _, c := range []*Cluster{connectedTo(x.serve, y.serve), connectedTo(y.serve, x.serve)} {
			coordinators.Go(func() {
				defer c.Close()
				if err := c.reserveServers(ctx, Config{}); err != nil || len(x.turn)+len(y.turn) != 2 {
					t.Errorf("got %v, and %d turns", err, len(x.turn)+len(y.turn))
				}
			})
		}
		coordinators.Wait()
		time.Sleep(time.Minute)
	})
}

func TestALongWaitForOneServerLosesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy := newTurnServer("!") // it sorts before any real ID
		busy.turn <- struct{}{}
		time.AfterFunc(25*time.Minute, func() { <-busy.turn })
		c := connectedTo(busy.serve, realAgent(agent.TokenHolder))
		defer c.Close()
		if err := errors.Join(c.reserveServers(t.Context(), Config{}), c.Absent()); err != nil {
			t.Error(err)
		}
	})
}

func TestServersThatCannotBeReservedAreTheUsersMistake(t *testing.T) {
	x := newTurnServer("x")
	for want, c := range map[string]*Cluster{
		"a and b are the same server": connectedTo(x.serve, x.serve),
		"without --open":              connectedTo(realAgent(agent.Guest)),
	} {
		err := c.reserveServers(t.Context(), Config{})
		if _, mistake := errors.AsType[*spec.Error](err); !mistake || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		c.Close()
	}
}
