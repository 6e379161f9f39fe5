// Package cli_test runs the scripts in testdata against the real command line, as a user would type it.
package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"stride/internal/cli"
	"stride/test/duet"
	"stride/test/manual/hints"
)

func TestMain(m *testing.M) {
	run := func() { os.Exit(cli.Process()) }
	testscript.Main(m, map[string]func(){"stride": run, "stride-perf": run, "stride-probe": run})
}

// The scripts name soft0, so that they do the same on a host that has a NIC.
func TestScripts(t *testing.T) { runScripts(t, "testdata", func() []string { return nil }) }

// runScripts gives each script a free $PORT, a home of its own, and the variables from a call of setUp.
func runScripts(t *testing.T, dir string, setUp func() []string) {
	testscript.Run(t, testscript.Params{
		Dir: dir, RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "field": field},
		Setup: func(env *testscript.Env) error {
			for _, variable := range setUp() {
				name, value, _ := strings.Cut(variable, "=")
				env.Setenv(name, value)
			}
			port, err := duet.FreePort()
			env.Setenv("PORT", strconv.Itoa(port))
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			return err
		},
	})
}

// exits CODE PROGRAM ARGS... runs a program that must end with that exit code, and checks its hints.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
		err = nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
	if args[1] == "stride" {
		checkHints(ts, args[2:])
	}
}

// checkHints fails if the command's errors or findings name a flag that it lacks, other than by quoting one.
func checkHints(ts *testscript.TestScript, args []string) {
	tree := cli.Commands()
	cmd, _, _ := tree.Find(args) // it falls back on the nearest command above
	command := strings.TrimPrefix(cmd.CommandPath(), "stride")
	stderr := ts.ReadFile("stderr")
	for _, miss := range hints.Misses(tree, stderr, command) {
		// A refusal starts with the flag's long name, and a letter may have been typed among others, as in -bF.
		quoted := strings.Contains(strings.Join(args, " "), miss.Flag) ||
			strings.Contains(stderr, miss.Flag+": ") || strings.Contains(stderr, " in "+miss.Flag)
		if !quoted {
			ts.Fatalf("the message names %s, which stride%s lacks", miss.Flag, command)
		}
	}
}

// field FILE PATH VALUE checks a value in a JSON file, such as points.0.messages. A last step of
// "length" counts a list, and what is absent reads as "absent".
func field(ts *testscript.TestScript, negated bool, args []string) {
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(args[0])))
	decoder.UseNumber()
	var value any
	ts.Check(decoder.Decode(&value))
	for step := range strings.SplitSeq(args[1], ".") {
		list, _ := value.([]any)
		object, _ := value.(map[string]any)
		index, err := strconv.Atoi(step)
		switch {
		case step == "length":
			value = len(list)
		case err == nil && index < len(list):
			value = list[index]
		default:
			value = object[step]
		}
	}
	if value == nil {
		value = "absent"
	}
	if got := fmt.Sprint(value); (got == args[2]) == negated {
		ts.Fatalf("%s is %s", args[1], got)
	}
}
