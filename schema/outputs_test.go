package schema_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/internal/cli"
	"stride/internal/host/hosttest"
	"stride/schema"
)

func TestEveryOutputFitsItsSchema(t *testing.T) {
	stored, err := filepath.Abs("../test/compat/testdata/v1")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	server := hosttest.New(t)
	server.RoCE("mlx5_0", "15b3:101b")
	if err := os.WriteFile("cufile.json", []byte(`{"properties": {"use_poll_mode": 7}}`), 0o600); err != nil {
		t.Fatal(err)
	}

	const here = " --loopback -d soft0"
	const brief = here + " -D 20ms --warm-up 0"
	sysfs := " --sysfs " + server.Sys.Path
	stride(t, 0, "suite save mine -- write bw -q 1,2 -b --min-bw 90%")
	stride(t, 0, "suite save mine -- fabric run --pattern incast")
	var covered []string
	for _, output := range []struct{ schema, line string }{
		{"history", "history --format json"},
		{"event", "write bw --interval 10ms --min-bw 1Tb/s --label a --repeat 2 --format jsonl" + brief},
		{"event", "send lat --label a --format jsonl" + brief},
		{"result", "write bw --label b --repeat 2 --format json" + brief},
		{"result", "history export last"},
		{"comparison", "compare a b --format json"},
		{"history", "history --format json"},
		{"doctor", "doctor --format json" + here},
		{"doctor", "doctor --format json" + sysfs},
		{"selftest", "selftest -d soft0 --format json"},
		{"probe", "probe --format json"},
		{"probe", "probe --format json" + sysfs},
		{"environment", "probe --env --format json" + sysfs},
		{"suites", "suite list --format json"},
		{"suite", "suite export mine --format json"},
		{"suite", "suite export acceptance --format json"},
		{"suite", "suite export ethernet-study --format json"},
		{"suite-plan", "suite run mine --dry-run --format json"},
		{"fabric-plan", "fabric run --pattern all-reduce --launch local --dry-run --format json"},
		{"tune", "tune write bw --budget 1 --format json" + here},
		{"gds-check", "gds check cufile.json --format json"},
		{"monitor", "fabric monitor -D 1 -d soft0 --launch local --format jsonl --agent-path " + agentThatFailsOnce(t)},
		{"version", "version --format json"},
	} {
		var out, messages strings.Builder
		cli.Main(t.Context(), strings.Fields("stride "+output.line), &out, &messages) // a failure has its JSON too
		texts := []string{out.String()}
		if strings.Contains(output.line, "jsonl") {
			texts = slices.Collect(strings.Lines(out.String()))
		}
		if out.Len() == 0 {
			t.Errorf("%s printed only: %s", output.line, &messages)
			continue
		}
		for _, text := range texts {
			if err := compiled(t, output.schema).Validate(decode(t, strings.NewReader(text))); err != nil {
				t.Errorf("%s: %v", output.line, err)
			}
		}
		covered = append(covered, output.schema)
	}

	// What the first release stored fits too.
	for _, name := range []string{"result", "tunings"} {
		text, err := os.ReadFile(filepath.Join(stored, name+".json"))
		if err == nil {
			err = compiled(t, name).Validate(decode(t, strings.NewReader(string(text))))
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
		covered = append(covered, name)
	}
	for _, name := range schema.Names() {
		if !slices.Contains(covered, name) {
			t.Errorf("nothing is held to the schema %s", name)
		}
	}
}
