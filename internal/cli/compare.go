package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/compare"
	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/spec"
)

// defaultThreshold is the smallest change, in percent, that a comparison calls one.
const defaultThreshold = 2

func compareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compare BASELINE RUN...",
		Short: "Tell what changed between runs, and how sure that is",
		Long: fmt.Sprintf(
			"Tell whether each test got better or worse, at each size that both sides ran with the same options.\n"+
				"A verdict needs %d repeats on each side: use --repeat or a suite, or give several runs one label.\n"+
				"Two scans are compared port by port and fault by fault, and need no repeats.\n\n%s",
			compare.MinRepeats,
			runHelp,
		),
		Example: examples(
			"stride compare last~1 last # the two newest runs",
			"stride write bw node2 --repeat 5 --label before",
			"stride write bw node2 --repeat 5 --label after # once the change is made",
			"stride compare before after --fail-on-regression 5%",
			"stride compare before after --out changes.html --out changes.svg",
		),
		Args: takes(2, anyNumber),
	}
	options := compare.Options{ThresholdPercent: defaultThreshold}
	flags := cmd.Flags()
	setThreshold := func(text string) (err error) {
		options.ThresholdPercent, err = parsePercent(text)
		return err
	}
	gateHelp := "exit 3 unless every test is shown to be at most this `PERCENT` worse"
	flags.Func("fail-on-regression", gateHelp, setThreshold)
	thresholdHelp := fmt.Sprintf("the smallest `PERCENT` that counts as a change (default %d%%)", defaultThreshold)
	flags.Func("threshold", thresholdHelp, setThreshold)
	cmd.MarkFlagsMutuallyExclusive("fail-on-regression", "threshold")
	statistics := strings.Join(compare.LatencyStatistics, ", ")
	latencyHelp := "the `STATISTIC` of latency to compare: " + statistics + " (default p50, and the tail)"
	flags.Func("latency", latencyHelp, func(text string) error {
		options.Latency = strings.ReplaceAll(strings.ToLower(text), ".", "")
		if !slices.Contains(compare.LatencyStatistics, options.Latency) {
			return errors.New("use one of " + statistics)
		}
		return nil
	})
	ignored := flags.StringSlice("ignore", nil, "compare tests although these `OPTIONS` differ, such as qps,mtu")
	source := addDBFlag(cmd)
	out := addFormatFlags(cmd, report.JUnit, report.HTML, report.SVG)
	out.addUnitsFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		for _, name := range *ignored {
			option, err := spec.Lookup(strings.TrimLeft(name, "-"))
			if err == nil && (option == spec.Measure.Option || option == spec.Size.Option) {
				err = fmt.Errorf("points of a different %s never line up", option.Name)
			}
			if err != nil {
				return badInput(fmt.Errorf("--ignore: %w", err))
			}
			options.Ignore = append(options.Ignore, option)
		}
		options.Gate = flags.Changed("fail-on-regression")
		if options.Gate && options.ThresholdPercent == 0 {
			return badInput(errors.New(
				"--fail-on-regression: no number of repeats can rule out a loss of 0%; give a limit such as 1%"))
		}
		if err := out.check(cmd); err != nil {
			return err
		}
		groups, err := source.Figures(cmd.Context(), names)
		if err != nil {
			return historyError(err)
		}
		sides := make([]compare.Side, len(groups))
		for i, group := range groups {
			sides[i] = compare.Side(group)
			if warning := sides[i].Unstarted(); warning != "" {
				warn(cmd, warning)
			}
		}
		comparison := compare.Sides(sides, options)
		if err := out.emit(cmd, view.Comparison{Comparison: comparison}); err != nil {
			return err
		}
		for _, problem := range comparison.Problems {
			warn(cmd, problem.Message)
		}
		return comparisonError(comparison, options.Gate)
	}
	return cmd
}

// comparisonError says why a comparison could not be made, or with gate, why it did not pass.
func comparisonError(c *compare.Comparison, gate bool) error {
	if !c.ComparedAny() {
		return notPassed("nothing could be compared: %s", whyNothingCompares(c))
	}
	if !gate || c.Passes {
		return nil
	}
	if i := slices.IndexFunc(c.Scans, func(scan compare.ScanChange) bool { return !scan.Passes }); i >= 0 {
		return notPassed("the scan did not pass: %s", view.ScanObjections(c.Scans[i]))
	}
	failing := view.Failing(c.Points)
	if len(failing) == 0 {
		return notPassed("did not pass: %s", c.Problems[0].Message)
	}
	counts := view.CountVerdicts(failing)
	if advice := view.Advice(failing); advice != "" {
		counts += "; " + advice
	}
	return notPassed("%d of %s did not pass: %s", len(failing), report.Plural(len(c.Points), "point"), counts)
}

func whyNothingCompares(c *compare.Comparison) string {
	for _, point := range c.Points {
		if point.Verdict == compare.Refused || point.Verdict == compare.Failed {
			return point.Note
		}
	}
	if len(c.Problems) > 0 {
		return c.Problems[0].Message
	}
	if len(c.Scans) > 0 {
		return "the scans have no port in common"
	}
	return "no point has the same size and options on both sides; --ignore OPTION lets one differ"
}
