package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/fabric/plan"
	"stride/internal/result"
	"stride/internal/spec"
)

func fabricCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check [PLAN]", Args: takes(0, 1),
		Short: "Check that hosts are ready for a fabric test",
		Long: `Check that every host is reachable, has its links up, an address and a gateway that answers, that
RDMA passes between every two ports of a rail, and that an incast is paused rather than dropped. A
Keysight PLAN adds its link speed, MTU, PFC priority and DCQCN state, which are never changed. A
failure exits 3, as do a port that had no peer to send to and a setting of the plan that differs or
cannot be read; with --strict, so does any other check that warns or cannot tell.

` + launchHelp,
		Example: examples(
			"stride fabric check --hosts 'node[1-8]'",
			"stride fabric check --hostfile hosts.txt -d mlx5_0 --dscp 26",
		),
	}
	p := addPlanFlags(cmd)
	var crossRail bool
	addCrossRailFlag(cmd, &crossRail)
	baselineFile := addBaselineFlag(cmd)
	putFirst(cmd, "hosts hostfile launch device dscp strict")
	isLimit := func(o *spec.Option) bool { return o.Scope == spec.Judging }
	p.asked = addOptionFlags(cmd, slices.DeleteFunc(slices.Concat(portOptions, plan.Transport), isLimit)...)
	reword(cmd, map[*spec.Option]string{
		spec.Device.Option:   portsHelp,
		spec.Duration.Option: "time of the incast (default 1s)",
		spec.QPs.Option:      "queue pairs per flow",
	})
	recording := addRecordingFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := plan.Writes(*p.asked).Validate(); err != nil {
			return err
		}
		tests, err := p.planToCheck(cmd, args)
		if err != nil {
			return err
		}
		runner, err := p.runner(tests)
		if err != nil {
			return err
		}
		if err := runner.Precheck(); err != nil {
			return err
		}
		baseline, err := baselineFile.read()
		if err != nil {
			return err
		}
		return recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
			return runner.Check(ctx, rec, baseline, crossRail)
		})
	}
	return cmd
}

// planToCheck is the PLAN in args, or else an empty one.
func (p *planFlags) planToCheck(cmd *cobra.Command, args []string) (*plan.Plan, error) {
	switch {
	case len(args) > 0:
		return p.read(cmd, args[0])
	case p.tests != nil:
		return nil, errTestWithoutPlan
	}
	return new(plan.Plan), nil
}
