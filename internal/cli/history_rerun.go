package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"stride/internal/fabric/hostlist"
	"stride/internal/launch"
	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/suite"
)

func historyRerunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rerun [RUN] [HOST]", Short: "Repeat a run with the settings that it used", Args: takes(0, 2),
		Long: `Repeat a saved run with every setting that it used; flags override them. It goes to the same server,
or to the same hosts by the same launcher, unless HOST or flags name others.

` + runHelp,
		Example: examples(
			"stride history rerun # the last run",
			"stride history rerun before node2 --label after",
		),
	}
	p := addSuiteFlags(cmd)
	addStrictFlag(cmd, &p.strict)
	cmd.RunE = p.rerun
	return cmd
}

func (p *suiteFlags) rerun(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		args = []string{"last"}
	}
	hosts := args[1:]
	old, err := newestRun(cmd, p.recording.history, args[0])
	if err != nil {
		return err
	}
	typed := commandOf(cmd, old)
	command := typed.cmd.CommandPath()
	set, err := suite.Replay(old, *p.flags)
	needsCommand := errors.Is(err, suite.ErrNeedsItsCommand)
	onlyChecks := command == "stride fabric scan" || command == "stride fabric check"
	runsPlans := command == "stride fabric run" || command == "stride suite run"
	switch {
	case onlyChecks || runsPlans && needsCommand:
		if len(hosts) > 0 {
			return errHostForFabric
		}
		return repeatCommand(cmd, typed, old)
	case needsCommand:
		return badInput(fmt.Errorf("%w; run its own command again", err))
	case err != nil:
		return badInput(err)
	}
	if old.Status != result.OK && len(old.Tests) > 0 && runsPlans {
		warn(cmd, "that run did not finish, so it may lack tests of its file; to run them all, run the file again")
	}
	if old.AnyMixesRails("") {
		warn(cmd, "that run's collectives mixed the rails, as in stride 0.1.0; this one lays them out by rail, "+
			"so compare will not set the two against each other")
	}
	if p.strict && set.Fabric == nil {
		return badInput(errors.New("--strict applies only to a fabric run, scan or check"))
	}
	if set.Fabric != nil && typed.isOn("strict") && !cmd.Flags().Changed("strict") {
		if err := inherit(cmd, "strict", "true"); err != nil {
			return err
		}
	}
	namesEnds := len(hosts) > 0 || p.peer.address != "" || p.peer.loopback
	wasLaunched := len(suite.PairHosts(old)) > 0 || typed.launchesEnds() && !old.Connected()
	launchesEnds := !namesEnds && (wasLaunched || p.peer.launches() && set.Fabric == nil)
	p.storageStaysHere = set.StorageHosts == nil && !p.peer.launches()
	if set.Fabric != nil || set.StorageHosts != nil || launchesEnds {
		if err := inheritSite(cmd, typed, old, set.StorageHosts); err != nil {
			return err
		}
	}
	if !namesEnds && !launchesEnds {
		if err := inheritServer(cmd, typed, old); err != nil {
			return err
		}
	}
	return p.run(cmd, hosts, set, nil)
}

// inheritServer gives cmd the old run's server, or --loopback.
func inheritServer(cmd *cobra.Command, typed *invocation, old *result.Run) error {
	connected := slices.IndexFunc(old.Tests, func(test result.Test) bool { return len(test.Rails) > 0 })
	if connected < 0 {
		return nil
	}
	test := old.Tests[connected]
	server := test.Rails[0].Server.Host
	// Containers on one machine have a network between them, and so do namespaces, which share its name too.
	if test.Loopback && test.Rails[0].Client.Host == server {
		dialled := typed.namedServer()
		address, _ := netip.ParseAddr(dialled) // a name gives one that is no loopback address
		if slices.Contains([]string{"", "localhost", server}, dialled) || address.IsLoopback() {
			return inherit(cmd, "loopback", "true")
		}
		server = dialled
	}
	tell(cmd, "The server was %.200s; give a HOST to use another.", server)
	return inherit(cmd, "address", server)
}

// commandOf reads a run's command line, and sets no flag by it. A run without one gives the root command.
func commandOf(cmd *cobra.Command, run *result.Run) *invocation {
	return newInvocation(rootCommand(cmd.OutOrStdout(), cmd.ErrOrStderr()), run.Command[min(1, len(run.Command)):])
}

// inherit sets a flag as if it had been typed, so that the new run can be rerun in its turn.
func inherit(cmd *cobra.Command, name, value string) error {
	in := invocationOf(cmd)
	in.recorded = append(in.recorded, recordedCommand([]string{"--" + name + "=" + value})[1:]...)
	if err := cmd.Flags().Set(name, value); err != nil {
		return explainFlagError(cmd, err)
	}
	return nil
}

// inheritSite gives cmd the old run's launcher and hosts, where its own flags name none.
func inheritSite(cmd *cobra.Command, typed *invocation, old *result.Run, storageHosts []string) error {
	flags := cmd.Flags()
	method := typed.flag("launch")
	onOneMachine := len(old.Tests) > 0 &&
		!slices.ContainsFunc(old.Tests, func(t result.Test) bool { return !t.Loopback })
	if old.Command == nil && onOneMachine {
		method = launch.Local
	}
	namesHosts := flags.Changed("hosts") || flags.Changed("hostfile")
	// Local ranks are no way to reach hosts that the user has just named.
	leavesMachine := namesHosts && strings.EqualFold(method, launch.Local)
	if method != "" && !flags.Changed("launch") && !leavesMachine {
		if err := inherit(cmd, "launch", method); err != nil {
			return badInput(err)
		}
	}
	staysWithServers := strings.EqualFold(method, launch.Serve) &&
		strings.EqualFold(cmd.Flag("launch").Value.String(), launch.Serve)
	port := typed.flag("port")
	if staysWithServers && port != "" && !flags.Changed("port") {
		if err := inherit(cmd, "port", port); err != nil {
			return badInput(err)
		}
	}
	if err := inheritKubernetes(cmd, typed); err != nil {
		return err
	}
	if namesHosts || flags.Changed("ranks") || flags.Changed("selector") {
		return nil
	}
	if ranks := typed.flag("ranks"); ranks != "" {
		return badInput(inherit(cmd, "ranks", ranks))
	}
	hosts := cmp.Or(
		typed.flag("hosts"),
		hostlist.InOrder(storageHosts),
		hostlist.InOrder(suite.PairHosts(old)),
		hostlist.InOrder(suite.FabricHosts(old)),
	)
	if hosts == "" {
		return nil
	}
	tell(cmd, "The hosts were %.200s; give --hosts to use others.", hosts)
	return badInput(inherit(cmd, "hosts", hosts))
}

// repeatedFlags are those, besides a test's options, that are taken from a recorded command. A result
// may come from anyone, so none of them names a program to run or a file to write.
var repeatedFlags = []string{
	"full", "cross-rail", "tolerance", "strict", "baseline", "topology",
	"test", "map", "use-plan-addresses", "beside",
}

// repeatCommand runs a recorded command again, with cmd's own flags over it.
func repeatCommand(cmd *cobra.Command, typed *invocation, old *result.Run) error {
	in := invocationOf(cmd)
	target := typed.cmd
	target.SetContext(cmd.Context())
	var args []string
	for _, arg := range typed.args {
		args = append(args, withHome(arg))
	}
	if err := target.ValidateArgs(args); err != nil {
		return badInput(err)
	}
	in.recorded = recordedCommand(append(strings.Fields(target.CommandPath())[1:], args...))

	values := map[string][]string{}
	for name, recorded := range typed.flags {
		if isOptionFlag(target.Flag(name)) || slices.Contains(repeatedFlags, name) {
			values[name] = recorded
		}
	}
	maps.Copy(values, in.flags)
	delete(values, "dry-run")
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if target.Flag(name) == nil {
			return badInput(fmt.Errorf("--%s does not apply to %s, which made the run", name, target.CommandPath()))
		}
		for _, value := range values[name] {
			if err := inherit(target, name, withHome(value)); err != nil {
				return badInput(err)
			}
		}
	}
	if err := inheritSite(target, typed, old, nil); err != nil {
		return err
	}
	if in.isOn("dry-run") {
		if in.flag("format") != "" || in.flag("template") != "" {
			return badInput(errors.New("--dry-run prints a command line here; leave out --format and --template"))
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), report.Clean(shellescape.QuoteCommand(in.recorded)))
		return err
	}
	return target.RunE(target, args)
}

// withHome undoes what recordedCommand does to a path.
func withHome(word string) string {
	if rest, inHome := strings.CutPrefix(word, "~/"); inHome {
		return os.Getenv("HOME") + "/" + rest
	}
	return word
}
