//go:build cgo

package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stride/internal/host/hosttest"
	"stride/test/calnic"
	fakecuda "stride/test/fakecuda/library"
	fakerocm "stride/test/fakerocm/library"
)

// onServer gives a script the model of a server as $SYS.
func onServer(t *testing.T, s *hosttest.Server, env ...string) []string {
	env = append(env, "SYS="+s.Sys.Path)
	return append(calnic.New(t).Host(s.Calnic()...).Env(), env...)
}

// amdGPUs are the model's, as ROCm counts them.
const amdGPUs = "FAKEROCM_GPUS=0000:33:00.0,0000:23:00.0,0000:13:00.0,0000:03:00.0"

func TestROCmScripts(t *testing.T) {
	libraries := fakerocm.Build(t, 7)
	runScripts(t, "testdata/rocm", func() []string {
		return onServer(t, hosttest.MI300X(t), "LD_LIBRARY_PATH="+libraries, amdGPUs)
	})
}

func TestDataDirectScripts(t *testing.T) {
	libraries := fakecuda.Build(t)
	runScripts(t, "testdata/datadirect", func() []string {
		return onServer(t, hosttest.GB300(t).AsUser(),
			"LD_LIBRARY_PATH="+libraries, "FAKECUDA_GPUS=00000008:06:00.0,00000009:06:00.0")
	})
}

func TestAnOldROCmIsFoundByItsVariable(t *testing.T) {
	root := t.TempDir()
	must(t, os.Symlink(fakerocm.Build(t, 5), filepath.Join(root, "lib")))
	s := hosttest.MI300X(t)
	const line = "write bw --loopback -n 5 -s 4K --no-save --gpu nearest"
	onShape(t, s, []string{"ROCM_PATH=" + root, "FAKEROCM_PEERMEM=1"}, line, 0, "through peer memory")
	onShape(t, s, []string{"ROCM_PATH=" + root}, line, 1, "this release of ROCm cannot export")
}

// exportingOnly is the linker's flag that hides all of a library's other calls.
func exportingOnly(t *testing.T, calls string) string {
	script := filepath.Join(t.TempDir(), "exports")
	must(t, os.WriteFile(script, []byte("{ global: "+strings.ReplaceAll(calls, " ", "; ")+"; local: *; };"), 0o600))
	return "-Wl,--version-script=" + script
}

func TestTheCallsThatPerftestMakesAreEnough(t *testing.T) {
	const line = "write bw --loopback -n 5 -s 4K --warm-up 0 --no-save "
	env := []string{"LD_LIBRARY_PATH=" + fakerocm.Build(t, 6,
		exportingOnly(t, "hipGetDeviceCount hipSetDevice hipMalloc hipFree"))}
	onShape(t, hosttest.MI300X(t), env, line+"--gpu 0", 0, "through dma-buf")
	onShape(t, hosttest.MI300X(t), env, line+"--gpu 0 --verify", 1, "ROCm cannot copy")

	libraries := fakecuda.Build(t, exportingOnly(t, "cuInit cuDeviceGetCount cuDeviceGet cuDeviceGetAttribute "+
		"cuDevicePrimaryCtxRetain cuCtxSetCurrent cuMemAlloc_v2 cuMemFree_v2 cuMemcpy cuMemGetHandleForAddressRange"))
	env = []string{"LD_LIBRARY_PATH=" + libraries, "FAKECUDA_GPUS=0008:06:00.0,0009:06:00.0"}
	onShape(t, hosttest.GB300(t), env, line+"-d mlx5_0 --gpu 0009:06:00.0 --verify", 0, "GPU 1 .* through Data Direct")
}

func TestDoctorGivesAnAMDHostNoAdviceOfNVIDIAs(t *testing.T) {
	output := strings.ToLower(
		onShape(t, hosttest.MI300X(t), nil, "doctor --format csv", 0, `pass,gpu-distance,.*0000:33:00.0`),
	)
	if strings.Contains(output, "nvidia") || strings.Contains(output, "cuda") {
		t.Error(output)
	}
}

// Whichever call fails, the run says so and frees what it took.
func TestEveryROCmCallMayFail(t *testing.T) {
	libraries := fakerocm.Build(t, 6)
	s := hosttest.MI300X(t)
	for fail, want := range map[string]string{
		"hipGetDeviceCount:100":                 "/dev/kfd",
		"hipDeviceGet:3":                        "describe GPU 0",
		"hipDeviceGetName:3":                    "describe GPU 0",
		"hipDeviceGetPCIBusId:3":                "describe GPU 0",
		"hipSetDevice:101":                      "cannot allocate",
		"hipMalloc:2":                           "hipErrorOutOfMemory",
		"hipMemset:1":                           "cannot allocate",
		"hipDeviceSynchronize:1":                "cannot allocate",
		"hipMemcpy:1":                           "ROCm cannot copy",
		"hsa_amd_portable_export_dmabuf:0x1004": "HSA status 0x1004",
	} {
		t.Run(fail, func(t *testing.T) {
			t.Parallel()
			log := filepath.Join(t.TempDir(), "log")
			must(t, os.WriteFile(log, nil, 0o600))
			env := []string{"LD_LIBRARY_PATH=" + libraries, "FAKEROCM_FAIL=" + fail, "FAKEROCM_LOG=" + log}
			onShape(t, s, env, "write bw --loopback -n 5 -s 64 --verify --no-save --no-experiments --gpu 0", 1, want)
			calls, err := os.ReadFile(log)
			must(t, err)
			if strings.Count(string(calls), "hipMalloc") != strings.Count(string(calls), "hipFree") {
				t.Errorf("memory is left:\n%s", calls)
			}
		})
	}
}
