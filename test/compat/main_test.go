// Package compat holds this stride to what earlier releases wrote and sent. testdata/README.md says what is kept.
package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"stride/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(
		m,
		map[string]func(){"stride": func() { os.Exit(cli.Main(context.Background(), os.Args, os.Stdout, os.Stderr)) }},
	)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// user has upgraded, and still has a release's files: in the home and working folder, and the
// history, tunings and suite also where stride keeps them.
type user struct {
	release
	t    *testing.T
	home string
	env  []string
}

func upgraded(t *testing.T, from release) *user {
	t.Parallel()
	home := t.TempDir()
	for _, folder := range []string{".", "data/stride", "config/stride/suites"} {
		if err := os.CopyFS(filepath.Join(home, folder), from.files()); err != nil {
			t.Fatal(err)
		}
	}
	env := append(os.Environ(), "HOME="+home, "XDG_DATA_HOME="+home+"/data", "XDG_CONFIG_HOME="+home+"/config",
		"XDG_STATE_HOME="+home+"/state", "STRIDE_TOKEN=")
	return &user{release: from, t: t, home: home, env: env}
}

// fromEachRelease runs a test for a user of each release.
func fromEachRelease(t *testing.T, test func(t *testing.T, u *user)) {
	t.Parallel()
	for _, from := range releases {
		t.Run(from.folder, func(t *testing.T) { test(t, upgraded(t, from)) })
	}
}

func (u *user) command(line string) *exec.Cmd {
	command := exec.CommandContext(u.t.Context(), "stride", strings.Fields(line)...)
	command.Dir = u.home
	command.Env = u.env
	return command
}

// stride returns the output of a command that must succeed.
func (u *user) stride(line string) []byte {
	u.t.Helper()
	var stderr strings.Builder
	command := u.command(line)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		u.t.Fatalf("stride %s: %v\n%s", line, err, &stderr)
	}
	return stdout
}

func (u *user) read(name string) []byte { return must(os.ReadFile(filepath.Join(u.home, name))) }

// decode keeps numbers as they were written.
func decode[T any](text []byte) (value T) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	return must(value, err)
}

// lost names a value of old that now lacks or has changed, or is empty. now may have gained fields.
func lost(old, now any) string {
	switch old := old.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for key, value := range old {
			if path := lost(value, fields[key]); path != "" {
				return "." + key + path
			}
		}
	case []any:
		items, _ := now.([]any)
		if len(items) != len(old) {
			return fmt.Sprintf(" had %d items, and has %d", len(old), len(items))
		}
		for i := range old {
			if path := lost(old[i], items[i]); path != "" {
				return fmt.Sprint(".", i, path)
			}
		}
	default:
		if old != now {
			return fmt.Sprintf(" was %v, and is %v", old, now)
		}
	}
	return ""
}

// keeps checks that a command prints all that an old document held.
func (u *user) keeps(old []byte, line string) {
	u.t.Helper()
	if path := lost(decode[any](old), decode[any](u.stride(line))); path != "" {
		u.t.Errorf("stride %s: %s", line, path)
	}
}
