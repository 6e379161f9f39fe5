//go:build cgo

// Package perftest_test holds stride, under perftest's names, against Debian's perftest: on the
// calibration device here, and on rxe in the lab.
package perftest_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"stride/internal/cli"
	"stride/test/duet"
	"stride/test/need"
)

// nameVariable makes the test binary act as stride, called by the name that it holds.
const nameVariable = "STRIDE_TEST_CALLED_AS"

func TestMain(m *testing.M) {
	if name := os.Getenv(nameVariable); name != "" {
		os.Exit(cli.Main(context.Background(), append([]string{name}, os.Args[1:]...), os.Stdout, os.Stderr))
	}
	m.Run()
}

// tool says whose program runs at an end.
type tool string

const (
	stock  tool = "perftest"
	stride tool = "stride"
)

// command prepares a line such as "ib_write_bw -n 5" in a folder of its own.
func (which tool) command(t *testing.T, line string, env []string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	words := strings.Fields(line)
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	if which == stock {
		need.Program(t, words[0])
		program = words[0]
	}
	cmd := exec.CommandContext(ctx, program, words[1:]...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(append(os.Environ(), env...), nameVariable+"="+words[0], "XDG_DATA_HOME="+cmd.Dir,
		"XDG_CONFIG_HOME="+cmd.Dir, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// end is one side of a run.
type end struct {
	tool tool
	line string
	env  []string
}

// run returns both ends' outcomes, and the client's folder.
func run(t *testing.T, server, client end) (duet.Outcome, string) {
	t.Helper()
	port, err := duet.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	clientCmd := client.tool.command(t, fmt.Sprintf("%s 127.0.0.1 -p %d", client.line, port), client.env)
	serverCmd := server.tool.command(t, fmt.Sprintf("%s -p %d", server.line, port), server.env)
	return duet.Run(serverCmd, clientCmd, port), clientCmd.Dir
}

var rowPattern = regexp.MustCompile(`(?m)^ \d+ +\d+(?:[ \t]+[\d.]+){2,}[ \t]*$`)

func rows(output string) (table [][]float64) {
	for _, line := range rowPattern.FindAllString(output, -1) {
		var row []float64
		for field := range strings.FieldsSeq(line) {
			value, _ := strconv.ParseFloat(field, 64) // the pattern has checked it
			row = append(row, value)
		}
		table = append(table, row)
	}
	return table
}

// pairing is a command, and the last row that its client must print.
type pairing struct {
	line             string
	rows             int
	size, iterations float64 // iterations is 0 in a timed run
}

// clockTries is how often a pairing is run while stock perftest fails to calibrate its own clock.
const clockTries = 3

// inBothRoles pairs stride with stock perftest as its server and as its client.
func (p pairing) inBothRoles(t *testing.T, env func(*testing.T) (server, client []string)) {
	for _, tools := range [][2]tool{{stride, stock}, {stock, stride}} {
		t.Run(fmt.Sprintf("%s served by %s", p.line, tools[0]), func(t *testing.T) {
			t.Parallel()
			var outcome duet.Outcome
			for range clockTries {
				serverEnv, clientEnv := env(t)
				server := end{tools[0], p.line + " -F", serverEnv}
				outcome, _ = run(t, server, end{tools[1], p.line + " -F", clientEnv})
				if !outcome.LostItsClock() {
					break
				}
			}
			if err := outcome.Err(); err != nil {
				t.Fatal(err)
			}
			p.check(t, outcome)
		})
	}
}

func (p pairing) check(t *testing.T, outcome duet.Outcome) {
	t.Helper()
	both := outcome.Client.Stdout + outcome.Server.Stdout
	client := rows(outcome.Client.Stdout)
	server := rows(outcome.Server.Stdout)
	if len(client) != p.rows {
		t.Fatalf("want %d rows:\n%s", p.rows, both)
	}
	last := client[len(client)-1]
	if last[0] != p.size || last[1] != p.iterations && p.iterations != 0 || last[1] == 0 {
		t.Errorf("want size %v and %v iterations:\n%s", p.size, p.iterations, both)
	}
	oneSided := strings.Contains(p.line, "read_lat") || strings.Contains(p.line, "atomic_lat")
	if oneSided {
		return
	}
	if len(server) == 0 || server[len(server)-1][0] != p.size ||
		p.iterations != 0 && server[len(server)-1][1] != p.iterations {
		t.Fatalf("the server's last row is not the client's:\n%s", both)
	}
	// Where the ends tell each other their results, they show the same ones, to the digits printed.
	exchanged := strings.Contains(p.line, "_bw") &&
		(!strings.Contains(p.line, "send_bw") || strings.Contains(p.line, "-b") && p.iterations != 0)
	for column := 3; exchanged && column < 5; column++ {
		if ours, theirs := last[column], server[len(server)-1][column]; math.Abs(ours-theirs) > 0.011+ours*1e-4 {
			t.Errorf("the ends disagree in column %d:\n%s", column+1, both)
		}
	}
}
