package endtoend

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"stride/internal/result"
	"stride/internal/spec/spectest"
	"stride/internal/tuning"
)

// scratchUser runs stride with a history and a library of its own.
func scratchUser(t *testing.T) (dir, stride string) {
	dir = t.TempDir()
	return dir, fmt.Sprintf("env XDG_CONFIG_HOME=%s XDG_DATA_HOME=%[1]s stride", dir)
}

func testsOfRun(run *result.Run) (tests []string) {
	for _, test := range run.Tests {
		tests = append(tests, fmt.Sprint(test.Name, " ", test.Status, " ", test.Spec.Args()))
	}
	return tests
}

func TestAMixedSuiteIsSavedRunAndRerun(t *testing.T) {
	here := thisHost(t)
	dir, stride := scratchUser(t)
	for _, command := range []string{
		"fabric run --pattern incast -s 4K -d soft0 --verify --beside all-to-all",
		"gds bench " + dir + " --file-size 1M --write", "write bw -s 4K", "fabric run --pattern bisection -s 4K",
	} {
		run(t, here, "%s suite save mixed -- %s", stride, command).expect(0, "Added")
	}
	run(t, here, "%s suite save mixed --remove 'bisection size=4K'", stride).expect(0, "Removed")
	const runMixed = "%s suite run mixed --launch local --ranks 2 -n 2 -s 4K --repeat 2 --format json"
	first := run(t, here, runMixed, stride).expect(0).document()
	if len(first.Tests) != 6 || len(first.Points) != 12 ||
		!strings.HasPrefix(strings.Join(first.Command, " "), "stride suite run mixed --launch") {
		t.Fatalf("%q made %d points of %q", first.Command, len(first.Points), testsOfRun(first))
	}
	// The second rerun has only the first one's record of the launcher.
	for range 2 {
		again := run(t, here, "%s history rerun --format json", stride).expect(0).document()
		if len(again.Points) != 12 || again.Points[11].Fabric.Ranks != 2 ||
			!slices.Equal(testsOfRun(again)[1:], testsOfRun(first)[1:]) {
			t.Fatalf("the rerun made %d points of\n%q\nand the run of\n%q",
				len(again.Points), testsOfRun(again), testsOfRun(first))
		}
	}
	fabric := run(t, here, "%s fabric run mixed --launch local --ranks 2 -n 2 -s 4K --repeat 1 --format json", stride)
	if tests := fabric.expect(0, "Leaving out 2 tests").document().Tests; len(tests) != 4 {
		t.Errorf("fabric run made %d tests", len(tests))
	}
}

func TestARerunTakesNoProgramOrOutputFromAResult(t *testing.T) {
	here := thisHost(t)
	dir, stride := scratchUser(t)
	out := filepath.Join(dir, "check.json")
	const check = "%s fabric check --launch local --ranks 2 --cross-rail --agent-path %s/stride --out %s"
	run(t, here, check, stride, home, out).expect(0)
	run(t, here, "%s history rerun --dry-run", stride).
		expect(0, `stride fabric check --cross-rail=true --launch=local --ranks=2\s*$`)
	if err := os.Remove(out); err != nil {
		t.Fatal(err)
	}
	again := run(t, here, "%s history rerun --format json", stride).expect(0).document()
	if _, err := os.Stat(out); err == nil || len(again.Prechecks) == 0 {
		t.Errorf("the rerun wrote %s, or made no prechecks: %+v", out, again.Prechecks)
	}
}

func TestAFabricRunTakesASavedTuningAndItsRerunKeepsIt(t *testing.T) {
	here := thisHost(t)
	dir, stride := scratchUser(t)
	const command = "%s fabric run --launch local --ranks 2 -d soft0 --pattern bisection -s 4K -n 5 --tuned --format json"
	device := run(t, here, command, stride).expect(0, "no-saved-tuning").document().Hosts[0].Devices[0]
	tunings := filepath.Join(dir, "stride", "tunings.json")
	key := tuning.KeyOf(device, spectest.Of(t, "write bw"), "RC", 4096)
	if err := tuning.Save(tunings, tuning.Saved{Key: key, Settings: spectest.Of(t, "qps=3 tx-depth=24")}); err != nil {
		t.Fatal(err)
	}
	check := func(run *result.Run, source result.Source) {
		t.Helper()
		isDepth := func(s result.Setting) bool { return s.Name == "tx_depth" && s.Value == "24" && s.Source == source }
		if run.Points[0].Fabric.QPs != 6 || !slices.ContainsFunc(run.Tests[0].Settings, isDepth) {
			t.Errorf("%d QPs ran with %+v", run.Points[0].Fabric.QPs, run.Tests[0].Settings)
		}
	}
	check(run(t, here, command, stride).expect(0).document(), result.FromTuned)
	if err := os.Remove(tunings); err != nil {
		t.Fatal(err)
	}
	check(run(t, here, "%s history rerun --format json", stride).expect(0).document(), result.FromFlag)
}

func TestARunIsRunningUntilItsProcessDies(t *testing.T) {
	here := thisHost(t)
	_, stride := scratchUser(t)
	run(t, here, "%s write bw --loopback -n 10 --label before", stride).expect(0)
	running := start(t, here, "%s write bw --loopback -D 60 --rate 1MB/s --interval 100ms --format jsonl", stride)
	running.await(`"event":"interval"`)
	run(t, here, "%s history", stride).expect(0, ` running `)
	run(t, here, "%s history show", stride).expect(0, `, running\s+Command: stride write bw --loopback -D 60`)
	run(t, here, "%s compare before last", stride).expect(3, `still\s+running`)
	running.signal(syscall.SIGKILL)
	running.wait()
	run(t, here, "%s history", stride).expect(0, ` interrupted `)
}
