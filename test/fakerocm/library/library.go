// Package library builds the stand-in for ROCm.
package library

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"

	"stride/test/need"
)

// Build returns a folder for LD_LIBRARY_PATH that has the stand-in under the names of a release of ROCm.
// Release 5 has no dma-buf, like its first versions. It serves the packages directly under test/.
// The compiler gets the flags for HIP too.
func Build(t testing.TB, release int, hipFlags ...string) string {
	t.Helper()
	dir := t.TempDir()
	// Read here, the sources count in go test's cache.
	if err := os.CopyFS(dir, os.DirFS("../fakerocm")); err != nil {
		t.Fatal(err)
	}
	flags := []string{"-D_GNU_SOURCE", "-Wall", "-shared", "-fPIC", "-pthread", "-I../../internal/gpu"}
	if release == 5 {
		flags = append(flags, "-DBEFORE_DMABUF")
	}
	const hsa = "libhsa-runtime64.so.1"
	hip := []string{"-o", dir + "/libamdhip64.so." + strconv.Itoa(release), "-Wl,-rpath," + dir, dir + "/hip.c"}
	for _, args := range [][]string{
		{"-o", dir + "/" + hsa, "-Wl,-soname," + hsa, dir + "/hsa.c"},
		slices.Concat(hip, hipFlags, []string{dir + "/" + hsa}),
	} {
		output, err := exec.Command(need.Program(t, "cc"), slices.Concat(flags, args)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	return dir
}
