// Package preload compiles the test instruments that are loaded with LD_PRELOAD, and runs a test under one.
package preload

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
)

// Compiler names the C compiler.
func Compiler() string { return cmp.Or(os.Getenv("CC"), "cc") }

// Build returns the path of the library made from the folder src of sources. It compiles each version of
// the sources once, into the user's cache folder.
func Build(name string, sources fs.FS, flags ...string) (string, error) {
	files, _ := fs.Glob(sources, "src/*") // the pattern is valid
	digest := sha256.New()
	_, _ = fmt.Fprintln(digest, Compiler(), flags, runtime.GOARCH)
	for _, file := range files {
		text, _ := fs.ReadFile(sources, file) // embedded
		digest.Write(text)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	library := filepath.Join(cache, "stride-"+name, fmt.Sprintf("lib%s-%x.so", name, digest.Sum(nil)[:8]))
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}
	if err := compile(library, sources, flags); err != nil {
		return "", fmt.Errorf("cannot build %s, which needs rdma-core's headers: %w", name, err)
	}
	return library, nil
}

// compile renames the library into place, since several test binaries may build it at once.
func compile(library string, sources fs.FS, flags []string) error {
	if err := os.MkdirAll(filepath.Dir(library), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(library), "build")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := os.CopyFS(work, sources); err != nil {
		return err
	}
	dir := filepath.Join(work, "src")
	files, _ := fs.Glob(os.DirFS(dir), "*.c") // the pattern is valid
	cmd := exec.Command(Compiler(), slices.Concat(files, flags, []string{"-o", "library"})...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return os.Rename(filepath.Join(dir, "library"), library)
}
