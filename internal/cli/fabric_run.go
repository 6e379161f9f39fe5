package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/fabric"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/precheck"
	"stride/internal/launch"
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
	cmd.Flags().VarP(sizeFlag{optionFlag{size, target, cmd}}, spec.Size.Name, spec.Size.Short, size.Help)
	return target
}

func fabricRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [PLAN]", Args: takes(0, 1),
		Short: "Run a traffic pattern, or a plan of them, on many hosts",
		Long: `Run a traffic pattern on many hosts: give --pattern, or a PLAN, which is stride's own plan file or a
Keysight RoCEv2 plan. Flags override it. A rank is one NIC port, and all of a host's fabric ports
take part unless -d picks some.

` + launchHelp,
		Example: examples(
			"stride fabric run --hosts 'node[1-8]' --pattern all-to-all -s 1M,64M",
			"stride fabric run --hosts 'node[1-8]' --pattern incast --senders 1-4 --streams 1,4",
			"stride fabric run --launch local --pattern all-reduce # try it on this machine",
			"stride fabric run plan.yaml --hosts 'node[1-8]' --dry-run # show a plan's flows",
		),
	}
	p := addPlanFlags(cmd)
	beside := cmd.Flags().StringArray("beside", nil, "also run this `JOB`, a pattern and its flags, first alone and then at the same time")
	dryRun := addDryRunFlag(cmd)
	putFirst(cmd, "pattern hosts hostfile launch device size duration qps min-bw label out")
	p.asked = addJobFlags(cmd, portOptions...)
	reword(cmd, map[*spec.Option]string{
		spec.Device.Option:       portsHelp,
		spec.Count.Option:        "iterations at each size; in incast, one-to-many and bisection, messages per QP",
		spec.QPs.Option:          "queue pairs per flow",
		spec.Pace.Option:         "pace each rank: 10Gb/s, 1GB/s or 50% of its ceiling",
		spec.MinBandwidth.Option: "exit 3 below this busbw, such as 380Gb/s, or where any port is below this share, such as 90%",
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
		if err := p.checkPurpose(); err != nil {
			return err
		}
		switch ranks, cases, places, err := p.rehearse(); {
		case err != nil && (*dryRun || !p.nameless()):
			return err
		case *dryRun:
			return recording.emit(cmd, view.FabricPlan(ranks, cases, p.rehearsalNotes(ranks, places)))
		}
		return recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
			return p.with(ctx, rec, cluster.Config{Spec: p.hostSpec(), NeedAll: true}, func(hosts *cluster.Cluster) error {
				return p.run(ctx, p.checker(hosts, rec))
			})
		})
	}
	return cmd
}

// checkPurpose refuses a Keysight plan that would pass without having done what it was run for.
func (p *planned) checkPurpose() error {
	const advice = "a test needs rocev2 lists, an entry under tests, and in any prechecks apply_rocev2_traffic: true"
	switch {
	case len(p.Tests) > 0:
		return nil
	case spec.MinBandwidth.In(*p.asked):
		return spec.MinBandwidth.Errorf("the plan runs no test to hold against it; %s", advice)
	case p.Keysight.Checks == plan.Prechecks{}:
		return badInput(fmt.Errorf("the plan runs no test and no precheck; %s", advice))
	}
	return nil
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
		err := checker.Run(ctx, cases)
		if rec := checker.Recorder; p.strict {
			rec.AddChecks(fabric.StrictChecks("plan", rec.Run.Findings)...)
		}
		return err
	}
	if p.strict || len(cases) == 0 {
		defer checker.Vouch()
	}
	defer checker.Conclude()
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
