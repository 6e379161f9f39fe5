package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"stride/internal/compare"
	"stride/internal/devices"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/planrun"
	"stride/internal/launch"
	"stride/internal/pair"
	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/storage"
	"stride/internal/suite"
)

// suiteFlags belong to a command that runs a set of tests, and override their options.
type suiteFlags struct {
	dryRun    *bool
	peer      *peer
	recording *recording
	flags     *spec.Spec
	// strict fails a fabric test on any warning.
	strict bool
	// storageStaysHere is set where a rerun has launch flags only from its other tests.
	storageStaysHere bool
}

func addSuiteFlags(cmd *cobra.Command) *suiteFlags {
	p := &suiteFlags{dryRun: addDryRunFlag(cmd)}
	putFirst(cmd, "loopback hosts device label repeat duration min-bw out dry-run")
	p.peer = addPeerFlags(cmd)
	p.recording = addRecordingFlags(cmd)
	p.recording.addSamplesFlag(cmd)
	p.flags = addOptionFlags(cmd, spec.Options()...)
	allowSweeps(cmd)
	return p
}

func suiteRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "run NAME|FILE [HOST]",
		Short:             "Run a suite on --hosts, against stride serve on HOST, or with --loopback",
		ValidArgsFunction: completeSuite,
		Args:              takes(1, anyNumber),
		Long: `Run a suite on --hosts, against stride serve on HOST, or with --loopback. stride suite list names
the suites. Fabric tests run on --hosts, and storage tests on all of those, or else on this host.

` + hostsHelp + `

Every test runs once, then every test again, and a summary follows. A test that fails is recorded,
and the others go on. A limit that is missed exits 3. Flags override the file.`,
		Example: examples(
			"stride suite run quick --loopback",
			"stride suite run acceptance --hosts 'node[1-8]' # four pairs at once",
			"stride suite run acceptance node2 -d mlx5_0 --label before",
			"stride suite run acceptance --dry-run # what it measures, and how long that takes",
		),
	}
	p := addSuiteFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, parsed, err := loadSuite(cmd, args[0])
		notFound := err != nil && file.Text == nil
		namesEnds := len(args) > 1 || p.peer.address != "" || p.peer.loopback || p.peer.launches()
		if notFound && !namesEnds && !*p.dryRun {
			return fmt.Errorf("%w; the suite comes before the HOST, as in: stride suite run quick node2", err)
		}
		if err != nil {
			return err
		}
		set, err := parsed.Expand(*p.flags)
		if err != nil {
			return badInput(err)
		}
		if set.NeedsNIC && !*p.dryRun && !p.peer.launches() {
			if err := p.checkHasNIC(); err != nil {
				return err
			}
		}
		return p.run(cmd, args[1:], set, parsed.SideBySide)
	}
	return cmd
}

func (p *suiteFlags) checkHasNIC() error {
	list, err := devices.List(*p.peer.system)
	if err == nil && len(list) == 1 {
		return suite.ErrNoNIC
	}
	return err
}

var errHostForFabric = badInput(errors.New("HOST is the server of tests between two hosts, and there are none; " +
	"fabric and storage tests take --hosts"))

func (p *suiteFlags) run(cmd *cobra.Command, hosts []string, set *suite.Set, sideBySide *spec.Option) error {
	findServer := p.peer.ends
	if set.Fabric != nil {
		if err := invocationOf(cmd).checkListsKept(set.Fabric); err != nil {
			return err
		}
		findServer = p.peer.server
	}
	address, err := findServer(hosts)
	switch {
	case err != nil:
		return err
	case *p.dryRun && p.peer.launcher.startsPods():
		return p.peer.launcher.resolve(nil)
	case *p.dryRun:
		return p.recording.emit(cmd, view.SuitePlan(set))
	case address != "" && len(set.Pair) == 0:
		return errHostForFabric
	case address == "" && len(set.Pair) > 0 && !p.peer.loopback && !p.peer.launches():
		return errNoPeer
	}
	runners := suite.Runners{Pair: p.runPairs(cmd, hosts)}
	if len(set.Storage) > 0 {
		if runners.Storage, err = p.storageRunner(); err != nil {
			return err
		}
	}
	if set.Fabric != nil {
		runner, err := p.fabricRunner(set.Fabric)
		if err != nil {
			return err
		}
		runners.Fabric = runner.Run
	}
	// HOST or --loopback takes the tests between two hosts, and leaves --hosts to the fabric's.
	if address == "" && !p.peer.loopback && len(set.Pair) > 0 {
		if err := p.peer.resolveHosts(2); err != nil {
			return err
		}
		runners.Pair = func(ctx context.Context, rec *result.Recorder, _ suite.Plan) error {
			return p.peer.measureOnHosts(ctx, rec, *p.flags, set.JobOf)
		}
	}
	p.recording.planned = set.JobOf(result.HostPair{}).Tests
	var run *result.Run
	err = p.recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
		run = rec.Run
		return set.Run(ctx, runners, rec)
	})
	if run == nil || len(run.Points) == 0 || p.recording.format != report.Text {
		return err
	}
	return errors.Join(err, p.showSides(cmd, run, set.Pair, sideBySide))
}

func (p *suiteFlags) runPairs(
	cmd *cobra.Command,
	hosts []string,
) func(context.Context, *result.Recorder, suite.Plan) error {
	return func(ctx context.Context, rec *result.Recorder, tests suite.Plan) error {
		if err := tests.Precheck(p.peer.precheck); err != nil {
			return err
		}
		return p.peer.withClient(cmd, hosts, func(client *pair.Client) error { return tests.Run(ctx, client, rec) })
	}
}

// storageRunner runs a suite's storage tests.
func (p *suiteFlags) storageRunner() (func(context.Context, *result.Recorder, suite.Plan) error, error) {
	here := !p.peer.launches() || p.storageStaysHere
	if !here {
		if err := p.peer.resolveHosts(1); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, rec *result.Recorder, tests suite.Plan) error {
		return p.peer.launcher.withStorageClients(ctx, *p.peer.system, here, func(clients storage.Clients) error {
			return tests.RunStorage(ctx, clients, rec)
		})
	}, nil
}

// fabricRunner finds the mistakes in fabric tests before any test runs. With --loopback their ranks are local.
func (p *suiteFlags) fabricRunner(tests *plan.Plan) (planrun.Runner, error) {
	if p.peer.loopback && !p.peer.launches() {
		p.peer.launcher.method = launch.Local
	}
	asked := suite.FabricFlags(*p.flags)
	flags := planFlags{launcher: p.peer.launcher, asked: &asked, strict: p.strict}
	runner, err := flags.runner(tests)
	if err != nil {
		return runner, err
	}
	return runner, cmp.Or(runner.CheckPurpose(), runner.Precheck())
}

// showSides compares, on the console, the tests that differ in the varied option.
func (p *suiteFlags) showSides(cmd *cobra.Command, run *result.Run, pairTests suite.Plan, varied *spec.Option) error {
	names, tests := pairTests.Sides()
	if len(names) < 2 {
		return nil // a flag has replaced the matrix
	}
	options := compare.Options{ThresholdPercent: defaultThreshold, Ignore: []*spec.Option{varied}}
	sides := view.Comparison{Comparison: compare.Sides(compare.Split(run, varied, names, tests), options)}
	_, _ = fmt.Fprintln(cmd.OutOrStdout())
	return sides.Render(cmd.OutOrStdout(), report.Text, report.Style{Units: p.recording.style.Units})
}
