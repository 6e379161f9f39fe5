// Package setup tests the scripts that build and install stride. Its pretend machines have package
// managers that only take notes.
package setup

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"stride/test/need"
)

// programs are shell scripts by name. An empty one is a program that the machine lacks.
type programs map[string]string

const (
	note      = `echo "ran: ${0##*/} $*" >&2`
	installer = note + `; case "$*" in *install*) : >"$HOME/installed";; esac`
)

// debian has Go and root, and gains the RDMA headers once anything is installed.
var debian = programs{
	"go": "echo go1.99.0", "id": "echo 0", "apt-get": installer, "dpkg-query": "exit 1", "ldconfig": ":",
	"gcc": `! grep -qE 'verbs|rdma' || test -e "$HOME/installed"`,
}

func TestSetup(t *testing.T) {
	fedora := programs{"apt-get": "", "dnf": installer, "rpm": "exit 1"}
	for name, c := range map[string]struct {
		machine      programs
		want, refuse string
	}{
		"fresh Debian":       {nil, `(?s)installing with apt: .*libibverbs-dev librdmacm-dev.*--no-remove.*cgo=1`, "without cgo"},
		"fresh Fedora":       {fedora, `(?s)ran: dnf install .*rdma-core-devel\n.*cgo=1`, "without cgo"},
		"nothing missing":    {programs{"gcc": ":"}, "cgo=1", "libibverbs-dev"},
		"sudo":               {programs{"id": "echo 1000", "sudo": note + `; test "$1" = -n || "$@"`}, `(?s)ran: sudo env .*cgo=1`, "without cgo"},
		"no root":            {programs{"id": "echo 1000"}, `(?s)needs root.*still missing.*libibverbs-dev.*without cgo.*soft0.*cgo=0`, "ran: apt-get"},
		"no package manager": {programs{"apt-get": ""}, `(?s)neither apt nor dnf.*cgo=0`, "ran:"},
		"vendor's deb": {
			programs{"dpkg-query": "echo installed 2407mlnx52-1"},
			`libibverbs1=2407mlnx52-1 .*libibverbs-dev=2407mlnx52-1`, `install .*libibverbs-dev `,
		},
		"vendor's rpm": {
			programs{"apt-get": "", "dnf": installer, "rpm": "echo 2407mlnx52-1"},
			`libibverbs-2407mlnx52-1 .*rdma-core-devel-2407mlnx52-1`, `install .*rdma-core-devel\n`,
		},
		"libibverbs built from source": {
			programs{"ldconfig": "echo libibverbs.so.1 /usr/local/lib"}, `(?s)not installing libibverbs-dev.*cgo=0`, "ran: apt-get",
		},
		"old Go": {
			programs{"go": `case $2 in GOVERSION) echo go1.19;; GOARCH) echo amd64;; GOMODCACHE) echo "$HOME";; download)
				mkdir -p "$HOME/$3/bin" "$HOME/$3/pkg/tool"; printf '#!/bin/sh\necho go1.99.0\n' >"$HOME/$3/bin/go";; esac`},
			`(?s)downloading Go 1.99.0.*cgo=1`, "needs Go",
		},
		"no Go to be had": {programs{"go": ""}, `(?s)install .*golang-go.*needs Go 1.99.0`, "cgo="},
	} {
		t.Run(name, func(t *testing.T) {
			out := runSetup(t, debian, c.machine)
			if !regexp.MustCompile(c.want).Match(out) || regexp.MustCompile(c.refuse).Match(out) {
				t.Errorf("want %q and no %q in:\n%s", c.want, c.refuse, out)
			}
		})
	}
}

// runSetup runs a copy of the script on a machine that has the programs, later ones overriding, and little else.
func runSetup(t *testing.T, machine ...programs) []byte {
	root, bin := t.TempDir(), t.TempDir()
	must(t, os.CopyFS(filepath.Join(root, "scripts"), os.DirFS("../../scripts")))
	must(t, os.WriteFile(filepath.Join(root, "go.mod"), []byte("module stride\n\ngo 1.99.0\n"), 0o600))
	for _, name := range []string{"bash", "chmod", "cp", "cut", "dirname", "env", "find", "grep", "ln", "mkdir", "rm", "sed", "sort"} {
		must(t, os.Symlink(need.Program(t, name), filepath.Join(bin, name)))
	}
	for _, layer := range machine {
		for name, script := range layer {
			if path := filepath.Join(bin, name); script == "" {
				must(t, os.RemoveAll(path))
			} else {
				must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
			}
		}
	}
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", `scripts/setup build && echo "cgo=$(scripts/setup --cgo)"`)
	cmd.Dir, cmd.Env = root, []string{"PATH=" + bin, "HOME=" + root}
	out, _ := cmd.CombinedOutput() // a failure shows as no "cgo=" line
	return out
}
