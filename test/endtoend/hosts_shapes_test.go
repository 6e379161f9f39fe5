//go:build cgo && !race

package endtoend

import (
	"path/filepath"
	"testing"

	"stride/internal/host/hosttest"
)

func TestDoctorChecksEveryRailOfEveryHost(t *testing.T) {
	build := func() *hosttest.Server { return hosttest.Rails(t, 3) }
	baseline := filepath.Join(t.TempDir(), "good.yaml")
	withAgentsOn(t, "doctor --save-baseline "+baseline, threeHosts(build, nil)[:1]).expect(0, "Saved the baseline")
	doctor := "doctor --baseline " + baseline

	withAgentsOn(t, doctor, threeHosts(build, nil)).expect(0, "Path h0 to h1", "Path h2 to h1",
		`from client h0 \(mlx5_0:1\)`, `from client h2 \(mlx5_1:1\)`, `to client h2 \(mlx5_2:1\)`)

	drop := func(h *shapedHost) { h.settings = "1_DROP=both" }
	withAgentsOn(t, doctor, threeHosts(build, drop, 2)).expect(3, "stride: 1 check failed; h2: dead-port mlx5_1")

	unplug := func(h *shapedHost) {
		h.Unplug("mlx5_2")
		h.settings = "DEVICES=2"
	}
	withAgentsOn(t, doctor, threeHosts(build, unplug, 0, 1, 2)).
		expect(3, "3 checks failed; h0: baseline mlx5_2.*the baseline has this fabric port")
	withAgentsOn(t, "doctor -d mlx5_2", threeHosts(build, unplug, 1)).
		expect(3, "1 check failed; h1: devices", "Path h0 to h2")
}

func TestEachPairIsJudgedByItself(t *testing.T) {
	build := func() *hosttest.Server { return hosttest.Rails(t, 2) }
	drop := func(h *shapedHost) { h.settings = "1_DROP=both" }
	const command = "write bw -d all -n 10 -e --no-save --format json"
	run := withAgentsOn(t, command, threeHosts(build, drop, 2)).expect(3, "h2.*mlx5_1").document()
	expectPairs(t, run, "h0 to h1: ok", "h2 to h1: ok")
	if len(run.Tests[0].Rails) != 2 || len(run.Checks) != 1 || run.Checks[0].Test != "write bw, h2 to h1" {
		t.Errorf("the first pair had %d rails, and the checks are %+v", len(run.Tests[0].Rails), run.Checks)
	}
}
