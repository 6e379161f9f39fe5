//go:build cgo

package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/internal/host/hosttest"
	"stride/test/calnic"
	"stride/test/fakecuda/library"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The scripts have calnic0, with GPU 1 beside it and GPU 0 on the other socket in the sysfs tree $SYS.
func TestGPUScripts(t *testing.T) {
	libraries := library.Build(t)
	runScripts(t, "testdata/gpu", func() []string {
		tree := hosttest.New(t)
		tree.GPU(tree.InfiniBand("calnic0", "15b3:101b").Bridge, "0000:01:0a.0", 0)
		tree.GPU(
			tree.Bridges("pci0000:80", "0000:80:01.0").Write("config", hosttest.Config(256, true)),
			"0000:81:00.0",
			1,
		)
		return append(calnic.New(t).Host("DMABUF=1").Env(),
			"SYS="+tree.Sys.Path, "LD_LIBRARY_PATH="+libraries, "FAKECUDA_GPUS=0000:81:00.0,00000000:01:0A.0")
	})
}

// Whichever call fails, the run says so, gives back all that it took, and leaves no file.
func TestEveryGPUCallMayFail(t *testing.T) {
	libraries := library.Build(t)
	releases := map[string]string{
		"cuDevicePrimaryCtxRetain": "cuDevicePrimaryCtxRelease_v2",
		"cuMemAlloc_v2":            "cuMemFree_v2",
		"cuMemHostRegister_v2":     "cuMemHostUnregister",
		"cuFileDriverOpen":         "cuFileDriverClose_v2",
		"cuFileHandleRegister":     "cuFileHandleDeregister",
		"cuFileBufRegister":        "cuFileBufDeregister",
	}
	for _, c := range []struct{ fail, flags, want string }{
		{"cuInit:100", "", "CUDA_ERROR_NO_DEVICE (100); check nvidia-smi"},
		{"cuDeviceGetCount:3", "", "CUDA cannot start"},
		{"cuDeviceGet:3", "", "describe GPU 0"},
		{"cuDeviceGetName:3", "", "describe GPU 0"},
		{"cuDeviceGetPCIBusId:3", "", "describe GPU 0"},
		{"cuDevicePrimaryCtxRetain:46", "", "another process has the GPU"},
		{"cuMemAlloc_v2:2", "", "CUDA_ERROR_OUT_OF_MEMORY"},
		{"cuPointerSetAttribute:1", "", "cannot allocate"},
		{"cuMemsetD8_v2:1", "", "cannot allocate"},
		{"cuCtxSynchronize:1", "", "cannot allocate"},
		{"cuMemcpyHtoD_v2:1", "--write", "cannot copy"},
		{"cuMemcpyDtoH_v2:1", "--path bounce --write", "cannot copy"},
		{"cuMemHostRegister_v2:1", "--path bounce", "cannot pin"},
		{"cuMemHostUnregister:1", "--path bounce", "unpin"},
		{"cuMemFree_v2:1", "", "cannot free"},
		{"cuDevicePrimaryCtxRelease_v2:1", "", "cannot release"},
		{"cuFileDriverOpen:5001", "", "nvidia-fs driver is not loaded"},
		{"cuFileHandleRegister:5008", "", "this file system does not support it"},
		{"cuFileBufRegister:5036", "", "cannot be pinned"},
		{"cuFileRead:5", "", "input/output error"},
		{"cuFileWrite:5034", "--write", "cufile.json denies this file"},
		{"cuFileBufDeregister:5024", "", "deregister the buffer (5024)"},
		{"cuFileDriverClose_v2:5030", "", "cannot stop"},
	} {
		t.Run(c.fail, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			log := filepath.Join(t.TempDir(), "log")
			must(t, os.WriteFile(log, nil, 0o600))
			cmd := exec.Command(
				"stride",
				strings.Fields("gds bench . --gpu 0 --file-size 1M --threads 2 -n 2 --warm-up 0 --no-save "+c.flags)...)
			cmd.Dir = dir
			cmd.Env = append(
				os.Environ(),
				"LD_LIBRARY_PATH="+libraries,
				"FAKECUDA_FAIL="+c.fail,
				"FAKECUDA_LOG="+log,
			)
			output, _ := cmd.CombinedOutput()
			if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(output), c.want) {
				t.Errorf("%v, want exit 1 and %q:\n%s", cmd.ProcessState, c.want, output)
			}
			calls, err := os.ReadFile(log)
			must(t, err)
			for take, release := range releases {
				taken := strings.Count(string(calls), take+"\n")
				released := strings.Count(string(calls), release+"\n")
				if taken != released && !strings.HasPrefix(c.fail, release+":") {
					t.Errorf("%d %s and %d %s in %v",
						taken, take, released, release, slices.Compact(strings.Fields(string(calls))))
				}
			}
			if left, _ := os.ReadDir(dir); len(left) > 0 {
				t.Errorf("left %v", left)
			}
		})
	}
}
