package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stride/internal/fabric/hostlist"
	"stride/internal/launch"
	"stride/internal/result"
	"stride/internal/spec"
)

// invocation is a command line as it was typed, and how far its command has come. It is read
// apart from the command's own parsing, which stops at the first mistake.
type invocation struct {
	cmd   *cobra.Command
	flags map[string][]string
	args  []string
	// recorded is the command line as results keep it.
	recorded []string
	// lists holds the flow lists that the command reads through a suite or a result.
	lists []string

	// hosts points to those that run the two ends of the command's tests, once it has resolved them.
	hosts atomic.Pointer[[]string]

	// started is set when the command's own code begins: any error before that is a usage error.
	started atomic.Bool
	// measuring is set once there may be something to save.
	measuring atomic.Bool
	// mustCleanUp is set once there may be something to remove from a cluster.
	mustCleanUp atomic.Bool
	// reported is set once the command has given its result to the outputs.
	reported atomic.Bool
}

func newInvocation(root *cobra.Command, args []string) *invocation {
	cmd, rest, _ := root.Find(args) // a word that is no command is refused when root runs
	in := &invocation{cmd: cmd, flags: map[string][]string{}, recorded: recordedCommand(args)}

	lenient := pflag.NewFlagSet("", pflag.ContinueOnError)
	lenient.SetOutput(io.Discard)
	lenient.ParseErrorsAllowlist.UnknownFlags = true
	cmd.InitDefaultHelpFlag() // parsing would stop at one that is unknown
	lenient.AddFlagSet(cmd.Flags())
	if cmd.HasSubCommands() && lenient.Lookup("out") == nil {
		lenient.String("out", "", "") // for the command that may have been meant
	}
	isMalformed := func(arg string) bool { return strings.HasPrefix(arg, "---") || strings.HasPrefix(arg, "--=") }
	rest = slices.DeleteFunc(slices.Clone(rest), isMalformed) // nor does it go on past these
	_ = lenient.ParseAll(rest, func(flag *pflag.Flag, value string) error {
		in.flags[flag.Name] = append(in.flags[flag.Name], value)
		return nil
	})
	in.args = lenient.Args()
	return in
}

// misspelt reports whether a word stands where a command should, and names none.
func (in *invocation) misspelt() bool { return in.cmd.HasSubCommands() && len(in.args) > 0 }

type invocationKey struct{}

func (in *invocation) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, invocationKey{}, in)
}

func invocationOf(cmd *cobra.Command) *invocation {
	return cmd.Context().Value(invocationKey{}).(*invocation)
}

// execute runs the command.
func (in *invocation) execute(ctx context.Context) error {
	if err := cmp.Or(in.checkNoneEmpty(), in.checkOverwrites()); err != nil {
		return badInput(err)
	}
	root := in.cmd.Root()
	walk(root, func(cmd *cobra.Command) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				in.started.Store(true)
				return run(cmd, args)
			}
		}
	})
	return unlessStuck(ctx, in.grace, func() error { return root.ExecuteContext(in.attach(ctx)) })
}

// checkNoneEmpty refuses an empty file or host, as an unset shell variable leaves. Taken as left out, it would
// stand for another history, for all of an allocation, or for no baseline or token at all.
func (in *invocation) checkNoneEmpty() error {
	for _, name := range slices.Concat(readingFlags, writingFlags, siteFlags, []string{"address"}) {
		if slices.Contains(in.flags[name], "") {
			return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

func (in *invocation) grace() time.Duration {
	if in.measuring.Load() || in.mustCleanUp.Load() {
		return measuringGrace
	}
	return stopGrace
}

// flag is the last value that was given, or empty.
func (in *invocation) flag(name string) string {
	values := in.flags[name]
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// isOn reports whether a switch was given, and not turned off.
func (in *invocation) isOn(name string) bool {
	on, _ := strconv.ParseBool(in.flag(name)) // false where it was left out
	return on
}

// argsNamed lists the arguments that the usage line gives one of the names, such as HOST.
func (in *invocation) argsNamed(names ...string) []string {
	placeholders := strings.Fields(in.cmd.Use)
	if len(placeholders) < 2 {
		return nil
	}
	placeholders = placeholders[1:]
	var found []string
	for i, arg := range in.args {
		placeholder := placeholders[min(i, len(placeholders)-1)]
		for _, name := range names {
			if strings.Contains(placeholder, name) {
				found = append(found, arg)
				break
			}
		}
	}
	return found
}

// ends is the path that the command line names, for a run that never learnt it from its peer.
func (in *invocation) ends() *result.Ends {
	ends := in.namedEnds()
	if in.launchesEnds() {
		ends = in.launchedEnds()
	}
	var ports []string
	for device := range strings.SplitSeq(in.flag(spec.Device.Name), ",") {
		if device != "" && !strings.Contains(device, ":") {
			device += ":" + cmp.Or(in.flag(spec.Port.Name), "1")
		}
		ports = append(ports, device)
	}
	ends.ClientDevice = strings.Join(ports, ",")
	return ends
}

// namedServer is the HOST or --address that was given, without a port, or empty.
func (in *invocation) namedServer() string {
	server := in.flag("address")
	if hosts := in.argsNamed("HOST"); len(hosts) > 0 {
		server = hosts[0]
	}
	if name, _, err := net.SplitHostPort(server); err == nil {
		return name
	}
	return server
}

func (in *invocation) namedEnds() *result.Ends {
	here, _ := os.Hostname() // the label is left out without it
	ends := &result.Ends{Client: here, Server: in.namedServer()}
	if in.isOn("loopback") {
		ends.Server = here
	}
	return ends
}

func (in *invocation) setHosts(hosts []string) { in.hosts.Store(&hosts) }

// launchesEnds reports whether this host only coordinates tests between two others.
func (in *invocation) launchesEnds() bool {
	if in.hosts.Load() != nil {
		return true
	}
	hasTwoEnds := in.cmd.Flag("loopback") != nil
	isGiven := func(name string) bool { return in.flags[name] != nil }
	namesEnds := in.namedEnds().Server != ""
	return hasTwoEnds && !namesEnds && slices.ContainsFunc(siteFlags, isGiven)
}

// launchedEnds names two hosts as client and server, and any others as a list.
func (in *invocation) launchedEnds() *result.Ends {
	hosts, _ := hostlist.Expand(in.flag("hosts")) // a mistake leaves the labels out
	if resolved := in.hosts.Load(); resolved != nil {
		hosts = *resolved
	}
	var names []string
	for _, host := range hosts {
		if host != "" { // an agent that the user starts brings its name
			names = append(names, launch.HostName(host))
		}
	}
	if len(names) == 2 {
		return &result.Ends{Client: names[0], Server: names[1]}
	}
	return &result.Ends{Hosts: hostlist.Brief(names)}
}
