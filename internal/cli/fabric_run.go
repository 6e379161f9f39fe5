package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/diagnose"
	"stride/internal/fabric/cluster"
	"stride/internal/fabric/launch"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/precheck"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/spec"
)

// sizeFlag is --size for a pattern, which may be larger than any message.
type sizeFlag struct{ optionFlag }

func (f sizeFlag) Set(text string) error {
	err := f.optionFlag.Set(text)
	if mistake, ok := errors.AsType[*spec.Error](err); ok {
		return spec.Size.Errorf("%s", mistake.Reason)
	}
	return err
}

// addJobFlags gives cmd the options of a job, and any others.
func addJobFlags(cmd *cobra.Command, others ...*spec.Option) *spec.Spec {
	size := spec.PatternSize.Option
	target := addOptionFlags(cmd, slices.DeleteFunc(slices.Concat(plan.Options, others), func(option *spec.Option) bool { return option == size })...)
	cmd.Flags().VarP(sizeFlag{optionFlag{size, target}}, spec.Size.Name, spec.Size.Short, size.Help)
	return target
}

// reword gives flags the help that they have in a fabric command.
func reword(cmd *cobra.Command, helps map[*spec.Option]string) {
	cmd.Flags().Lookup(spec.Device.Name).Usage = "the ports of each host that take part: mlx5_0,mlx5_1:2 (default: every active one)"
	for option, help := range helps {
		cmd.Flags().Lookup(option.Name).Usage = help
	}
}

func fabricRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [PLAN]", Args: cobra.MaximumNArgs(1),
		Short: "Run a traffic pattern, or a plan of them, on many hosts",
		Long: `Run a traffic pattern on many hosts. PLAN is stride's own plan file or a Keysight RoCEv2 plan;
flags override it. A rank is one NIC port, and all of a host's active ports take part unless -d picks some.`,
		Example: `  stride fabric run --pattern all-to-all -s 1M:1G --hosts 'gpu[001-016]'
  stride fabric run --pattern incast --senders 1-4 --streams 1,4 --launch slurm
  stride fabric run --pattern halo3d --dscp 26 --beside 'all-to-all --dscp 8 -D 3'
  stride fabric run ipv4_allToAll.yml --launch local --dry-run`,
	}
	p := addPlanFlags(cmd)
	beside := cmd.Flags().StringArray("beside", nil, "also run this `JOB`, a pattern and its flags, first alone and then at the same time")
	dryRun := cmd.Flags().Bool("dry-run", false, "show the flows, and launch nothing")
	p.asked = addJobFlags(cmd, portOptions...)
	reword(cmd, map[*spec.Option]string{
		spec.Count.Option:        "iterations at each size; in incast, one-to-many and bisection, messages per QP",
		spec.QPs.Option:          "queue pairs per flow",
		spec.Pace.Option:         "pace each rank: 10Gb/s, 1GB/s or 50% of its ceiling",
		spec.MinBandwidth.Option: "exit 3 below this busbw, such as 380Gb/s, or this share of ideal, such as 90%",
	})
	recording := addRecordingFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) == 0 {
			p.Plan, err = planOfFlags(p.asked.Without(portOptions...), *beside)
		} else if *beside != nil {
			err = errors.New(`--beside goes with --pattern; in a plan, list "jobs:" under a test`)
		}
		if err != nil {
			return badInput(err)
		}
		if *dryRun && p.method+p.hostList+p.hostFile+launch.Allocation() == "" {
			p.method = launch.Local
		}
		if err := p.read(args); err != nil {
			return err
		}
		switch ranks, cases, places, err := p.rehearse(); {
		case err != nil && (*dryRun || !p.nameless()):
			return err
		case *dryRun:
			return recording.emit(cmd, view.FabricPlan(ranks, cases, p.rehearsalNotes(ranks, places)))
		}
		return recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
			return p.with(ctx, cmd, rec, cluster.Config{Spec: p.hostSpec(), NeedAll: true}, func(hosts *cluster.Cluster) error {
				return p.run(ctx, p.checker(hosts, rec))
			})
		})
	}
	return cmd
}

// planOfFlags is a plan of the command line's job and those beside it, which take only their own flags.
func planOfFlags(first spec.Spec, beside []string) (*plan.Plan, error) {
	specs := []spec.Spec{first}
	for _, job := range beside {
		parser := &cobra.Command{Use: "stride fabric run"}
		s, words := addJobFlags(parser), strings.Fields(job)
		if len(words) > 0 && !strings.HasPrefix(words[0], "-") {
			words = append([]string{"--" + spec.Pattern.Name}, words...)
		}
		if err := parser.Flags().Parse(words); err != nil {
			return nil, fmt.Errorf("--beside: %w", explainFlagError(parser, err))
		} else if parser.Flags().NArg() > 0 {
			return nil, fmt.Errorf("--beside: %.40q is neither a flag nor its value", parser.Flags().Arg(0))
		}
		specs = append(specs, *s)
	}
	return plan.FromSpecs(specs...)
}

// run does the prechecks that the plan enables, and then its tests.
func (p *planned) run(ctx context.Context, checker *precheck.Checker) error {
	if err := checker.Missing(); err != nil {
		return err
	}
	cases, err := p.prepare(checker)
	if err != nil {
		return err
	}
	if p.Keysight == nil {
		return checker.Run(ctx, cases)
	}
	if p.strict {
		defer checker.Conclude(diagnose.Pass, diagnose.Unknown, diagnose.Warn, diagnose.Fail)
	} else {
		defer checker.Conclude()
	}
	checker.Hosts(p.Keysight.Checks.Link)
	checker.Expectations(p.Tests)
	if err := checker.Paths(ctx, p.Keysight.Checks); err != nil {
		return err
	}
	if err := checker.Stopper(); err != nil {
		return err
	}
	if err := checker.Run(ctx, cases); err != nil || !p.Keysight.Checks.PFCIncast {
		return err
	}
	return checker.PFCIncast(ctx)
}

func fabricCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check [PLAN]", Args: cobra.MaximumNArgs(1),
		Short: "Check that hosts are ready for a fabric test",
		Long: `Check that every host is reachable, has its links up, an address and a gateway that answers, that
RDMA passes between every two ports of a rail, and that an incast is paused rather than dropped. A Keysight
PLAN adds its link speed, MTU, PFC priority and DCQCN state, which are checked and never changed.`,
		Example: "  stride fabric check --hosts 'gpu[001-016]'",
	}
	p := addPlanFlags(cmd)
	crossRail := cmd.Flags().Bool("cross-rail", false, "also ping between rails")
	p.asked = addOptionFlags(cmd, slices.DeleteFunc(slices.Concat(portOptions, plan.Transport), func(o *spec.Option) bool { return o.Scope == spec.Judging })...)
	reword(cmd, map[*spec.Option]string{spec.Duration.Option: "time of the incast (default 1s)", spec.QPs.Option: "queue pairs per flow"})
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
		return recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
			return p.with(ctx, cmd, rec, cluster.Config{Spec: *p.asked}, func(hosts *cluster.Cluster) error {
				checker := p.checker(hosts, rec)
				checker.CrossRail = *crossRail
				return p.check(ctx, checker)
			})
		})
	}
	return cmd
}

// check runs every precheck. Without a plan it goes on with the hosts that are there.
func (p *planned) check(ctx context.Context, checker *precheck.Checker) error {
	judged := []diagnose.Outcome{diagnose.Pass, diagnose.Fail}
	if p.strict {
		judged = append(judged, diagnose.Unknown, diagnose.Warn)
	}
	defer checker.Conclude(judged...)
	checker.Hosts(true)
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
