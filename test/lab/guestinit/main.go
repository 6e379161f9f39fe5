// Command guestinit is the first process of a lab guest. It moves into the host's files, which it
// sees read-only, and then runs commands for the host until the guest is switched off.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/rpc"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"stride/test/lab/agent"
)

func main() {
	// When this process ends, the kernel panics and QEMU exits.
	log.Fatal(run())
}

func run() error {
	text, err := os.ReadFile(agent.ConfigFile)
	if err != nil {
		return err
	}
	var config agent.Config
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	for _, module := range config.Modules {
		if err := loadModule(module); err != nil {
			return fmt.Errorf("loading %s: %w", module, err)
		}
	}
	if err := enterHostFiles(config.Shared); err != nil {
		return err
	}
	for _, entry := range config.Env {
		name, value, _ := strings.Cut(entry, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	unlimited := &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if err := errors.Join(unix.Sethostname([]byte(config.Name)), unix.Setrlimit(unix.RLIMIT_MEMLOCK, unlimited),
		rpc.Register(new(agent.Agent))); err != nil {
		return err
	}
	port, err := openHostPort()
	if err != nil {
		return err
	}
	rpc.ServeConn(port)
	return errors.New("the host has gone")
}

func loadModule(path string) error {
	image, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return unix.InitModule(image, "")
}

func enterHostFiles(shared string) error {
	const root, virtio = "/host", "trans=virtio,msize=512000"
	for _, m := range []struct {
		source, target, kind, options string
		flags                         uintptr
	}{
		{"host", "", "9p", virtio + ",cache=loose", unix.MS_RDONLY},
		{"proc", "/proc", "proc", "", 0},
		{"sys", "/sys", "sysfs", "", 0},
		{"dev", "/dev", "devtmpfs", "", 0},
		{"shm", "/dev/shm", "tmpfs", "", 0},
		{"pts", "/dev/pts", "devpts", "", 0},
		{"run", "/run", "tmpfs", "", 0},
		{"shared", shared, "9p", virtio, 0},
	} {
		err := errors.Join(os.MkdirAll(root+m.target, 0o755),
			unix.Mount(m.source, root+m.target, m.kind, m.flags, m.options))
		if err != nil {
			return fmt.Errorf("mounting %s: %w", m.source, err)
		}
	}
	// Moving the mount, not only chroot, lets the kernel's helpers and new mount namespaces see it as /.
	return errors.Join(os.Chdir(root), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/"),
		os.Symlink("/proc/self/fd", "/dev/fd"), os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"), os.Symlink("/proc/self/fd/2", "/dev/stderr"))
}

// openHostPort waits for the virtio serial port, which appears some time after its driver loads.
func openHostPort() (*os.File, error) {
	for range 300 {
		if ports, _ := filepath.Glob("/dev/vport*p1"); len(ports) > 0 {
			return os.OpenFile(ports[0], os.O_RDWR, 0)
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, errors.New("no virtio serial port appeared")
}
