package gpu

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"stride/test/need"
)

// The vendors' headers are not ours to ship. scripts/setup fetches them, and a variable names others.
func TestDeclarationsMatchTheVendors(t *testing.T) {
	for _, c := range []struct{ source, variable, header string }{
		{"nvidia.c", "CUDA_HOME", "cufile.h"},
		{"amd.c", "ROCM_PATH", "hip/hip_runtime_api.h"},
		{"mlx5.c", "RDMA_CORE", "infiniband/mlx5dv.h"},
	} {
		t.Run(c.source, func(t *testing.T) {
			headers := filepath.Join(cmp.Or(os.Getenv(c.variable), "../../.tools/headers"), "include")
			if _, err := os.Stat(filepath.Join(headers, c.header)); err != nil {
				need.Missing(t, c.header+", from scripts/setup headers or under $"+c.variable)
			}
			compile := exec.Command(need.Program(t, "cc"), "-fsyntax-only", "-I.", "-I", headers, "testdata/"+c.source)
			if output, err := compile.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
		})
	}
}
