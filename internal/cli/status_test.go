package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// inScratchFolder moves to a folder that is also the home of the history and the settings, and
// returns a function that runs a command line there.
func inScratchFolder(t *testing.T) func(line string) (code int, stderr string) {
	t.Helper()
	folder := t.TempDir()
	t.Chdir(folder)
	t.Setenv("XDG_DATA_HOME", folder)
	t.Setenv("XDG_CONFIG_HOME", folder)
	return func(line string) (int, string) {
		var stdout, stderr strings.Builder
		code := Main(t.Context(), strings.Fields("stride "+line), &stdout, &stderr)
		return code, stderr.String()
	}
}

func writeFiles(t *testing.T, text string, names ...string) {
	t.Helper()
	for _, name := range names {
		_ = os.MkdirAll(filepath.Dir(name), 0o700) // the write tells
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEveryFailureLeavesAFailingStatus(t *testing.T) {
	stride := inScratchFolder(t)
	writeFiles(t, strings.Repeat("notes\n", 200), "notes.db")
	const short = "write bw --loopback -d soft0 -n 10 "
	for line, want := range map[string]int{
		"write bw --loopback -d gone0":        exitUsage,
		short + "--no-such-flag":              exitUsage,
		short + "---qps 2":                    exitUsage,
		short + "-h=2":                        exitUsage,
		"write bx --loopback":                 exitUsage,
		"wirte bw --loopback":                 exitUsage,
		"suite run gone.yaml --loopback":      exitUsage,
		"fabric scan --hostfile gone":         exitUsage,
		"report gone":                         exitUsage,
		short + "--db notes.db":               exitFailed,
		short + "--out /dev/full --format=md": exitFailed,
	} {
		writeFiles(t, "the last good status", "status.prom", "status.xml")
		code, stderr := stride(line + " --out status.prom --out status.xml")
		gauges, _ := os.ReadFile("status.prom")
		junit, _ := os.ReadFile("status.xml")
		_, success, _ := strings.Cut(string(gauges), "\nstride_run_success{client=")
		success, _, _ = strings.Cut(success, "\n")
		if code != want || !strings.HasSuffix(success, "} 0") || !strings.Contains(string(junit), "<error ") {
			t.Errorf("%s: exit %d, %s\n%s\n%s", line, code, stderr, success, junit)
		}
	}
}

func TestNoCommandWritesOverItsInput(t *testing.T) {
	stride := inScratchFolder(t)
	const text = "# mine\ntests: [{verb: write, measure: bw}]\n"
	inputs := []string{"my.yaml", "hosts.txt", "logs/run.json", "stride/tunings.json", "stride/suites/saved.yaml"}
	writeFiles(t, text, inputs...)
	if os.Symlink("my.yaml", "soft.yaml") != nil || os.Link("my.yaml", "hard.yaml") != nil ||
		os.Symlink(".", "here") != nil {
		t.Fatal("cannot make the links")
	}
	for _, line := range []string{
		"suite run my.yaml --loopback --out my.yaml",
		"suite run my.yaml --loopback --out soft.yaml",
		"suite run soft.yaml --loopback --out here/my.yaml",
		"suite run --out=hard.yaml --loopback my.yaml",
		"suite run saved --loopback --out stride/suites/saved.yaml",
		"suite export my.yaml --format json --out my.yaml",
		"fabric scan --launch local --hostfile hosts.txt --failed-hosts hosts.txt",
		"compare logs logs --out logs/run.json",
		"write bw --loopback --out stride/tunings.json",
	} {
		if code, stderr := stride(line); code != exitUsage || !strings.Contains(stderr, "would overwrite") {
			t.Errorf("%s: exit %d, %s", line, code, stderr)
		}
	}
	for _, input := range inputs {
		if kept, _ := os.ReadFile(input); string(kept) != text {
			t.Errorf("%s holds %q", input, kept)
		}
	}
}

func TestARunOnStorageThatHasGoneIsTheLast(t *testing.T) {
	stride := inScratchFolder(t)
	if code, stderr := stride("gds bench gone"); code != exitUsage {
		t.Fatalf("exit %d, %s", code, stderr)
	}
	stride("history export last --out last.json")
	if last, _ := os.ReadFile("last.json"); !strings.Contains(string(last), `"status": "failed"`) {
		t.Errorf("got %s", last)
	}
}
