package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/compare"
	"stride/internal/devices"
	"stride/internal/pair"
	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/suite"
)

// planning is a command that runs a plan, with flags that override it.
type planning struct {
	dryRun    *bool
	peer      *peer
	recording *recording
	flags     *spec.Spec
}

func addPlanningFlags(cmd *cobra.Command) *planning {
	p := &planning{dryRun: addDryRunFlag(cmd)}
	putFirst(cmd, "loopback device label repeat duration min-bw out dry-run")
	p.peer, p.recording, p.flags = addPeerFlags(cmd), addRecordingFlags(cmd), addOptionFlags(cmd, spec.Options()...)
	return p
}

func suiteRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run NAME|FILE HOST", Short: "Run a suite against stride serve on HOST, or with --loopback", ValidArgsFunction: completeSuite,
		Args: takes(1, anyNumber),
		Long: `Run a suite against stride serve on HOST, or with --loopback. stride suite list names the suites.

Every test runs once, then every test again, and a summary follows. A test that fails is recorded,
and the others go on. A limit that is missed exits 3. Flags override the file.`,
		Example: examples(
			"stride suite run quick --loopback",
			"stride suite run acceptance node2 -d mlx5_0 --label before",
			"stride suite run acceptance --dry-run # what it measures, and how long that takes",
		),
	}
	p := addPlanningFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, parsed, err := loadSuite(cmd, args[0])
		if err != nil && file.Text == nil && len(args) == 1 && p.peer.address == "" && !p.peer.loopback && !*p.dryRun {
			return fmt.Errorf("%w; the suite comes before the HOST, as in: stride suite run quick node2", err)
		} else if err != nil {
			return err
		}
		plan, err := parsed.Plan(*p.flags)
		if err != nil {
			return badInput(err)
		}
		if parsed.SideBySide == spec.Device.Option && !*p.dryRun {
			if err := p.checkDefaultDevice(plan); err != nil {
				return err
			}
		}
		return p.run(cmd, args[1:], plan, parsed.SideBySide)
	}
	return cmd
}

// checkDefaultDevice keeps the built-in device from being set beside itself as if it were a NIC.
func (p *planning) checkDefaultDevice(plan suite.Plan) error {
	if !slices.ContainsFunc(plan, func(test suite.Test) bool { return spec.NamedDevices(test.Spec) == nil }) {
		return nil
	}
	list, err := devices.List(*p.peer.system)
	if err == nil && len(list) == 1 {
		err = fmt.Errorf("this host shows no RDMA device to set beside %s; stride doctor may tell why", devices.Builtin)
	}
	return err
}

func (p *planning) run(cmd *cobra.Command, hosts []string, plan suite.Plan, sideBySide *spec.Option) error {
	address, err := p.peer.server(hosts)
	switch {
	case err != nil:
		return err
	case *p.dryRun:
		return p.recording.emit(cmd, view.SuitePlan(plan))
	case address == "" && !p.peer.loopback:
		return errNoPeer
	}
	var run *result.Run
	err = p.recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
		if err := plan.Precheck(func(test spec.Spec) error { return pair.Precheck(*p.peer.system, test) }); err != nil {
			return err
		}
		client, err := p.peer.connect(cmd, hosts)
		if err != nil {
			return err
		}
		defer func() { _ = client.Close() }() // the result is complete by then
		run = rec.Run
		return plan.Run(ctx, client, rec)
	})
	if run == nil || len(run.Points) == 0 || p.recording.format != report.Text {
		return err
	}
	return errors.Join(err, p.showSides(cmd, run, plan, sideBySide))
}

// showSides compares, on the console, the tests that differ in the varied option.
func (p *planning) showSides(cmd *cobra.Command, run *result.Run, plan suite.Plan, varied *spec.Option) error {
	var names []string
	var tests [][]string
	for _, test := range plan {
		if test.Side == "" {
			continue
		}
		if !slices.Contains(names, test.Side) {
			names, tests = append(names, test.Side), append(tests, nil)
		}
		i := slices.Index(names, test.Side)
		tests[i] = append(tests[i], test.Name)
	}
	if len(names) < 2 {
		return nil // a flag has replaced the matrix
	}
	options := compare.Options{ThresholdPercent: defaultThreshold, Ignore: []*spec.Option{varied}}
	sides := view.Comparison{Comparison: compare.Sides(compare.Split(run, varied, names, tests), options)}
	_, _ = fmt.Fprintln(cmd.OutOrStdout())
	return sides.Render(cmd.OutOrStdout(), report.Text, report.Style{Units: p.recording.style.Units})
}
