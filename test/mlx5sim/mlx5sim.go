// Package mlx5sim builds the emulated kernel driver and NICs in src, and runs programs on them beneath the
// system's own libibverbs, libmlx5 and libefa. README.md lists its settings, which are given here without
// their MLX5SIM_ prefix, as in "ON_DOORBELL=1".
package mlx5sim

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"stride/test/need"
	"stride/test/preload"
)

// The devices.
const (
	InfiniBand = "mlx5_0"
	RoCE       = "mlx5_1"
	EFA        = "efa_2"
)

// RoCEGIDIndex is where the RoCE device has its RoCE v2 GID for 127.0.0.1.
const RoCEGIDIndex = 3

//go:embed src
var sources embed.FS

var build = sync.OnceValues(func() (string, error) {
	return preload.Build("mlx5sim", sources,
		"-std=gnu11", "-O2", "-g", "-Wall", "-fPIC", "-fno-strict-aliasing", "-shared", "-pthread", "-Wl,-z,now")
})

// Fabric is one host with the three devices. The processes that run on it reach each other, and no others.
type Fabric struct {
	library string
	dir     string
}

// Open builds the emulator, and starts or joins the fabric whose files are in dir.
func Open(dir string) (*Fabric, error) {
	library, err := build()
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	return &Fabric{library: library, dir: dir}, writeSysfs(dir)
}

// New starts a fabric for one test, which then fails on any violation.
func New(t testing.TB) *Fabric {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("mlx5sim runs on x86-64 only")
	}
	need.Program(t, preload.Compiler())
	need.Root(t) // its processes reach into each other's memory
	fabric, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := fabric.Violations(); err != nil {
			t.Error(err)
		}
	})
	return fabric
}

// Env lists the variables that put a process on the fabric.
func (f *Fabric) Env(settings ...string) []string {
	env := []string{"LD_PRELOAD=" + f.library, "SYSFS_PATH=" + f.dir}
	for _, setting := range settings {
		env = append(env, "MLX5SIM_"+setting)
	}
	return env
}

// Command prepares a program to run on the fabric.
func (f *Fabric) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), f.Env()...)
	return cmd
}

// Violations returns the mistakes that programs have made since the last call as one error, or nil.
// A test that makes one on purpose calls it to check for that one, and so passes.
func (f *Fabric) Violations() error {
	path := filepath.Join(f.dir, "violations")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(fmt.Errorf("%s", text), err, os.Remove(path))
}

// Current is the fabric that this process runs on, once Inside has returned true.
func Current() *Fabric {
	return &Fabric{library: os.Getenv("LD_PRELOAD"), dir: os.Getenv("SYSFS_PATH")}
}

// Inside runs the calling test again, in a process on a new fabric, and fails if it fails there.
// It returns true only in that process, so a test begins: if !mlx5sim.Inside(t) { return }.
func Inside(t *testing.T, settings ...string) bool {
	t.Helper()
	if preload.IsInside(t) {
		return true
	}
	fabric := New(t)
	preload.Rerun(t, func(ctx context.Context, program string, args ...string) *exec.Cmd {
		cmd := fabric.Command(ctx, program, args...)
		cmd.Env = append(cmd.Env, fabric.Env(settings...)...)
		return cmd
	})
	return false
}
