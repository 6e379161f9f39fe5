package cli

import (
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stride/internal/report"
)

func eachCommand(visit func(*cobra.Command)) { walk(rootCommand(io.Discard, io.Discard), visit) }

// helpOf runs a command line that asks for the help of cmd.
func helpOf(t *testing.T, cmd *cobra.Command, line string) string {
	t.Helper()
	var out strings.Builder
	// perftest's programs exit 1 after their help.
	code := Main(t.Context(), strings.Fields(line), &out, &out)
	if code != exitDone && !cmd.DisableFlagParsing {
		t.Errorf("%s exits %d: %s", line, code, &out)
	}
	return out.String()
}

func TestEveryHelpHasExamplesListsItsFlagsAndFits(t *testing.T) {
	eachCommand(func(cmd *cobra.Command) {
		help := helpOf(t, cmd, fullHelpCommand(cmd))
		if !strings.Contains(cmd.Example, cmd.CommandPath()) || !strings.Contains(help, "Examples:\n") {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			listed := strings.Count(help, "\n      --"+flag.Name+" ")
			listed += strings.Count(help, "\n  -"+flag.Shorthand+", --"+flag.Name+" ")
			if flag.Hidden && listed > 0 || !flag.Hidden && listed != 1 {
				t.Errorf("%s lists --%s %d times", cmd.CommandPath(), flag.Name, listed)
			}
		})
		for line := range strings.SplitSeq(help, "\n") {
			if utf8.RuneCountInString(line) > report.Width {
				t.Errorf("%s has a line wider than %d:\n%s", cmd.CommandPath(), report.Width, line)
			}
		}
	})
}

func TestHelpFitsOneScreenAndSaysWhereTheRestIs(t *testing.T) {
	const screenLines = 42
	eachCommand(func(cmd *cobra.Command) {
		if cmd.DisableFlagParsing {
			return // perftest's programs have perftest's help
		}
		help := helpOf(t, cmd, cmd.CommandPath()+" --help")
		if lines := strings.Count(help, "\n"); lines > screenLines {
			t.Errorf("%s --help has %d lines", cmd.CommandPath(), lines)
		}
		whole := fullHelpCommand(cmd)
		if help != helpOf(t, cmd, whole) && !strings.Contains(help, whole) {
			t.Errorf("%s --help leaves flags out, and does not name %s", cmd.CommandPath(), whole)
		}
	})
}

func TestTheFewFlagsThatMatterComeFirst(t *testing.T) {
	const few = 16
	unused := map[string]bool{}
	for _, section := range flagSections {
		for name := range strings.FieldsSeq(section.names) {
			unused[name] = true
		}
	}
	eachCommand(func(cmd *cobra.Command) {
		shown := 0
		sectionsOf(cmd)[0].flags.VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				shown++
			}
		})
		if shown > few {
			t.Errorf("%s starts with %d flags; name its main ones with putFirst", cmd.CommandPath(), shown)
		}
		for name := range strings.FieldsSeq(cmd.Annotations[mainFlagsKey]) {
			if cmd.Flag(name) == nil {
				t.Errorf("%s has no --%s to put first", cmd.CommandPath(), name)
			}
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { delete(unused, flag.Name) })
	})
	if len(unused) > 0 {
		t.Errorf("flagSections names flags that no command has: %v", slices.Sorted(maps.Keys(unused)))
	}
}

func TestAFlagReadsAlikeEverywhere(t *testing.T) {
	// What these count, pick or name depends on the command, and their help says so.
	const ownWording = "device size iterations duration warm-up qps threads events rate min-bw gpu huge-pages " +
		"format out label name test no-save dry-run interval max-p99 min-rate timeout verify dscp hosts"
	type use struct{ command, text string }
	first := map[string]use{}
	eachCommand(func(cmd *cobra.Command) {
		agree := func(what, text string) {
			if earlier, seen := first[what]; !seen {
				first[what] = use{cmd.CommandPath(), text}
			} else if earlier.text != text {
				t.Errorf("%s is %q in %s, and %q in %s", what, earlier.text, earlier.command, text, cmd.CommandPath())
			}
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(flag)
			agree("the letter of --"+flag.Name, flag.Shorthand)
			agree("the value of --"+flag.Name, strings.TrimSuffix(value, "S"))
			if flag.Shorthand != "" {
				agree("-"+flag.Shorthand, flag.Name)
			}
			wording, _, _ := strings.Cut(usage, " (default")
			if !slices.Contains(strings.Fields(ownWording), flag.Name) {
				agree("the help of --"+flag.Name, wording)
			}
			if value != strings.ToUpper(value) && !strings.Contains(value, "X") {
				t.Errorf("%s --%s does not name its value: %s", cmd.CommandPath(), flag.Name, value)
			}
		})
	})
}
