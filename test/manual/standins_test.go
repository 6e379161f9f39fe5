//go:build cgo

package manual_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"stride/internal/cli"
	"stride/internal/compare"
	"stride/internal/perftest"
	"stride/test/duet"
)

// The manual's lines run in bash as they are written. On its PATH, this program stands in for stride and
// for ssh. It moves the named hosts to this machine, makes the run short, and starts the real stride.

// The variables that tell a stand-in where things are.
const (
	productVariable = "MANUAL_PRODUCT"
	portVariable    = "MANUAL_PORT"
	sysfsVariable   = "MANUAL_SYSFS"
)

const namedServer, loopback = "node2", "127.0.0.1"

func standInNames() []string {
	return append(perftest.Programs(), "stride", "stride-probe", "ssh")
}

func standIn(name string, args []string) error {
	switch {
	case name == "ssh":
		return remoteShell(args)
	case name == "stride-probe":
		args = append([]string{"probe"}, args...)
	case name != "stride":
		args = append([]string{"perftest", name}, args...)
	}
	product := os.Getenv(productVariable)
	cmd, rest, err := cli.Commands().Find(args)
	switch {
	case err != nil:
		return err
	case cmd.Name() == "selftest":
		// It checks data, which the pages' NICs do not copy, and has tests of its own.
		return cmp.Or(cmd.ParseFlags(rest), cmd.ValidateArgs(cmd.Flags().Args()))
	case cmd.DisableFlagParsing:
		return perftestPair(product, args)
	case !slices.Contains(args, "--"):
		args = append(moved(args), additions(cmd, rest)...)
	}
	return syscall.Exec(product, append([]string{"stride"}, args...), os.Environ())
}

var longTime = regexp.MustCompile(`-D \S+`)

// moved puts the server on loopback and the system's folders under the working one.
func moved(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		switch {
		case arg == namedServer:
			args[i] = loopback
		case slices.ContainsFunc(systemFolders, func(folder string) bool { return strings.HasPrefix(arg, folder) }):
			args[i] = "." + arg
		default:
			args[i] = longTime.ReplaceAllString(arg, "-D 5ms") // of a job within one argument
		}
	}
	return args
}

// additions come last, so they override the line's own.
func additions(cmd *cobra.Command, args []string) (more []string) {
	add := func(flag, value string) {
		if cmd.Flag(flag) != nil {
			more = append(more, "--"+flag+"="+value)
		}
	}
	// A test between two hosts that are launched has no port, address or hardware here.
	launchesEnds := !strings.HasPrefix(cmd.CommandPath(), "stride fabric") && slices.Contains(args, "--hosts")
	if slices.Contains(args, namedServer) {
		add("port", os.Getenv(portVariable))
	} else if !strings.HasPrefix(cmd.CommandPath(), "stride fabric") && !launchesEnds {
		add("port", "0")
	}
	// A waiting server takes the test from its client.
	client := slices.Contains(args, namedServer) || slices.Contains(args, "--loopback") || launchesEnds
	if waits := strings.HasSuffix(cmd.Use, " [HOST]") && !client; !waits {
		if !slices.Contains(args, "-n") {
			add("duration", "5ms")
		}
		add("warm-up", "0")
	}
	if cmd.CommandPath() == "stride suite run" {
		add("repeat", strconv.Itoa(compare.MinRepeats))
	}
	add("metrics", "0")
	add("budget", "1")
	add("file-size", "1M")
	if !client && cmd.Name() != "rerun" {
		add("listen", loopback)
	}
	if !launchesEnds {
		add("sysfs", os.Getenv(sysfsVariable))
	}
	return more
}

// perftestPair runs a client of perftest's, and a server with the same flags.
func perftestPair(product string, args []string) error {
	port, err := duet.FreePort()
	if err != nil {
		return err
	}
	at := slices.Index(args, namedServer)
	if at < 0 {
		return fmt.Errorf("a perftest example must be a client of %s", namedServer)
	}
	args = append(slices.Delete(args, at, at+1), "-p", strconv.Itoa(port))
	server := exec.Command(product, args...)
	server.Env = append(os.Environ(), "CALNIC_HOST=2")
	outcome := duet.Run(server, exec.Command(product, append(args, loopback)...), port)
	fmt.Print(outcome.Client.Stdout)
	return outcome.Err()
}

// remoteShell runs ssh's command here, on the calibration device of a host with that number and one port.
func remoteShell(args []string) error {
	named := regexp.MustCompile(`^node(\d+)$`)
	at := slices.IndexFunc(args, named.MatchString)
	if at < 0 {
		return fmt.Errorf("ssh %q names none of the manual's hosts", args)
	}
	for name, value := range map[string]string{"CALNIC_HOST": named.FindStringSubmatch(args[at])[1], "CALNIC_DEVICES": "1"} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return syscall.Exec("/bin/sh", []string{"sh", "-c", strings.Join(args[at+1:], " ")}, os.Environ())
}

func init() {
	if name := filepath.Base(os.Args[0]); slices.Contains(standInNames(), name) {
		if err := standIn(name, os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}
