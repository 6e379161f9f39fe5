package pair

import (
	"fmt"
	"slices"
	"testing"

	"stride/internal/engine"
	"stride/internal/host/hosttest"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func TestPollersOnOneCoreAreReported(t *testing.T) {
	cpus := engine.AllowedCPUs()
	if len(cpus) < 2 {
		t.Skip("needs two CPUs")
	}
	both := fmt.Sprintf("%d,%d", cpus[0], cpus[1])
	for _, siblings := range []string{both, ""} {
		tree := hosttest.New(t)
		tree.Sys.Write(fmt.Sprintf("devices/system/cpu/cpu%d/topology/thread_siblings_list", cpus[1]), siblings)
		c := Loopback(tree.System())
		rec := recorder(watcher{})
		err := c.Run(
			t.Context(),
			rec,
			Test{Spec: spectest.Of(t, "send bw device=soft0 size=8 iterations=5 warm-up=0 cpus="+both)},
		)
		_ = c.Close()
		reported := slices.ContainsFunc(rec.Run.Findings, func(f result.Finding) bool { return f.ID == "shared-core" })
		if err != nil || reported != (siblings != "") {
			t.Errorf("with siblings %q: got %v and %+v", siblings, err, rec.Run.Findings)
		}
	}
}
