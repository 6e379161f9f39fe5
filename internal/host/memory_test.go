package host_test

import (
	"os"
	"path/filepath"
	"testing"

	"stride/internal/host"
)

func TestAvailableMemoryIsTheLeastThatHostAndCgroupsLeave(t *testing.T) {
	root := t.TempDir()
	system := host.System{Root: root, Sysfs: filepath.Join(root, "sys")}
	for _, step := range []struct {
		path, text string
		want       uint64
	}{
		{"proc/meminfo", "MemAvailable:   100 kB\n", 102400},
		{"proc/self/cgroup", "0::/job/step\n", 102400},
		{"sys/fs/cgroup/job/step/memory.max", "max\n", 102400},
		{"sys/fs/cgroup/job/memory.max", "50000\n", 50000},
		{"sys/fs/cgroup/job/memory.stat", "anon 20000\nfile 25000\n", 30000},
		{"proc/meminfo", "MemAvailable:   100 kB\nHugePages_Free:  2\nHugepagesize:  2048 kB\n", 4 << 20},
		{"proc/meminfo", "MemAvailable:   4000000000 kB\n", 30000},
		{"sys/fs/cgroup/job/memory.max", "2000000050000\n", 2000000030000},
		{"sys/fs/cgroup/job/memory.stat", "anon 2000000000000\n", 50000},
	} {
		path := filepath.Join(root, step.path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(step.text), 0o644); err != nil {
			t.Fatal(err)
		}
		if got, _ := system.AvailableMemory(); got != step.want {
			t.Errorf("with %s: got %d, want %d", step.path, got, step.want)
		}
	}
}
