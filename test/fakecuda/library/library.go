// Package library builds the stand-ins for CUDA and cuFile.
package library

import (
	"os"
	"os/exec"
	"testing"

	"stride/test/need"
)

// Build returns a folder for LD_LIBRARY_PATH that has the stand-in under both libraries' names.
// It serves the packages directly under test/.
// The compiler gets the flags too.
func Build(t testing.TB, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	// Read here, the sources count in go test's cache.
	if err := os.CopyFS(dir, os.DirFS("../fakecuda")); err != nil {
		t.Fatal(err)
	}
	compile := exec.Command(need.Program(t, "cc"), "-D_GNU_SOURCE", "-Wall", "-shared", "-fPIC", "-pthread",
		"-I../../internal/gpu", "-o", dir+"/libcuda.so.1", dir+"/cuda.c", dir+"/cufile.c")
	compile.Args = append(compile.Args, flags...)
	output, err := compile.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if err := os.Symlink("libcuda.so.1", dir+"/libcufile.so.0"); err != nil {
		t.Fatal(err)
	}
	return dir
}
