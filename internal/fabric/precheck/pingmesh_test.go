package precheck

import (
	"errors"
	"testing"

	"stride/internal/cluster/clustertest"
	"stride/internal/fabric/plan"
	"stride/internal/flow"
	"stride/internal/result"
)

func TestTheMeshNamesOnlyTheHostsAtFault(t *testing.T) {
	for want, isCut := range map[string]func(from, to int) bool{
		"h1":     func(from, to int) bool { return from == 1 || to == 1 },
		"h2":     func(from, _ int) bool { return from == 2 },
		"h3":     func(_, to int) bool { return to == 3 },
		"h[2,4]": func(from, to int) bool { return from == 2 && to == 4 },
		"":       func(int, int) bool { return true },
	} {
		hosts := clustertest.New(t, 4, func(from, to int) float64 {
			if isCut(from, to) {
				return 0
			}
			return 400
		})
		c := Checker{Cluster: hosts, Recorder: &result.Recorder{Run: result.New("")}}
		err := c.Paths(t.Context(), plan.Prechecks{PingMesh: true})
		got := c.Recorder.Run.Prechecks
		if err != nil || len(got) != 1 || got[0].Status != "fail" || got[0].Hosts != want {
			t.Errorf("got %+v, %v; want a failure of %q", got, err, want)
		}
	}
}

func TestAPeerIsNotBlamedForAHostThatIsLostOrRefuses(t *testing.T) {
	m := newMesh()
	m.add(flow.Sample{Key: flow.Key{From: 0, To: 2}})
	m.add(flow.Sample{Key: flow.Key{From: 2, To: 1}})
	for cause, want := range map[flow.Cause][2]bool{
		flow.HostLost:        {false, true},
		flow.SenderRefused:   {true, false},
		flow.ReceiverRefused: {false, true},
		flow.Unreachable:     {true, true},
	} {
		sender, receiver := m.blame(failedPing{0, 1, cause}, func(port int) bool { return port != 1 })
		if got := [2]bool{sender, receiver}; got != want {
			t.Errorf("cause %d: got %v, want %v", cause, got, want)
		}
	}
}

func TestSourcePortsThatAreTakenBlameNobodyAndDoNotPass(t *testing.T) {
	taken := &flow.Error{Cause: flow.PortTaken, Err: errors.New("in use")}
	for want, isTaken := range map[string]func(from int) bool{
		"h2":     func(from int) bool { return from == 1 },
		"h[1-3]": func(int) bool { return true },
	} {
		c := Checker{Cluster: clustertest.New(t, 3, nil), Recorder: &result.Recorder{Run: result.New("")}}
		m := newMesh()
		for from := range 3 {
			ping := flow.Sample{Key: flow.Key{From: from, To: (from + 1) % 3}}
			if isTaken(from) {
				ping.Err = taken
			}
			m.add(ping)
		}
		c.record(pingMesh, c.meshAnswers(m, c.recordDeadRails([][]int{{0, 1, 2}}, m)))
		if got := c.Recorder.Run.Prechecks; len(got) != 1 || got[0].Status != "unknown" || got[0].Hosts != want {
			t.Errorf("got %+v, want %s unknown", got, want)
		}
	}
}

func TestADeadRailHidesNoOtherFailure(t *testing.T) {
	c := Checker{Cluster: clustertest.New(t, 4, nil), Recorder: &result.Recorder{Run: result.New("")}}
	lost := &flow.Error{Cause: flow.Unreachable, Err: errors.New("no answer")}
	m := newMesh()
	for range result.MaxFlows {
		m.add(flow.Sample{Key: flow.Key{From: 0, To: 1}, Err: lost})
	}
	m.add(flow.Sample{Key: flow.Key{From: 2, To: 3}})
	m.add(flow.Sample{Key: flow.Key{From: 3, To: 2}, Err: lost})
	c.record(pingMesh, c.meshAnswers(m, map[int]bool{0: true, 1: true}))
	if got := c.Recorder.Run.Prechecks[0]; got.Status != "fail" || got.Hosts != "h[3-4]" {
		t.Errorf("got %+v", got)
	}
}
