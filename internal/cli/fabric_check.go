package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/precheck"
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
	p.asked = addOptionFlags(cmd, slices.DeleteFunc(slices.Concat(portOptions, plan.Transport), func(o *spec.Option) bool { return o.Scope == spec.Judging })...)
	reword(cmd, map[*spec.Option]string{
		spec.Device.Option: portsHelp, spec.Duration.Option: "time of the incast (default 1s)", spec.QPs.Option: "queue pairs per flow",
	})
	recording := addRecordingFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := plan.Writes(*p.asked).Validate(); err != nil {
			return err
		}
		if err := p.read(args); err != nil {
			return err
		}
		if _, _, _, err := p.rehearse(); err != nil && !p.nameless() {
			return err
		}
		baseline, err := baselineFile.read()
		if err != nil {
			return err
		}
		config := cluster.Config{Spec: *p.asked, Baseline: baseline}
		return recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
			return p.with(ctx, rec, config, func(hosts *cluster.Cluster) error {
				checker := p.checker(hosts, rec)
				checker.CrossRail = crossRail
				return p.check(ctx, checker, baseline != nil)
			})
		})
	}
	return cmd
}

// check runs every precheck. Without a plan it goes on with the hosts that are there.
func (p *planned) check(ctx context.Context, checker *precheck.Checker, hasBaseline bool) error {
	defer checker.Vouch()
	defer checker.FailWarnings()
	defer checker.Conclude()
	checker.Keysight = p.Keysight
	checker.Hosts(true)
	if hasBaseline {
		checker.Baseline()
	}
	var cases []plan.Case
	if p.Keysight != nil {
		if checker.Missing() != nil {
			return nil // the prechecks have named those hosts
		}
		var err error
		if cases, err = p.prepare(checker); err != nil {
			return err
		}
		checker.Expectations(p.Tests)
		checker.RequireStated()
	}
	if err := checker.Paths(ctx, plan.Prechecks{Address: true, Gateway: true, PingMesh: true}); err != nil {
		return err
	}
	if i := slices.IndexFunc(cases, func(c plan.Case) bool { return c[0].Pattern == spec.Incast }); i >= 0 && checker.Stopper() == nil {
		cases[i][0].Points = cases[i][0].Points[:1]
		if err := checker.Run(ctx, cases[i:i+1]); err != nil {
			return err
		}
	}
	return checker.PFCIncast(ctx)
}
