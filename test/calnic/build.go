package calnic

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
)

//go:embed src
var sources embed.FS

var compilerFlags = []string{
	"-std=gnu11", "-D_GNU_SOURCE", "-O2", "-g", "-Wall", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing",
	"-shared", "-pthread", "-Wl,-Bsymbolic,-soname,libefa.so.1,--version-script=versions.map",
}

func compiler() string { return cmp.Or(os.Getenv("CC"), "cc") }

// Build returns the path of the library, which it compiles once per version of the sources.
func Build() (string, error) { return buildOnce() }

var buildOnce = sync.OnceValues(func() (string, error) {
	names, _ := fs.Glob(sources, "src/*") // the pattern is valid
	digest := sha256.New()
	_, _ = fmt.Fprintln(digest, compiler(), compilerFlags, runtime.GOARCH)
	for _, name := range names {
		text, _ := sources.ReadFile(name) // embedded
		digest.Write(text)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	library := filepath.Join(cache, "stride-calnic", fmt.Sprintf("libcalnic-%x.so", digest.Sum(nil)[:8]))
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}
	if err := compile(library); err != nil {
		return "", fmt.Errorf("cannot build calnic, which needs the headers of libibverbs and librdmacm: %w", err)
	}
	return library, nil
})

// compile renames the library into place, since several test binaries may build it at once.
func compile(library string) error {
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
	cmd := exec.Command(compiler(), append(append(files, compilerFlags...), "-o", "library")...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return os.Rename(filepath.Join(dir, "library"), library)
}
