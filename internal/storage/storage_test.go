package storage

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/gds"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// onProgress acts once the I/O is under way.
type onProgress struct {
	result.Ignore
	do func()
}

func (o onProgress) Progress(progress result.Progress) {
	if progress.Messages > 0 {
		o.do()
	}
}

func openScratchFiles() (count int) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.Contains(target, "stride-gds-") {
			count++
		}
	}
	return count
}

// measureOnThree runs a job on three agents with one folder, and sees that they leave nothing.
func measureOnThree(
	ctx context.Context,
	t *testing.T,
	options string,
	during func([]*cluster.Node),
) (*result.Run, error) {
	t.Helper()
	clients := Clients{launched: true}
	for i := range 3 {
		node := cluster.InProcess(host.System{}, netip.Addr{})
		node.Name = fmt.Sprint("n", i)
		clients.nodes = append(clients.nodes, node)
	}
	dir := t.TempDir()
	job := gds.NewJob("", spec.Dir.Set(spectest.Of(t, "file-size=256K size=4K warm-up=0 "+options), []string{dir}))
	act := onProgress{do: sync.OnceFunc(func() { during(clients.nodes) })}
	rec := &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{act}}
	err := clients.Measure(ctx, job, rec)
	for _, node := range clients.nodes {
		node.Close()
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 || openScratchFiles() > 0 {
		t.Errorf("left %v, and %d open", left, openScratchFiles())
	}
	return rec.Run, err
}

func TestClientsShareAFolder(t *testing.T) {
	run, err := measureOnThree(
		t.Context(),
		t,
		"write=true verify=true iterations=70 threads=2",
		func([]*cluster.Node) {},
	)
	if err != nil || len(run.Points) != 1 || len(run.Hosts) != 3 {
		t.Fatalf("got %+v, %v", run, err)
	}
	point := run.Points[0]
	if point.Latency.Samples != 420 || !point.Verified || point.Storage.Clients[2].Latency.Samples != 140 ||
		point.Parts[2].Host != "n2" || fmt.Sprint(HostsOf(run.Tests[0])) != "[n0 n1 n2]" {
		t.Errorf("got %+v", point)
	}
}

func TestAnInterruptedPointKeepsItsFigures(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	run, err := measureOnThree(ctx, t, "duration=forever min-rate=0.001iops", func([]*cluster.Node) { cancel() })
	if !errors.Is(err, context.Canceled) || len(run.Points) != 1 || !run.Points[0].Partial ||
		run.Status != result.Interrupted || run.Verdict == result.Pass {
		t.Errorf("got %+v, %v", run, err)
	}
}

func TestALostClientIsNamed(t *testing.T) {
	run, err := measureOnThree(t.Context(), t, "duration=forever", func(nodes []*cluster.Node) { nodes[1].Close() })
	if err == nil || !strings.HasPrefix(err.Error(), "1 of 3 clients failed (n1)") ||
		run.Tests[0].Status != result.Failed {
		t.Errorf("got %+v, %v", run.Tests, err)
	}
}

func TestOnlyWhatAllClientsRefuseIsAMistake(t *testing.T) {
	r, _ := runOf(t, "threads=1", 2)
	refusal := &control.Error{Cause: control.Usage, Message: "no such folder"}
	for want, failures := range map[string][]error{
		"true n[0-1]: no such folder":                          {refusal, refusal},
		"false 1 of 2 clients failed (n1); n1: no such folder": {nil, refusal},
	} {
		err := r.joinFailures(failures)
		if _, isMistake := errors.AsType[*spec.Error](err); fmt.Sprint(isMistake, " ", err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
