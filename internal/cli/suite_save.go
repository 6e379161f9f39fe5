package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/plan"
	"stride/internal/spec"
	"stride/internal/store"
	"stride/internal/suite"
)

func suiteSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save NAME [RUN] [-- COMMAND]",
		Short: "Add, replace or remove a test of a suite, making the suite if need be",
		Long: `Add a test to a suite, making the suite if need be. COMMAND is a test between two hosts, fabric
run or gds bench, with its flags. A RUN adds all of its tests, as they were asked for.

` + runHelp,
		Example: examples(
			"stride suite save nightly -- write bw -s 64K -q 4 --min-bw 90%",
			"stride suite save nightly --name mesh -- fabric run --pattern all-to-all",
			"stride suite save nightly --replace mesh -- fabric run --pattern all-to-all -s 1G",
			"stride suite save nightly --remove mesh",
			"stride suite save nightly last # the tests of the last run",
		),
		ValidArgsFunction: completeSuite,
		Args:              takes(1, anyNumber),
	}
	flags := cmd.Flags()
	name := flags.String("name", "", "`NAME` of the test (default: from its options, or that of the one it replaces)")
	replaced := flags.String("replace", "", "put the test in the place of the one of this `NAME`")
	removed := flags.String("remove", "", "take the test of this `NAME` out")
	history := addDBFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *removed != "" {
			if len(args) > 1 || *name+*replaced != "" {
				return badInput(errors.New("--remove takes one test out and adds none; --replace does both"))
			}
			return editSuite(cmd, args[0], *removed, nil)
		}
		additions, err := additionsOf(cmd, history, args[1:])
		switch {
		case err != nil:
			return err
		case len(additions) > 1 && *name != "":
			return badInput(fmt.Errorf("--name names one test, and the run has %d", len(additions)))
		case *name != "":
			additions[0].Name = *name
		case len(additions) == 1 && *replaced != "":
			additions[0].Name = *replaced
		}
		return editSuite(cmd, args[0], *replaced, additions)
	}
	return cmd
}

func editSuite(cmd *cobra.Command, name, removed string, additions []suite.Addition) error {
	var added []string
	path, err := updateSuite(name, func(file suite.File) (text []byte, err error) {
		text, added, err = file.Edited(removed, additions...)
		return text, err
	})
	if err != nil {
		return err
	}
	if slices.Equal(added, []string{removed}) {
		tell(cmd, "Replaced %q in %s.", removed, path)
		return nil
	}
	if removed != "" {
		tell(cmd, "Removed %q from %s.", removed, path)
	}
	for _, test := range added {
		tell(cmd, "Added %q to %s.", test, path)
	}
	return nil
}

// additionsOf reads a RUN, or a command line.
func additionsOf(cmd *cobra.Command, history *store.Source, args []string) ([]suite.Addition, error) {
	switch {
	case len(args) == 0:
		return nil, badInput(errors.New("give the test to save, as in: stride suite save nightly -- write bw -s 64K"))
	case len(args) > 1 || cmd.ArgsLenAtDash() == 1:
		test, err := parseTest(cmd, args)
		return []suite.Addition{test}, badInput(err)
	}
	run, err := newestRun(cmd, history, args[0])
	if err != nil {
		return nil, err
	}
	additions, err := suite.Additions(run)
	if errors.Is(err, suite.ErrNeedsItsCommand) {
		err = fmt.Errorf("%w, so a suite cannot hold it; stride history rerun runs it again", err)
	}
	return additions, badInput(err)
}

// commandOptions is what a measuring command's flags say of the test itself.
type commandOptions struct {
	spec   spec.Spec
	beside []string
	// others names the flags that say where to run or what to do with the result.
	others []string
}

// parseTest reads the command line of a test, such as: write bw -s 64K.
func parseTest(cmd *cobra.Command, args []string) (test suite.Addition, err error) {
	if args[0] == "stride" {
		args = args[1:]
	}
	target, rest, _ := rootCommand(io.Discard, cmd.ErrOrStderr()).Find(args)
	words := strings.Fields(target.CommandPath())[1:]
	command := strings.Join(words, " ")
	isPair := len(words) == 2 && slices.Contains(spec.Verb.Choices, words[0])
	if !isPair && command != "fabric run" && command != "gds bench" {
		return test, fmt.Errorf(`%.60q is not a verb and a measure such as "write bw", nor "fabric run" or "gds bench"`,
			strings.Join(args, " "))
	}
	options, err := readOptions(target, rest)
	if err != nil {
		return test, err
	}
	switch operands := target.Flags().Args(); {
	case isPair && len(operands) > 0:
		return test, fmt.Errorf("%.60q is no flag; the host is given later, to stride suite run", operands[0])
	case isPair:
		test.Spec = testOf(options.spec, words[0], words[1])
	case command == "gds bench" && len(operands) == 0:
		return test, errors.New("gds bench needs a DIR, the folder on the storage to measure")
	case command == "gds bench":
		for i := range operands {
			// The suite may be run from anywhere.
			if operands[i], err = filepath.Abs(operands[i]); err != nil {
				return test, err
			}
		}
		if test.Spec, err = withTargets(options.spec, operands); err != nil {
			return test, err
		}
	case len(operands) > 1 || len(operands) == 1 && !flowlist.HasExtension(flowlist.PathOf(operands[0])):
		return test, fmt.Errorf("a plan is a suite already; keep it with: stride suite import %.200s", operands[0])
	default:
		if test.Jobs, err = jobsToSave(options, operands); err != nil {
			return test, err
		}
	}
	if options.others != nil {
		tell(cmd, "Not saved, since a suite holds only the tests: %s", strings.Join(options.others, ", "))
	}
	return test, nil
}

// jobsToSave gives a fabric command's jobs with their sweeps as they were typed.
func jobsToSave(options commandOptions, lists []string) (jobs []plan.Job, err error) {
	first := plan.Job{Spec: options.spec}
	if len(lists) > 0 {
		list, err := flowlist.Files{}.One(lists[0])
		if err != nil {
			return nil, err
		}
		first = plan.ListJob(list, options.spec)
	}
	beside, err := jobsBeside(options.beside)
	if err != nil {
		return nil, err
	}
	for _, job := range append([]plan.Job{first}, beside...) {
		job.Spec = job.Spec.Merge(plan.PortsOf(options.spec))
		jobs = append(jobs, job)
	}
	_, err = planOfJobs(first, beside)
	return jobs, err
}

func readOptions(target *cobra.Command, args []string) (options commandOptions, err error) {
	flags := target.Flags()
	err = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		switch {
		case isOptionFlag(flag):
			return flags.Set(flag.Name, value)
		case flag.Name == "beside":
			options.beside = append(options.beside, value)
		case flag.Name == "cufile":
			return errors.New("--cufile is read when the test runs; run it once, and save that run")
		default:
			options.others = append(options.others, "--"+flag.Name)
		}
		return nil
	})
	if err != nil {
		return options, explainFlagError(target, err)
	}
	// Every measuring command has this flag, and all its option flags fill in one spec.
	options.spec = *flags.Lookup(spec.Duration.Name).Value.(optionFlag).target
	return options, nil
}

func isOptionFlag(flag *pflag.Flag) bool {
	switch flag.Value.(type) {
	case optionFlag, sizeFlag:
		return true
	}
	return flag.Name == "all"
}
