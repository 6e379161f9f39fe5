package setup

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/test/need"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o700))
}

// builtTree is a copy of the source tree in which make seems to have run.
func builtTree(t *testing.T) string {
	root := t.TempDir()
	for _, dir := range []string{"scripts", "packaging", "schema", "examples"} {
		must(t, os.CopyFS(filepath.Join(root, dir), os.DirFS("../../"+dir)))
	}
	for _, name := range []string{"README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/page.md", "bin/stride"} {
		put(t, filepath.Join(root, name), name)
	}
	for _, name := range []string{"stride.1", "stride-old.1", "stride.bash", "stride.zsh", "stride.fish"} {
		put(t, filepath.Join(root, "bin/manual", name), name)
	}
	return root
}

func filesIn(t *testing.T, dir string) (names []string) {
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func TestInstallUpgradeAndRemove(t *testing.T) {
	root, destination := builtTree(t), filepath.Join(t.TempDir(), "with space")
	target := filepath.Join(destination, "home/me/.local")
	install := func(prefix string, args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), filepath.Join(root, "scripts/install"), args...)
		cmd.Env = append(os.Environ(), "HOME=/home/me", "PREFIX="+prefix, "DESTDIR="+destination)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	mustInstall := func(args ...string) {
		t.Helper()
		if out, err := install("~/.local/", args...); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	const others = "share/man/man1/stride-by-another.1"
	put(t, filepath.Join(target, others), "")

	mustInstall()
	must(t, os.Remove(filepath.Join(root, "bin/manual/stride-old.1")))
	mustInstall()
	want := []string{
		"bin/stride", "bin/stride-perf", "bin/stride-probe", "lib/systemd/system/stride-serve.service",
		"share/bash-completion/completions/stride", "share/fish/vendor_completions.d/stride.fish",
		others, "share/man/man1/stride-perf.1", "share/man/man1/stride.1",
		"share/stride/installed-files", "share/zsh/site-functions/_stride",
	}
	got := slices.DeleteFunc(
		filesIn(t, target),
		func(name string) bool { return strings.HasPrefix(name, "share/doc/stride/") },
	)
	if !slices.Equal(got, want) {
		t.Errorf("installed %q, want %q", got, want)
	}
	unit, err := os.ReadFile(filepath.Join(target, want[3]))
	if !strings.Contains(string(unit), `ExecStart="/home/me/.local/bin/stride" serve`) {
		t.Errorf("the unit must name the program without DESTDIR: %v\n%s", err, unit)
	}

	mustInstall("--remove")
	if left := filesIn(t, target); !slices.Equal(left, []string{others}) {
		t.Errorf("removal left %q, want only %s", left, others)
	}
	if out, err := install("~/.local", "--remove"); err == nil || !strings.Contains(out, "has put nothing in") {
		t.Errorf("a second removal gives %v: %s", err, out)
	}
	if out, err := install("local"); err == nil || !strings.Contains(out, "absolute") {
		t.Errorf("a relative PREFIX gives %v: %s", err, out)
	}
}

func TestCheckSymbols(t *testing.T) {
	cc := need.Program(t, "cc")
	need.Program(t, "objdump")
	for _, c := range []struct{ library, version, refused string }{
		{"libm.so.6", "GLIBC_2.28", ""},
		{"libm.so.6", "GLIBC_2.3.4", ""},
		{"libm.so.6", "GLIBC_2.29", "GLIBC_2.29"},
		{"libm.so.6", "GLIBC_ABI_DT_RELR", "GLIBC_ABI_DT_RELR"},
		{"libibverbs.so.1", "IBVERBS_1.8", ""},
		{"libibverbs.so.1", "IBVERBS_1.11", "IBVERBS_1.11"},
		{"libibverbs.so.1", "IBVERBS_PRIVATE_34", "IBVERBS_PRIVATE_34"},
		{"librdmacm.so.1", "RDMACM_1.3", "RDMACM_1.3"},
		{"libmlx5.so.1", "IBVERBS_1.0", "libmlx5.so.1"},
	} {
		dir := t.TempDir()
		put(t, filepath.Join(dir, "library.c"), "void needed(void) {}")
		put(t, filepath.Join(dir, "user.c"), "void needed(void); void use(void) { needed(); }")
		put(t, filepath.Join(dir, "versions"), c.version+" { global: needed; };")
		for _, args := range [][]string{
			{"library.c", "-o", "library.so", "-Wl,--version-script=versions,-soname," + c.library},
			{"user.c", "library.so", "-o", "user.so"},
		} {
			cmd := exec.CommandContext(t.Context(), cc, append(args, "-shared", "-fPIC", "-nostdlib")...)
			cmd.Dir = dir
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
		}
		out, err := exec.CommandContext(t.Context(), "../../scripts/check-symbols", filepath.Join(dir, "user.so")).
			CombinedOutput()
		if (err != nil) != (c.refused != "") || !strings.Contains(string(out), c.refused) {
			t.Errorf("%s of %s gives %v: %s", c.version, c.library, err, out)
		}
	}
}
