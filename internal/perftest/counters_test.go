package perftest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stride/internal/host"
)

func TestCountersShowTheirRiseSinceTheLastRow(t *testing.T) {
	sysfs := t.TempDir()
	folder := filepath.Join(sysfs, "class/infiniband/mlx5_0/ports/1/counters")
	if err := os.MkdirAll(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	set := func(value string) {
		if err := os.WriteFile(filepath.Join(folder, "port_xmit_data"), []byte(value+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	set("100")
	c := counters{system: host.System{Sysfs: sysfs}, names: []string{"counters/port_xmit_data"}}
	if err := c.open("mlx5_0", 1); err != nil {
		t.Fatal(err)
	}
	for _, step := range [][2]string{{"130", "30"}, {"135", "5"}} {
		set(step[0])
		if got, err := c.changes(); got != "\tcounters/port_xmit_data="+step[1]+"\n\n" {
			t.Errorf("at %s: got %q, %v", step[0], got, err)
		}
	}
	if err := c.open("mlx5_0", 2); err == nil || !strings.Contains(err.Error(), "port 2 of mlx5_0 has no counter") {
		t.Errorf("got %v", err)
	}
}
