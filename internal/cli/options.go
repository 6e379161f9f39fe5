package cli

import (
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

func (f optionFlag) Set(text string) (err error) {
	switch ambiguity := f.option.Ambiguity(text); {
	case ambiguity == nil:
	case ambiguity.Likely:
		return f.option.Errorf("%v", ambiguity)
	default:
		warn(f.cmd, ambiguity.Error())
	}
	*f.target, err = f.target.Parse(f.option.Name, text)
	return err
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
			flags.BoolFunc("all", "every size from 2 bytes to 8M", func(string) error {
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
