package schema_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"stride/internal/cli"
	"stride/internal/host/hosttest"
	"stride/schema"
)

// output is a command line and the schema of what it prints.
type output struct{ schema, line string }

// outputs runs in this order, since later commands read the runs of earlier ones.
func outputs(t *testing.T) []output {
	server := hosttest.New(t)
	server.RoCE("mlx5_0", "15b3:101b")
	sysfs := " --sysfs " + server.Sys.Path
	const (
		here  = " --loopback -d soft0"
		brief = here + " -D 20ms --warm-up 0 -e"
		ranks = " --launch local --ranks 2 -d soft0"
	)
	all := []output{
		{"history", "history --format json"},
		{"event", "write bw --interval 10ms --min-bw 1Tb/s --label a --repeat 2 --format jsonl" + brief},
		{"event", "send lat --label a --format jsonl" + brief},
		{"result", "write bw -q 1,2 --label b --format json" + brief},
		{"result", "history export last"},
		{"result", "history show last --format json"},
		{"result", "history rerun last --format json"},
		{"suite-plan", "history rerun last --dry-run --format json"},
		{"result", "history export a --format jsonl"},
		{"results", "history export a"},
		{"results", "report a b --format json"},
		{"comparison", "compare a b --format json"},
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
		{"result", "suite run small --format json" + brief},
		{"fabric-plan", "fabric run --pattern all-reduce --launch local --dry-run --format json"},
		{"result", "fabric run --pattern all-reduce -s 64K -n 1 --format json" + ranks},
		{"result", "fabric check --format json" + ranks},
		{"result", "fabric scan -D 20ms --label scan --format json" + ranks},
		{"comparison", "compare scan last --format json"},
		{"monitor", "fabric monitor -D 1 -d soft0 --launch local --format jsonl --agent-path " + agentThatFailsOnce(t)},
		{"tune", "tune write bw -e --budget 1 --format json" + here},
		{"result", "gds bench . --file-size 1M -D 20ms --format json"},
		{"gds-check", "gds check cufile.json --format json"},
		{"history", "history list --format json"},
		{"version", "version --format json"},
	}
	for _, test := range []string{"write lat", "read bw", "read lat", "send bw", "atomic bw", "atomic lat"} {
		all = append(all, output{"result", test + " -n 1 --warm-up 0 -e --format json" + here})
	}
	return all
}

// validate holds a document, or with asLines each line, to a schema.
func validate(t *testing.T, name, source, text string, asLines bool) {
	t.Helper()
	texts := []string{text}
	if asLines {
		texts = slices.Collect(strings.Lines(text))
	}
	wanted := compiled(t, name)
	for _, text := range texts {
		if err := wanted.Validate(decode(t, strings.NewReader(text))); err != nil {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestEveryOutputFitsItsSchema(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	if err := os.WriteFile("cufile.json", []byte(`{"properties": {"use_poll_mode": 7}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	stride(t, 0, "suite save mine -- write bw -q 1,2 -b --min-bw 90%")
	stride(t, 0, "suite save mine -- fabric run --pattern incast")
	stride(t, 0, "suite save small -- send bw")
	for _, output := range outputs(t) {
		var out, messages strings.Builder
		cli.Main(t.Context(), strings.Fields("stride "+output.line), &out, &messages) // a failure has its JSON too
		if out.Len() == 0 {
			t.Errorf("%s printed only: %s", output.line, &messages)
			continue
		}
		validate(t, output.schema, output.line, out.String(), strings.Contains(output.line, "jsonl"))
	}
}

func TestEveryCommandWithFormatsAndEverySchemaIsTried(t *testing.T) {
	root := cli.Commands()
	tried := map[*cobra.Command]bool{}
	untried := slices.DeleteFunc(schema.Names(), func(name string) bool { return name == "tunings" }) // which is a file
	for _, output := range outputs(t) {
		cmd, _, _ := root.Find(strings.Fields(output.line)) // a wrong line fails the test above
		tried[cmd] = true
		untried = slices.DeleteFunc(untried, func(name string) bool { return name == output.schema })
	}
	if len(untried) > 0 {
		t.Errorf("nothing is held to the schemas %v", untried)
	}
	for commands := root.Commands(); len(commands) > 0; commands = commands[1:] {
		cmd := commands[0]
		commands = slices.Concat(commands, cmd.Commands())
		if cmd.Flags().Lookup("format") != nil && !tried[cmd] {
			t.Errorf("no output of %s is held to a schema", cmd.CommandPath())
		}
	}
}

// The releases' files hold kinds of run that need a fabric or a NIC.
func TestWhatWasStoredFitsTheSchemas(t *testing.T) {
	for file, name := range map[string]string{"result.json": "result", "history.jsonl": "result", "tunings.json": "tunings"} {
		paths, _ := filepath.Glob("../test/compat/testdata/*/" + file) // the pattern is well formed
		if len(paths) == 0 {
			t.Errorf("no release has a %s", file)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			validate(t, name, path, string(text), filepath.Ext(path) == ".jsonl")
		}
	}
}
