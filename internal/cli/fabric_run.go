package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/fabric/plan"
	"stride/internal/launch"
	"stride/internal/report/view"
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
	isSize := func(option *spec.Option) bool { return option == size }
	target := addOptionFlags(cmd, slices.DeleteFunc(slices.Concat(plan.Options, others), isSize)...)
	cmd.Flags().VarP(sizeFlag{optionFlag{size, target, cmd}}, spec.Size.Name, spec.Size.Short, size.Help)
	allowSweeps(cmd)
	return target
}

func fabricRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [PLAN]", Args: takes(0, 1),
		Short: "Run a traffic pattern, or a plan of them, on many hosts",
		Long: `Run a traffic pattern on many hosts: give --pattern, or a PLAN, which is a suite with fabric tests
or a Keysight RoCEv2 plan. Flags override it. A rank is one NIC port, and all of a host's fabric
ports take part unless -d picks some. A collective runs among the hosts on each rail, on all rails
at once, and gives nccl-tests' figures for each rail and for the host.

` + launchHelp,
		Example: examples(
			"stride fabric run --hosts 'node[1-8]' --pattern all-to-all -s 1M,64M",
			"stride fabric run --hosts 'node[1-8]' --pattern incast --senders 1-4 --streams 1,4",
			"stride fabric run --launch local --pattern all-reduce # try it on this machine",
			"stride fabric run plan.yaml --hosts 'node[1-8]' --dry-run # show a plan's flows",
		),
	}
	p := addPlanFlags(cmd)
	beside := cmd.Flags().StringArray("beside", nil,
		"also run this `JOB`, a pattern and its flags, first alone and then at the same time")
	dryRun := addDryRunFlag(cmd)
	putFirst(cmd, "pattern hosts hostfile launch device size duration qps min-bw label out dry-run")
	p.asked = addJobFlags(cmd, portOptions...)
	reword(cmd, map[*spec.Option]string{
		spec.Device.Option: portsHelp,
		spec.Count.Option:  "iterations at each size; in incast, one-to-many and bisection, messages per QP",
		spec.QPs.Option:    "queue pairs per flow",
		spec.Pace.Option:   "pace each rank: 10Gb/s, 1GB/s or 50% of its ceiling",
		spec.MinBandwidth.Option: "exit 3 below this busbw on any rail, such as 380Gb/s, " +
			"or where any port is below this share, such as 90%",
	})
	recording := addRecordingFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		tests, err := p.planToRun(cmd, args, *beside)
		if err != nil {
			return err
		}
		namesNoHosts := p.method == "" && p.hostList == "" && p.hostFile == "" && launch.Allocation() == ""
		if *dryRun && namesNoHosts {
			p.method = launch.Local
		}
		runner, err := p.runner(tests)
		if err != nil {
			return err
		}
		if err := runner.CheckPurpose(); err != nil {
			return err
		}
		if *dryRun {
			rehearsal, err := runner.Rehearse()
			if err != nil {
				return err
			}
			return recording.emit(cmd, view.FabricPlan(rehearsal.Ranks, rehearsal.Cases, rehearsal.Notes))
		}
		if err := runner.Precheck(); err != nil {
			return err
		}
		return recording.run(cmd, runner.Run)
	}
	return cmd
}

// planToRun is the PLAN in args, or else what the flags describe.
func (p *planFlags) planToRun(cmd *cobra.Command, args, beside []string) (*plan.Plan, error) {
	switch {
	case len(args) > 0 && beside != nil:
		return nil, badInput(errors.New(`--beside goes with --pattern; in a plan, list "jobs:" under a test`))
	case len(args) > 0:
		return p.read(cmd, args[0])
	case p.tests != nil:
		return nil, errTestWithoutPlan
	}
	tests, err := planOfFlags(*p.asked, beside)
	return tests, badInput(err)
}

// planOfFlags is a plan of the command line's job and those beside it, which take only their own flags.
func planOfFlags(first spec.Spec, beside []string) (*plan.Plan, error) {
	specs, err := jobsOfFlags(first, beside)
	if err != nil {
		return nil, err
	}
	return plan.FromSpecs(specs...)
}

func jobsOfFlags(first spec.Spec, beside []string) ([]spec.Spec, error) {
	specs := []spec.Spec{first}
	for _, job := range beside {
		parser := &cobra.Command{Use: "stride fabric run"}
		s := addJobFlags(parser)
		words := strings.Fields(job)
		if len(words) > 0 && !strings.HasPrefix(words[0], "-") {
			words = append([]string{"--" + spec.Pattern.Name}, words...)
		}
		if err := parser.Flags().Parse(words); err != nil {
			return nil, fmt.Errorf("--beside: %w", explainFlagError(parser, err))
		}
		if parser.Flags().NArg() > 0 {
			return nil, fmt.Errorf("--beside: %.40q is neither a flag nor its value", parser.Flags().Arg(0))
		}
		specs = append(specs, *s)
	}
	return specs, nil
}
