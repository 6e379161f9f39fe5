package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stride/internal/spec"
)

// optionFlag sets one option of a spec from the command line.
type optionFlag struct {
	option *spec.Option
	target *spec.Spec
}

func (f optionFlag) String() string { return "" }

func (f optionFlag) Type() string {
	if f.option.IsSwitch() {
		return "bool"
	}
	return f.option.Argument
}

func (f optionFlag) Set(text string) (err error) {
	*f.target, err = f.target.Parse(f.option.Name, text)
	return err
}

// addOptionFlags gives cmd a flag for each option, and returns the spec that they fill in.
func addOptionFlags(cmd *cobra.Command, options ...*spec.Option) *spec.Spec {
	target := new(spec.Spec)
	flags := cmd.Flags()
	flags.SortFlags = false
	for _, option := range options {
		if option.Positional {
			continue
		}
		flag := flags.VarPF(optionFlag{option, target}, option.Name, option.Short, option.Help)
		if option.IsSwitch() {
			flag.NoOptDefVal = "true"
		}
		if option.Choices != nil {
			// This fails only for a flag that does not exist.
			_ = cmd.RegisterFlagCompletionFunc(option.Name, cobra.FixedCompletions(option.Choices, cobra.ShellCompDirectiveNoFileComp))
		}
		if option == spec.Size.Option {
			flags.BoolFunc("all", "every size from 2 bytes to 8M", func(string) error {
				return optionFlag{option, target}.Set(spec.AllSizes)
			})
		}
	}
	return target
}

var errBareAddressFlag = errors.New("-a takes the server's address; for every size, as perftest's -a gives, use --all")

// explainFlagError turns a parsing error into one line that says what would have been right.
func explainFlagError(cmd *cobra.Command, err error) error {
	if mistake, ok := errors.AsType[*spec.Error](err); ok {
		return mistake
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok && missing.GetFlag().Shorthand == "a" {
		return errBareAddressFlag
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	}
	if refusal := spec.Unsupported(unknown.GetSpecifiedName()); refusal != nil {
		return refusal
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return fmt.Errorf("%w; the nearest is --%s", err, spec.Nearest(unknown.GetSpecifiedName(), names))
}
