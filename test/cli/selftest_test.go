//go:build cgo

package cli_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stride/internal/diagnose"
	"stride/test/calnic"
	"stride/test/duet"
	"stride/test/mlx5sim"
	"stride/test/need"
)

// selftest runs the command, and returns the checks in its file as lines.
func selftest(t *testing.T, cmd *exec.Cmd) (exit int, checks string) {
	t.Helper()
	cmd.Dir = t.TempDir()
	end := duet.One(cmd)
	files, _ := filepath.Glob(filepath.Join(cmd.Dir, "*")) // the pattern is well formed
	if len(files) != 1 {
		t.Fatalf("it wrote %q\n%s", files, end.Stderr)
	}
	text, err := os.ReadFile(files[0])
	must(t, err)
	name, err := os.Hostname()
	must(t, err)
	private := regexp.MustCompile(`("|client |server )` + regexp.QuoteMeta(name) + `[",: ]|198\.18\.`)
	if leak := private.Find(text); leak != nil {
		t.Errorf("the file has %s", leak)
	}
	var report struct{ Checks []diagnose.Check }
	must(t, json.Unmarshal(text, &report))
	for _, check := range report.Checks {
		checks += strings.Join([]string{string(check.Outcome), check.ID, check.Device, check.Evidence}, " ") + "\n"
	}
	return end.State.ExitCode(), checks
}

// byTiming matches the failures that a busy machine can cause in a device that is only software.
var byTiming = regexp.MustCompile(`^warn |^fail (perftest .* measured|.*(nothing was delivered|stood still) for)`)

func wantPasses(t *testing.T, exit int, checks string, patterns ...string) {
	t.Helper()
	missed := regexp.MustCompile(`(?m)^(fail|warn (stress|data|counters|perftest)) .*`).FindAllString(checks, -1)
	if len(missed) > 0 && len(slices.DeleteFunc(missed, byTiming.MatchString)) == 0 {
		t.Logf("only timing failed:\n%s", checks)
		return
	}
	for _, pattern := range patterns {
		if exit != 0 || !regexp.MustCompile(pattern).MatchString(checks) {
			t.Fatalf("exit %d, want 0 and %s in:\n%s", exit, pattern, checks)
		}
	}
}

func TestSelftestPassesOnCalnicBesidePerftest(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	need.Program(t, "ib_write_bw")
	exit, checks := selftest(t, calnic.New(t).Host().Command(t.Context(), "stride", "selftest"))
	wantPasses(t, exit, checks, "pass data .*ibv_post_send", "pass conformance .*ibv_wr.* RC, UC, UD",
		"(pass|unknown) perftest .*ib_write_bw")
}

func TestSelftestLeavesOutWhatAnUnknownNICLacks(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second")
	}
	t.Parallel()
	cmd := calnic.New(t).Host("POSE=unknown").Command(t.Context(), "stride", "selftest")
	cmd.Env = append(cmd.Env, "PATH=")
	exit, checks := selftest(t, cmd)
	wantPasses(t, exit, checks, "pass conformance", "unknown conformance .*immediate data", "unknown data .*over UC")
}

func TestSelftestPassesOnTheVendorsProviders(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	need.Program(t, "cc")
	fabric, err := mlx5sim.Open(t.TempDir()) // New would fail the test for the bad requests
	must(t, err)
	cmd := fabric.Command(t.Context(), "stride", "selftest", "-d", mlx5sim.RoCE+","+mlx5sim.EFA)
	cmd.Env = append(cmd.Env, "PATH=") // leaves perftest out
	exit, checks := selftest(t, cmd)
	wantPasses(t, exit, checks, "pass data .*direct", "pass conformance .*direct", "pass conformance .*DC, RC",
		"pass conformance efa.* SRD", "unknown perftest .*not installed")
}

func TestSelftestFailsOnEachFault(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	for settings, want := range map[string]string{
		"DAMAGE_AT=1":                      "arrived damaged",
		"DAMAGE_AT=442 DAMAGE=stale":       "arrived damaged",
		"DAMAGE_AT=300 DAMAGE=drop":        "only 128 completed and 127 arrived",
		"DAMAGE_AT=7 DAMAGE_OFFSET=100000": "offset 100000",
		"ERROR_AT=500":                     "RETRY_EXC_ERR",
		"STALL_AT=300 STALL_US=150000":     "stood still|too busy",
		"LOSS_EVERY=5":                     "over UC.* (lost|arrived)",
		"DROP=in":                          "RETRY_EXC_ERR",
		"MAX_PACKET=1024":                  "RETRY_EXC_ERR",
		"DOWN_AT=5000":                     "the port went down|RETRY_EXC_ERR|FLUSH",
		"STATE=down":                       "port calnic0",
		"OPEN_ERRNO=13":                    "device-node|provider",
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			host := calnic.New(t).Host(strings.Fields(settings)...)
			cmd := host.Command(t.Context(), "stride", "selftest")
			cmd.Env = append(cmd.Env, "PATH=")
			exit, checks := selftest(t, cmd)
			if exit != 3 || !regexp.MustCompile(`(?m)^(fail|warn stress).*(`+want+`)`).MatchString(checks) {
				t.Errorf("exit %d, want 3 and %s in:\n%s", exit, want, checks)
			}
		})
	}
}
