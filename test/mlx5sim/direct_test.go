//go:build cgo

package mlx5sim_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/test/duet"
	"stride/test/mlx5sim"
)

const onConnectX = " -d " + mlx5sim.InfiniBand

// wantPosting takes the values of post_api and then of each end's, and what each finding of a fallback says.
func wantPosting(t *testing.T, run *result.Run, apis string, reasons ...string) {
	t.Helper()
	var got, said []string
	for _, setting := range run.Tests[0].Settings {
		if strings.HasSuffix(setting.Name, "post_api") {
			got = append(got, setting.Value)
		}
	}
	for _, finding := range run.Findings {
		if finding.ID == "direct-path-off" {
			said = append(said, finding.Message)
		}
	}
	if strings.Join(got, " ") != apis || !slices.EqualFunc(said, reasons, strings.Contains) {
		t.Errorf("it posted through %q and said %q, want %q and %q", got, said, apis, reasons)
	}
	if run.Status != result.OK || len(run.Points) == 0 {
		t.Errorf("the run is %s, with %d points", run.Status, len(run.Points))
	}
}

const (
	allDirect = "direct direct direct"
	allByWR   = "ibv_wr ibv_wr ibv_wr"
)

func TestDirectPathIsTheDefaultWhereItApplies(t *testing.T) {
	for options, apis := range map[string]string{
		"":                            allDirect,
		"--no-tune --post-api direct": allDirect,
		"--no-tune":                   "ibv_post_send ibv_post_send ibv_post_send",
		"--srq":                       allByWR,
		"-e":                          allByWR,
		"-c UC":                       allByWR,
		"--lock-free=off":             allByWR,
	} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			wantPosting(t, document(t, newHost(t).loopback("send bw -s 8 -n 40 "+options+onConnectX)), apis)
		})
	}
}

func TestDirectPathIsRefusedWhereItCannotApply(t *testing.T) {
	for options, reason := range map[string]string{
		"-c UD" + onConnectX: "is for RC only",
		"-d " + mlx5sim.EFA:  "efa_2 on",
		"-d soft0":           "needs a ConnectX-4 or later",
	} {
		end := newHost(t).loopback("send bw -s 8 --post-api direct " + options)
		if said := strings.Join(strings.Fields(end.Stderr), " "); end.State.ExitCode() != 2 ||
			!strings.Contains(said, reason) {
			t.Errorf("%s exited with %d: %s", options, end.State.ExitCode(), said)
		}
	}
}

func TestFailedProofFallsBackToVerbs(t *testing.T) {
	for lie, reason := range map[string]string{
		"refusal":      "libmlx5 does not show a QP's rings",
		"send-ring":    "a verified burst from the port to itself failed",
		"receive-ring": "a verified burst from the port to itself failed",
		"record":       "only 0 Writes completed",
	} {
		t.Run(lie, func(t *testing.T) {
			t.Parallel()
			h := newHost(t, "LIE="+lie)
			run := document(t, h.loopback("send bw -s 100 -n 200 --verify"+onConnectX))
			if run.Points[0].Messages != 200 {
				t.Errorf("%d messages arrived", run.Points[0].Messages)
			}
			// Both ends are one host and one device, so their findings are one.
			wantPosting(t, run, allByWR, reason)
			if misled := strings.HasSuffix(lie, "ring"); (h.fabric.Violations() != nil) != misled {
				t.Errorf("the NIC should have seen a mistake: %v", misled)
			}
		})
	}
}

// The burst has one QP, so it cannot show this.
func TestQPsOnDifferentRegistersFallBackToVerbs(t *testing.T) {
	t.Parallel()
	h := newHost(t, "LIE=registers", "NO_BLUEFLAME=1")
	run := document(t, h.loopback("send bw -s 8 -n 40 -q 2 --threads 1"+onConnectX))
	wantPosting(t, run, allByWR, "different doorbell registers")
}

func TestOneEndFallsBackAloneAndCompareNoticesIt(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	var files []string
	for _, c := range []struct {
		serverEnv, apis string
		reasons         []string
	}{
		{"MLX5SIM_LIE=", allDirect, nil},
		{"MLX5SIM_LIE=refusal", "direct direct ibv_wr", []string{"mlx5_0 gave up the direct path"}},
	} {
		port, err := duet.FreePort()
		if err != nil {
			t.Fatal(err)
		}
		line := fmt.Sprintf("send lat%s -p %d", onConnectX, port)
		server := h.command(line + " --no-save")
		server.Env = append(server.Env, c.serverEnv)
		client := duet.Run(server, h.command(line+briefly+" -n 20 127.0.0.1"), port).Client
		wantPosting(t, document(t, client), c.apis, c.reasons...)
		files = append(files, filepath.Join(t.TempDir(), "run.json"))
		if err := os.WriteFile(files[len(files)-1], []byte(client.Stdout), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	compared := duet.One(h.command("compare " + strings.Join(files, " ")))
	if !regexp.MustCompile(`server.post.api.*direct.*ibv_wr`).MatchString(compared.Stdout) {
		t.Errorf("compare does not name the change:\n%s%s", compared.Stdout, compared.Stderr)
	}
}

func TestFabricRunsAndScansProveTheDirectPath(t *testing.T) {
	const onTwoRanks = " --launch local --ranks 2 --no-save --format json" + onConnectX
	for _, line := range []string{"fabric run --pattern all-to-all -s 64K -n 20 --verify", "fabric scan -D 100ms"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			// A scan finds the emulator slow, which is not what is tested.
			run := func(h host) (run *result.Run) {
				end := duet.One(h.command(line + onTwoRanks))
				if err := json.Unmarshal([]byte(end.Stdout), &run); err != nil {
					t.Fatal(err, end.Stderr)
				}
				return run
			}
			wantPosting(t, run(newHost(t)), "direct")
			const gaveUp = "gave up the direct path"
			wantPosting(t, run(newHost(t, "LIE=refusal")), "ibv_wr", gaveUp, gaveUp)
		})
	}
}

// The lie would leave a mistake on the NIC if the direct path were so much as tried.
func TestPerftestsNamesStayOnVerbs(t *testing.T) {
	t.Parallel()
	h := newHost(t, "LIE=send-ring")
	for _, program := range []string{"ib_write_bw", "ib_write_bw --write_with_imm"} { // stock's exchange, and stride's
		port, err := duet.FreePort()
		if err != nil {
			t.Fatal(err)
		}
		line := fmt.Sprintf("perftest %s -n 50 -p %d%s", program, port, onConnectX)
		if err := duet.Run(h.command(line), h.command(line+" 127.0.0.1"), port).Err(); err != nil {
			t.Error(err)
		}
	}
}
