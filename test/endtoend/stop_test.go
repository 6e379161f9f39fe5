package endtoend

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"stride/internal/result"
	"stride/test/lab"
)

// gentleSoak runs until it is stopped, and prints as it goes.
const gentleSoak = "stride write bw --loopback -d soft0 -D 1h --rate 100Mb/s --interval 100ms --format jsonl"

// Patterns for a soak's output.
const (
	underWay = `"start_seconds"`
	// pastASecond and pastACheckpoint match once the point has run for that long.
	pastASecond     = `"start_seconds":[1-9]`
	pastACheckpoint = `"start_seconds":[7-9]`
)

// expectKept checks that the history and --out both hold the point that was running.
func expectKept(t *testing.T, here *lab.Guest, dir string) {
	t.Helper()
	for _, source := range []string{"last", filepath.Join(dir, "run.json")} {
		kept := run(t, here, "stride report %s --db %s/history.db --format json", source, dir).expect(0).document()
		if kept.Status != result.Interrupted || len(kept.Points) != 1 || !kept.Points[0].Partial ||
			kept.Points[0].Messages == 0 {
			t.Errorf("%s holds %s with %+v", source, kept.Status, kept.Points)
		}
	}
}

func TestASoakKeepsItsPointHoweverItIsStopped(t *testing.T) {
	here := thisHost(t)
	const saving = gentleSoak + " --db %[1]s/history.db --out %[1]s/run.json"
	stoppedBy := func(signals ...syscall.Signal) func(*testing.T) {
		return func(t *testing.T) {
			dir := t.TempDir()
			// The tests themselves may run under nohup.
			soak := start(t, here, "env --default-signal=HUP "+saving, dir)
			soak.await(underWay)
			for _, signal := range signals {
				soak.signal(signal)
			}
			soak.wait().expect(130)
			expectKept(t, here, dir)
		}
	}
	together(t, map[string]func(*testing.T){
		"hang-up":      stoppedBy(syscall.SIGHUP),
		"two SIGTERMs": stoppedBy(syscall.SIGTERM, syscall.SIGTERM),
		"closed pipe": func(t *testing.T) {
			dir := t.TempDir()
			run(t, here, "bash -o pipefail -c '"+saving+" | head -n 5'", dir).expect(130)
			expectKept(t, here, dir)
		},
		"kill -9": func(t *testing.T) {
			dir := t.TempDir()
			soak := start(t, here, saving, dir)
			soak.await(pastACheckpoint)
			soak.signal(syscall.SIGKILL)
			soak.wait()
			expectKept(t, here, dir)
		},
		"nohup": func(t *testing.T) {
			dir := t.TempDir()
			soak := start(t, here, "nohup "+saving, dir)
			soak.await(underWay)
			soak.signal(syscall.SIGHUP)
			soak.await(pastASecond)
			soak.signal(syscall.SIGTERM)
			soak.wait().expect(130)
			expectKept(t, here, dir)
		},
	})
}

func TestSIGTERMEndsACommandThatWaits(t *testing.T) {
	here := thisHost(t)
	ends := func(command string) func(*testing.T) {
		return func(t *testing.T) {
			dir := t.TempDir()
			pipe := filepath.Join(dir, "pipe.json")
			if err := syscall.Mkfifo(pipe, 0o600); err != nil {
				t.Fatal(err)
			}
			waiting := start(t, here, "env -C %s "+command, dir)
			time.Sleep(time.Second) // nothing shows that it waits; a signal that comes sooner ends it too
			waiting.signal(syscall.SIGTERM)
			if exit := waiting.wait().Exit; exit != 130 && exit != -1 {
				t.Errorf("exit %d", exit)
			}
			if info, err := os.Stat(pipe); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
				t.Errorf("the pipe was replaced: %v", err)
			}
		}
	}
	const short = "stride write bw --loopback -d soft0 -n 10 --no-save "
	together(t, map[string]func(*testing.T){
		"for a suite":    ends("stride suite run pipe.json --loopback"),
		"for a template": ends(short + "--template @pipe.json"),
		"for a reader":   ends(short + "--out pipe.json"),
		"in a template":  ends(short + "--template '{{range 1000000000000}}{{end}}'"),
	})
}
