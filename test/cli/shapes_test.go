//go:build cgo

package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stride/internal/host/hosttest"
	"stride/test/calnic"
	"stride/test/duet"
	"stride/test/fakecuda/library"
)

// onShape runs stride on a model of a server, and checks its exit code and that its output matches each pattern.
func onShape(t *testing.T, s *hosttest.Server, env []string, line string, code int, patterns ...string) string {
	t.Helper()
	args := append(strings.Fields(line), "--sysfs", s.Sys.Path)
	cmd := calnic.New(t).Host(s.Calnic()...).Command(t.Context(), "stride", args...)
	cmd.Env = slices.Concat(cmd.Env, []string{"HOME=" + t.TempDir()}, env)
	end := duet.One(cmd)
	output := end.Stdout + end.Stderr
	// The limit on locked memory is this machine's own.
	if strings.Contains(output, "failed; memlock") {
		t.Skipf("this machine fails doctor:\n%s", output)
	}
	if end.State.ExitCode() != code {
		t.Errorf("%s: exit code %d, want %d\n%s", line, end.State.ExitCode(), code, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			t.Errorf("%s lacks %s:\n%s", line, pattern, output)
		}
	}
	return output
}

func TestSidePortsAreShownAndLeftOut(t *testing.T) {
	s := hosttest.HGXB200(t).AsUser()
	onShape(t, s, nil, "probe", 0, `mlx5_0 +1 +ACTIVE .* management\n`, `mlx5_11 .* rail7 +fabric\n`, "NVSwitches")
	onShape(t, s, nil, "probe -d mlx5_0 --format json", 0, `"role": "management",\s+"reason": "it leads only`)
	onShape(t, s, nil, "probe --env", 0, "UCX_NET_DEVICES=mlx5_4:1,mlx5_5:1,.*,mlx5_11:1 ")
	onShape(t, s, nil, "probe --env -d mlx5_0", 0, "UCX_NET_DEVICES=mlx5_0:1 ")
	onShape(t, s, nil, "write bw --loopback -n 10 --no-save --format json", 0, `"device": "mlx5_4"`)
}

func TestDoctorWithoutANIC(t *testing.T) {
	s := hosttest.NewServer(t)
	output := onShape(t, s, nil, "doctor --loopback", 3, "fail +driver +the host has no RDMA NIC")
	if strings.Contains(output, "RDMA passes") {
		t.Errorf("soft0 passed for RDMA:\n%s", output)
	}
	onShape(t, s, nil, "doctor --loopback -d soft0", 0, "pass +path ")
}

func TestDoctorHoldsAHostToItsBaseline(t *testing.T) {
	good := filepath.Join(t.TempDir(), "good.yaml")
	bad := filepath.Join(t.TempDir(), "bad.yaml")
	onShape(t, hosttest.Rails(t, 3), nil, "doctor --save-baseline "+good, 0)
	onShape(t, hosttest.Rails(t, 3), nil, "doctor --baseline "+good, 0, "pass +baseline ")

	lacking := hosttest.Rails(t, 2)
	onShape(t, lacking, nil, "doctor", 0)
	onShape(t, lacking, nil, "doctor --baseline "+good, 3, "stride: 1 check failed; baseline mlx5_2:1: .* 0000:51:00.0")
	onShape(t, lacking, nil, "doctor --baseline "+bad, 2, "bad.yaml: no such file")
	onShape(t, lacking, nil, "doctor --baseline=", 2, "--baseline is empty")

	lacking.NICs["mlx5_1"].Died()
	onShape(t, lacking, []string{"CALNIC_1_STATE=down"}, "doctor --save-baseline "+bad, 3, "this host is no baseline")
	if _, err := os.Stat(bad); err == nil {
		t.Error("a host with a dead rail was recorded")
	}
	onShape(t, lacking, []string{"CALNIC_1_STATE=down"}, "doctor --strict --baseline "+bad+".draft", 0)
}

func TestStrictFailsWarnings(t *testing.T) {
	s := hosttest.Rails(t, 1)
	s.NICs["mlx5_0"].Port.Write("counters/symbol_error", "65535")
	onShape(t, s, nil, "doctor --format json", 0, `"verdict": "pass"`)
	onShape(t, s, nil, "doctor --strict --format json", 3, `"verdict": "fail"`)
	onShape(t, s, nil, "doctor --strict --format junit", 3,
		`<failure message="warn: the link has counted many errors: symbol_error is saturated`)
}

func TestNearestGPUOnEachShape(t *testing.T) {
	libraries := library.Build(t)
	for _, c := range []struct {
		shape func(testing.TB) *hosttest.Server
		nic   string
		gpu   int
	}{{hosttest.AWSP5, "efa_14", 3}, {hosttest.AzureNDv5, "mlx5_ib5", 5}, {hosttest.GB300, "mlx5_0", 0}, {hosttest.GH200, "mlx5_0", 0}} {
		s := c.shape(t).AsUser()
		// CUDA need not count in the order of the addresses.
		var addresses []string
		for _, gpu := range slices.Backward(s.GPUs) {
			addresses = append(addresses, filepath.Base(gpu.Path))
		}
		env := []string{"LD_LIBRARY_PATH=" + libraries, "FAKECUDA_GPUS=" + strings.Join(addresses, ",")}
		line := "write bw --loopback -n 10 -s 4K --no-save --format json --gpu nearest -d " + c.nic
		output := onShape(t, s, env, line, 0, fmt.Sprintf(`"GPU %d \(`, len(s.GPUs)-1-c.gpu))
		if strings.Contains(output, "gpu-far") {
			t.Errorf("%s is called far from its own GPU", c.nic)
		}
	}
}
