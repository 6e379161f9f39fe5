//go:build cgo

package calnic_test

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"stride/internal/result"
	"stride/test/calnic"
	"stride/test/duet"
)

// slowQP is a link whose queues last long enough for a busy machine, and of which a QP gets 30%.
const slowQP = "PAYLOAD=64 RATE=10 QP_RATE=3"

func (h hosts) commands(args, serverFlags string, env ...string) (server, client *exec.Cmd, port int) {
	h.t.Helper()
	port, err := duet.FreePort()
	if err != nil {
		h.t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(h.t.Context(), runTimeout)
	h.t.Cleanup(cancel)
	command := func(host *calnic.Host, args string) *exec.Cmd {
		words, own := h.asStride(args + " -p " + strconv.Itoa(port))
		warmUp := slices.Index(words, "--warm-up")
		cmd := host.Command(ctx, os.Args[0], slices.Delete(words, warmUp, warmUp+2)...)
		cmd.Env = slices.Concat(cmd.Env, own, env)
		return cmd
	}
	test := strings.Join(strings.Fields(args)[:2], " ")
	return command(h.server, test+" --listen 127.0.0.1 "+serverFlags), command(h.client, args+" 127.0.0.1"), port
}

// whole checks that both ends have the points of the test and no others, and gives the client's findings of experiments.
func (h hosts) whole(ended duet.Outcome, points int) []result.Finding {
	h.t.Helper()
	if err := ended.Err(); err != nil {
		h.t.Fatal(err)
	}
	var run result.Run
	for _, end := range []duet.End{ended.Server, ended.Client} {
		run = h.document(end)
		isPartial := func(point result.Point) bool { return point.Partial }
		if run.Status != result.OK || len(run.Points) != points || slices.ContainsFunc(run.Points, isPartial) {
			h.t.Fatalf("want %d whole points, got %s", points, end.Stdout)
		}
	}
	return run.Findings[:result.CountTested(run.Findings)]
}

func TestExperimentsKeepToAServersCaps(t *testing.T) {
	h := newHosts(t, slowQP)
	findings := h.whole(h.unasked("write bw -D 50ms --repeat 2 -s 64K,128K", "--max-qps 2"), 4)
	if len(findings) != 1 {
		t.Fatalf("want one round of experiments, got %+v", findings)
	}
	for _, experiment := range findings[0].Experiments {
		if experiment.Change == "qps" && experiment.Description != "2 QPs" {
			t.Errorf("got %+v", experiment)
		}
	}
}

func TestSomeSlowTestsGetNoExperiments(t *testing.T) {
	for _, flags := range []string{"--no-experiments", "--rate 90%", "-s 1K"} {
		h := newHosts(t, slowQP)
		run := h.document(h.unasked("write bw -D 50ms "+flags, "").Client)
		if len(run.Points) != 1 || result.CountTested(run.Findings) > 0 {
			t.Errorf("%s gave %+v and %+v", flags, run.Points, run.Findings)
		}
	}
}

// The second QP to connect is the first of an experiment.
func TestAnExperimentThatGoesWrongLeavesTheResultAlone(t *testing.T) {
	for _, fault := range []string{"ERROR_AT=1 ERROR=4", "STALL_AT=1 STALL_US=30000000"} {
		h := newHosts(t, slowQP+" FAULT_QP=1 "+fault)
		ended := h.unasked("write bw -D 50ms --min-bw 1Mb/s", "")
		findings := h.whole(ended, 1)
		if verdict := h.document(ended.Client).Verdict; verdict != result.Pass || len(findings) != 1 {
			t.Fatalf("%s: got %s and %+v", fault, verdict, findings)
		}
		tried := findings[0].Experiments
		if findings[0].ID != "below-ceiling" || tried[len(tried)-1].Error == "" {
			t.Errorf("%s: got %+v", fault, findings[0])
		}
	}
}

func TestCtrlCDuringAnExperimentLosesNothing(t *testing.T) {
	h := newHosts(t, slowQP+" FAULT_QP=1 STALL_AT=1 STALL_US=30000000")
	server, client, port := h.commands("write bw -D 50ms --min-bw 1Mb/s", "")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	interruptible := exec.CommandContext(ctx, client.Path, client.Args[1:]...)
	interruptible.Env = client.Env
	interruptible.Cancel = func() error {
		_ = interruptible.Process.Signal(os.Interrupt)
		return os.ErrProcessDone // so that only the exit code counts
	}
	go func() {
		defer interrupt()
		for ctx.Err() == nil {
			if stats, _ := h.client.Stats(); stats.RC > 1 {
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	}()
	ended := duet.Run(server, interruptible, port)
	findings := h.whole(ended, 1)
	if verdict := h.document(ended.Client).Verdict; verdict != result.Pass || len(findings) != 1 {
		t.Errorf("got %s and %+v", verdict, findings)
	}
}

func TestASweepHasOneRoundOfExperimentsUnlessItReachesTheCeiling(t *testing.T) {
	if testing.Short() {
		t.Skip("it streams for seconds")
	}
	h := newHosts(t, slowQP)
	findings := h.whole(h.unasked("write bw -D 50ms -q 2,1", ""), 2)
	if len(findings) != 1 || !strings.Contains(findings[0].Test, "2") || strings.Contains(findings[0].Fix, "--qps") {
		t.Errorf("got %+v", findings)
	}
	ended := h.unasked("write bw -D 200ms -q 4,1", "")
	best := h.document(ended.Client).Points[0]
	if findings := h.whole(ended, 2); best.BandwidthGbps > 0.8*best.CeilingGbps && len(findings) > 0 {
		t.Errorf("got %+v", findings)
	}
}
