package cli

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"stride/internal/spec"
)

// optionFlag sets one option of a spec from the command line.
type optionFlag struct {
	option *spec.Option
	target *spec.Spec
	cmd    *cobra.Command
}

func (f optionFlag) String() string { return "" }

func (f optionFlag) Type() string {
	if f.option.IsSwitch() {
		return "bool"
	}
	return f.option.Argument
}

func (f optionFlag) Set(text string) error {
	switch ambiguity := f.option.Ambiguity(text); {
	case ambiguity == nil:
	case ambiguity.Likely:
		return f.option.Errorf("%v", ambiguity)
	default:
		warn(f.cmd, ambiguity.Error())
	}
	parsed, err := f.target.ParseSweep(f.option.Name, text)
	if err != nil {
		return err
	}
	if len(parsed.Sweeps()) > 0 && f.cmd.Annotations[sweepsKey] == "" {
		return f.option.Errorf("%s takes one value, not a list or range", f.cmd.CommandPath())
	}
	*f.target = parsed
	return nil
}

// sweepsKey is the annotation of a command that runs its test once for each value of a list.
const sweepsKey = "sweeps"

// sweepHelp is for the commands that have that annotation.
const sweepHelp = `An option that takes a number also takes a list or range of them, such as -q 1,2,4 or -q 1:64, which
doubles. Each value is measured in turn, and they share one table.`

// allowSweeps lets the command's numeric options take lists.
func allowSweeps(cmd *cobra.Command) {
	annotate(cmd, sweepsKey, "true")
	cmd.Long += "\n\n" + sweepHelp
}

// addOptionFlags gives cmd a flag for each option, and returns the spec that they fill in.
func addOptionFlags(cmd *cobra.Command, options ...*spec.Option) *spec.Spec {
	target := new(spec.Spec)
	flags := cmd.Flags()
	for _, option := range options {
		if option.Positional {
			continue
		}
		flag := flags.VarPF(optionFlag{option, target, cmd}, option.Name, option.Short, option.Help)
		if option.IsSwitch() {
			flag.NoOptDefVal = "true"
		}
		if option.Choices != nil {
			completeWith(cmd, option.Name, option.Choices)
		}
		if option == spec.Size.Option {
			flags.BoolFunc("all", "every size from 2 bytes to 8M", func(text string) error {
				if on, err := strconv.ParseBool(text); err != nil || !on {
					return errors.New("it takes no value; --size chooses other sizes")
				}
				return optionFlag{option, target, cmd}.Set(spec.AllSizes)
			})
		}
	}
	return target
}

// reword gives options the help that they have in one command, where they mean more or less than in a test.
func reword(cmd *cobra.Command, helps map[*spec.Option]string) {
	for option, help := range helps {
		cmd.Flag(option.Name).Usage = help
	}
}
