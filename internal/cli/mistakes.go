package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stride/internal/perftest"
	"stride/internal/report"
	"stride/internal/spec"
	"stride/internal/suite"
)

// Each mistake in a command line gets one line that says what would have been right.

func commandNames(cmd *cobra.Command) string {
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	return strings.Join(names, ", ")
}

// notACommand looks for a command of that name further down, then for a suite, and then for one spelled nearly so.
func notACommand(parent *cobra.Command, word string) error {
	var meant []string
	walk(parent, func(cmd *cobra.Command) {
		if cmd != parent && cmd.Name() == word {
			meant = append(meant, cmd.CommandPath())
		}
	})
	if meant == nil && slices.Contains(suite.DefaultLibrary().Names(), word) {
		meant = []string{"stride suite run " + word}
	}
	parent.SuggestionsMinimumDistance = min(2, len(word)/2)
	if meant == nil && word != "" {
		for _, name := range parent.SuggestionsFor(word) {
			meant = append(meant, parent.CommandPath()+" "+name)
		}
	}
	advice := "use one of " + commandNames(parent)
	if meant != nil {
		advice = "try " + strings.Join(meant, ", or ")
	}
	return badInput(fmt.Errorf("%.40q is not a command of %s; %s", word, parent.CommandPath(), advice))
}

const anyNumber = math.MaxInt

// takes checks the number of a command's arguments, and shows its first example where that is wrong.
func takes(fewest, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		problem := "an argument is missing"
		switch {
		case len(args) > most && cmd.HasSubCommands():
			return notACommand(cmd, args[0])
		case len(args) > most:
			problem = fmt.Sprintf("the argument %.40q is not expected", args[most])
		case len(args) >= fewest:
			return nil
		}
		example, _, _ := strings.Cut(cmd.Example, "\n")
		example, _, _ = strings.Cut(example, " # ")
		return fmt.Errorf("%s; use %s, as in: %s", problem, cmd.UseLine(), strings.TrimSpace(example))
	}
}

var errBareAddressFlag = errors.New("-a takes the server's address; for every size, as perftest's -a gives, use --all")

const outAdvice = "to write a file, use --out"

func explainFlagError(cmd *cobra.Command, err error) error {
	if mistake, ok := errors.AsType[*spec.Error](err); ok {
		invalid, isInvalid := errors.AsType[*pflag.InvalidValueError](err)
		meantAFile := isInvalid && invalid.GetFlag().Shorthand == "o" && strings.Contains(invalid.GetValue(), ".")
		if meantAFile {
			return fmt.Errorf("%w; %s", mistake, outAdvice)
		}
		return mistake
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok && missing.GetFlag().Shorthand == "a" {
		return errBareAddressFlag
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
			return notACommand(cmd, cmd.Flags().Arg(0))
		}
		onlyHoldsOthers := cmd.HasSubCommands() && cmd.HasParent() && outputOf(cmd) == nil
		if onlyHoldsOthers {
			return fmt.Errorf("%w; %w, before any flags", err, askForCommand(cmd, nil))
		}
		onFabric := cmd.HasParent() && cmd.Parent().Name() == "fabric"
		if refusal := spec.NotOnFabrics(unknown.GetSpecifiedName()); refusal != nil && onFabric {
			return refusal
		}
		if advice := adviseOnFlag(cmd, unknown.GetSpecifiedName()); advice != "" {
			return fmt.Errorf("%w; %s", err, advice)
		}
	}
	return fmt.Errorf("%w; see %s", err, fullHelpCommand(cmd))
}

// hasFlagsOf reports whether cmd has, and lists in its help, every flag that the advice names.
func hasFlagsOf(cmd *cobra.Command, advice string) bool {
	for word := range strings.FieldsSeq(advice) {
		word, _, _ = strings.Cut(word, "=")
		var flag *pflag.Flag
		switch {
		case strings.HasPrefix(word, "--"):
			flag = cmd.Flag(word[2:])
		case strings.HasPrefix(word, "-") && len(word) == 2:
			flag = cmd.Flags().ShorthandLookup(word[1:])
		default:
			continue
		}
		if flag == nil || flag.Hidden {
			return false
		}
	}
	return true
}

// adviseOnFlag says what an unknown flag was probably meant to be. A name of one letter is a short flag.
func adviseOnFlag(cmd *cobra.Command, name string) string {
	ownForm, known := perftest.OwnForm(name)
	runsPairTest := cmd.Flag(spec.CQMod.Name) != nil
	if known && runsPairTest && hasFlagsOf(cmd, ownForm) {
		return "that is perftest's, and " + ownForm
	}
	if _, err := report.ParseFormat(name, report.CommonFormats()); err == nil && cmd.Flag("format") != nil {
		return "use --format " + name
	}
	if (name == "o" || name == "output") && cmd.Flag("out") != nil {
		return outAdvice
	}
	if name == "hosts" && cmd.Name() == "probe" {
		return "it lists only this host, and stride doctor --hosts checks others"
	}
	names := []string{"help"}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	const longest = 64 // bounds the work on junk
	if len(name) > 1 && len(name) < longest {
		nearest := spec.Nearest(name, names)
		mostTypos := max(1, len(name)/3)
		if levenshtein.ComputeDistance(strings.ToLower(name), nearest) <= mostTypos {
			return "the nearest is --" + nearest
		}
	}
	for _, whole := range names {
		if len(name) > 2 && strings.Contains(whole, name) {
			return "the nearest is --" + whole
		}
	}
	return ""
}
