package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/planrun"
	"stride/internal/launch"
	"stride/internal/report"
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
	isSize := func(option *spec.Option) bool { return option == size }
	target := addOptionFlags(cmd, slices.DeleteFunc(slices.Concat(plan.Options, others), isSize)...)
	cmd.Flags().VarP(sizeFlag{optionFlag{size, target, cmd}}, spec.Size.Name, spec.Size.Short, size.Help)
	allowSweeps(cmd)
	return target
}

func fabricRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [PLAN]", Args: takes(0, 1),
		Short: "Run a traffic pattern, a flow list or a plan on many hosts",
		Long: `Run a traffic pattern on many hosts. Give --pattern, or a PLAN: a suite, a Keysight RoCEv2 plan, or
a list of flows in CSV. A rank is one NIC port, and all fabric ports take part unless -d picks some.

A collective runs on all rails at once, and is reported with nccl-tests' figures.

A flow list has the columns from, to and bytes. It may add id, class (a DSCP), start, and after (the
ids of the flows to wait for).

` + launchHelp,
		Example: examples(
			"stride fabric run --hosts 'node[1-8]' --pattern all-to-all -s 1M,64M",
			"stride fabric run --hosts 'node[1-8]' --pattern incast --senders 1-4 --streams 1,4",
			"stride fabric run --launch local --pattern all-reduce # try it on this machine",
			"stride fabric run --pattern all-gather --dry-run --out flows.csv # write its flows",
			"stride fabric run flows.csv --hosts 'node[1-4]' -d mlx5_0 -D 1 --beside latency",
		),
	}
	p := addPlanFlags(cmd)
	beside := cmd.Flags().StringArray("beside", nil,
		"also run this `JOB`, alone and then at the same time: a pattern, a flow list or latency, with its flags")
	dryRun := addDryRunFlag(cmd)
	putFirst(cmd, "pattern hosts hostfile launch device size duration qps min-bw beside out dry-run")
	p.asked = addJobFlags(cmd, plan.Ports...)
	reword(cmd, map[*spec.Option]string{
		spec.Device.Option:   portsHelp,
		spec.Count.Option:    "iterations at each size; in incast, one-to-many and bisection, messages per QP",
		spec.Duration.Option: "time at each size: 10, 500ms or 24h (default 1s)",
		spec.QPs.Option:      "queue pairs per flow",
		spec.Pace.Option:     "pace each rank: 10Gb/s, 1GB/s or 50% of its ceiling",
		spec.MinBandwidth.Option: "exit 3 if a rail's busbw is below a rate such as 380Gb/s, " +
			"or a port is below a share of its ceiling such as 90%",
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
			return showPlan(cmd, runner, recording.output)
		}
		if err := runner.Precheck(); err != nil {
			return err
		}
		return recording.run(cmd, runner.Run)
	}
	return cmd
}

// showPlan gives CSV a flow list, and the other formats a summary.
func showPlan(cmd *cobra.Command, runner planrun.Runner, out *output) error {
	if err := out.check(cmd); err != nil {
		return err
	}
	rehearsal, err := runner.Rehearse()
	if err != nil {
		return err
	}
	document := view.FabricPlan(rehearsal.Ranks, rehearsal.Labels, rehearsal.Cases, rehearsal.Notes)
	if !out.writes(report.CSV) {
		return out.emit(cmd, document)
	}
	notes := []string{"--columns picks from the summary, which has a row for each of the first " +
		strconv.Itoa(result.MaxFlows) + " pairs of ranks; without it, CSV is the whole flow list."}
	if len(out.style.Columns) == 0 {
		if document.Rows, notes, err = rehearsal.FlowList(); err != nil {
			return badInput(err)
		}
	}
	for _, note := range notes {
		shownInTable := out.format == report.Text && slices.Contains(rehearsal.Notes, note)
		if !shownInTable {
			tell(cmd, "%s", note)
		}
	}
	return out.emit(cmd, document)
}

// planToRun is the PLAN in args, or else what the flags describe.
func (p *planFlags) planToRun(cmd *cobra.Command, args, beside []string) (*plan.Plan, error) {
	others, err := jobsBeside(beside)
	switch {
	case err != nil:
		return nil, badInput(err)
	case len(args) > 0:
		return p.read(cmd, args[0], others...)
	case p.tests != nil:
		return nil, errTestWithoutPlan
	}
	tests, err := planOfJobs(plan.Job{Spec: *p.asked}, others)
	return tests, badInput(err)
}

// planOfJobs is a plan of one test.
func planOfJobs(first plan.Job, beside []plan.Job) (*plan.Plan, error) {
	return plan.FromTests([]plan.Test{{Jobs: []plan.Job{first}}}, spec.Spec{}, beside...)
}

// jobsBeside reads the values of --beside. Each takes only its own flags.
func jobsBeside(beside []string) (jobs []plan.Job, err error) {
	files := flowlist.Files{}
	for _, text := range beside {
		name, flags := splitJob(text)
		isList := flowlist.HasExtension(flowlist.PathOf(name))
		if name != "" && !isList {
			flags = append([]string{"--" + spec.Pattern.Name, name}, flags...)
		}
		parser := &cobra.Command{Use: "stride fabric run"}
		options := addJobFlags(parser)
		if err := parser.Flags().Parse(flags); err != nil {
			return nil, fmt.Errorf("--beside: %w", explainFlagError(parser, err))
		}
		if parser.Flags().NArg() > 0 {
			return nil, fmt.Errorf("--beside: %.40q is neither a flag nor its value", parser.Flags().Arg(0))
		}
		job := plan.Job{Spec: *options}
		if isList {
			list, err := files.One(withHome(name))
			if err != nil {
				return nil, fmt.Errorf("--beside: %w", err)
			}
			job = plan.ListJob(list, *options)
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// splitJob gives what comes before a job's first flag, which may have spaces, as in "write lat".
func splitJob(text string) (name string, flags []string) {
	words := strings.Fields(text)
	first := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") })
	if first < 0 {
		first = len(words)
	}
	return strings.Join(words[:first], " "), words[first:]
}
