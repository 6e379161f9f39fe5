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
		Long: `Check that every host is reachable and has its links up, that RDMA passes between every two ports of
a rail, and that an incast is paused rather than dropped. A failure exits 3.

Each port must also have an address, and a gateway that answers. A Keysight PLAN adds checks of its
link speed, MTU, PFC priority and DCQCN state. Nothing is changed.

The check also exits 3 if a port had no peer to send to, or if a setting of the plan differs or
cannot be read. With --strict, so does any other check that warns or cannot tell.

` + launchHelp,
		Example: examples(
			"stride fabric check --hosts 'node[1-8]'",
			"stride fabric check --hostfile hosts.txt -d mlx5_0 --dscp 26",
		),
	}
	p := addPlanFlags(cmd)
	var crossRail bool
	addCrossRailFlag(cmd, &crossRail)
	baselinePath := addBaselineFlag(cmd)
	putFirst(cmd, "hosts hostfile launch device dscp baseline strict")
	isLimit := func(o *spec.Option) bool { return o.Scope == spec.Judging }
	p.asked = addOptionFlags(cmd, slices.DeleteFunc(slices.Concat(plan.Ports, plan.Transport), isLimit)...)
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
		baseline, err := readBaseline(*baselinePath)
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
