package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// untunable are the options that a search sets itself, or under which one setting is as good as another.
var untunable = []*spec.Option{
	spec.Count.Option, spec.Duration.Option, spec.WarmUp.Option, spec.Repeat.Option, spec.Interval.Option, spec.Pace.Option,
	spec.Paths.Option, spec.Window.Option, spec.Verify.Option, spec.UnderLoad.Option, spec.LoadTrafficClass.Option,
	spec.LoadServiceLevel.Option, spec.NoTune.Option, spec.Tuned.Option,
}

func tuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tune [VERB bw|lat] [HOST]", Short: "Search for the best settings for a test, and save them",
		Long: `Search for the best queue settings for one test (write bw unless given) at one size, against a HOST
that runs stride serve or with --loopback. Options that you give stay fixed.

The winner is measured again beside the profile, and saved for this model and firmware only if
its gain exceeds the noise. A test uses it only with --tuned.`,
		Example: examples(
			"stride tune write bw node2 -s 256",
			"stride write bw node2 -s 256 --tuned # use what it found",
			"stride tune send lat --loopback --budget 10",
		),
		ValidArgs: slices.Concat(spec.Verb.Choices, spec.Measure.Choices), Args: cobra.ArbitraryArgs,
	}
	budget := time.Minute
	cmd.Flags().Func("budget", "the most `TIME` to spend (default 60s)", func(text string) (err error) {
		if budget, err = spec.ParseTime(text); err != nil || budget < time.Second || budget > 24*time.Hour {
			return errors.New("use a time from 1s to 24h")
		}
		return nil
	})
	noSave := cmd.Flags().Bool("no-save", false, "show the winner without saving it")
	options := addOptionFlags(cmd, slices.DeleteFunc(spec.Options(), func(o *spec.Option) bool { return o.Scope == spec.Judging || slices.Contains(untunable, o) })...)
	cmd.Flag(spec.Size.Name).Usage, cmd.Flag("all").Hidden = "one message size (default 64K for bw, 2 for lat)", true
	putFirst(cmd, "size device loopback no-save")
	peer, out := addPeerFlags(cmd), addFormatFlags(cmd)
	out.addUnitsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		test, args, err := testToTune(*options, args)
		if err = cmp.Or(err, out.check(cmd)); err != nil {
			return err
		}
		var path string
		if !*noSave {
			if path, err = tuning.CheckSavable(); err != nil {
				return badInput(err)
			}
		}
		if err := pair.Precheck(*peer.system, test); err != nil {
			return err
		}
		client, err := peer.connect(cmd, args)
		if err != nil {
			return err
		}
		defer func() { _ = client.Close() }() // the search is complete by then
		t := &tuner{cmd: cmd, client: client, test: test, unit: out.style.Units.Bandwidth(), document: view.Tuning{Unit: "Gb/s"}}
		if spec.Measure.Of(test) == spec.Latency {
			t.unit, t.document.Unit = out.style.Units.Latency(), "ns"
		}
		search := tuning.Search{Test: test, Budget: budget, Measure: t.measure, Improved: t.improved}
		search.Family = func() host.Family { return t.family }
		if t.document.Outcome, err = search.Run(cmd.Context()); err != nil {
			return err
		}
		if found := &t.document; found.Better && !*noSave {
			saved := tuning.Saved{Key: found.Key, Settings: found.Winner.Settings, GainPercent: found.GainPercent, Found: time.Now().UTC().Truncate(time.Second)}
			if err = tuning.Save(path, saved); err == nil {
				found.SavedTo = path
			}
		}
		return errors.Join(out.emit(cmd, t.document.Document(t.unit, t.first.Tests[0].Loopback)), err)
	}
	return cmd
}

// testToTune takes the test from the front of the arguments, and returns the rest.
func testToTune(test spec.Spec, args []string) (_ spec.Spec, rest []string, err error) {
	test = testOf(test, spec.Write, spec.Bandwidth)
	if len(args) > 1 || len(args) == 1 && slices.Contains(spec.Verb.Choices, strings.ToLower(args[0])) {
		for _, word := range []*spec.Option{spec.Verb.Option, spec.Measure.Option} {
			if len(args) == 0 || !slices.Contains(word.Choices, strings.ToLower(args[0])) {
				return test, nil, badInput(errors.New("name the test as send, write, read or atomic, then bw or lat, then the HOST"))
			}
			test, _ = test.Parse(word.Name, args[0])
			args = args[1:]
		}
	}
	if len(test.Sizes()) > 1 {
		return test, nil, spec.Size.Errorf("a search is for one size; run it for each")
	}
	return test, args, test.Validate()
}

// tuner runs a search's trials, none of which is recorded.
type tuner struct {
	cmd      *cobra.Command
	client   *pair.Client
	test     spec.Spec
	unit     report.Unit
	document view.Tuning
	// first is the trial of the profile.
	first *result.Run
	// family is that of the device that posts.
	family host.Family
	// profile holds the first settings that were announced.
	profile *spec.Spec
}

func (t *tuner) measure(ctx context.Context, test spec.Spec) (float64, []result.Setting, error) {
	run := result.New("")
	if err := t.client.Run(ctx, &result.Recorder{Run: run}, pair.Test{Spec: test}); err != nil {
		return 0, nil, err
	}
	point, settings := run.Points[0], run.Tests[0].Settings
	if t.first == nil {
		t.first = run
		poster := run.Tests[0].Rails[0].Client
		if spec.Reverse.Of(test) {
			poster = run.Tests[0].Rails[0].Server
		}
		connection := settings[slices.IndexFunc(settings, func(s result.Setting) bool { return s.Name == spec.Connection.Key() })]
		t.family = host.Family(run.Device(poster).Family)
		t.document.Key = tuning.KeyOf(run.Device(poster), t.test, connection.Value, point.SizeBytes)
		tell(t.cmd, "Tuning %s at size %s on %s (%s)", t.document.Test, spec.FormatBytes(point.SizeBytes), poster.Device, t.document.Model)
	}
	if point.Latency != nil {
		return cmp.Or(point.Latency.P50, point.Latency.Mean), settings, nil
	}
	return point.BandwidthGbps, settings, nil
}

func (t *tuner) improved(settings spec.Spec, figure float64) {
	if t.profile == nil {
		t.profile = &settings
	}
	changes := settings.Without(slices.DeleteFunc(settings.Options(), func(o *spec.Option) bool { return o.Text(settings) != o.Text(*t.profile) })...)
	tell(t.cmd, "  %14s  %s", t.unit.Show(figure), cmp.Or(tuning.Flags(changes), "the profile"))
}
