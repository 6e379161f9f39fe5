package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/pair"
	"stride/internal/report/view"
	"stride/internal/spec"
	"stride/internal/tuner"
	"stride/internal/tuning"
)

// untunable are the options that a search sets itself, or under which one setting is as good as another.
var untunable = []*spec.Option{
	spec.Count.Option,
	spec.Duration.Option,
	spec.WarmUp.Option,
	spec.Repeat.Option,
	spec.Interval.Option,
	spec.Pace.Option,
	spec.Paths.Option,
	spec.Window.Option,
	spec.Verify.Option,
	spec.UnderLoad.Option,
	spec.LoadTrafficClass.Option,
	spec.LoadServiceLevel.Option,
	spec.NoExperiments.Option,
	spec.NoTune.Option,
	spec.Tuned.Option,
}

// tuneFlags is stride tune's flags.
type tuneFlags struct {
	budget  time.Duration
	noSave  bool
	options *spec.Spec
	peer    *peer
	out     *output
}

func tuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "tune [VERB bw|lat] [HOST]", Short: "Search for the best settings for a test, and save them",
		Long: `Search for the best queue settings for one test (write bw unless given) at one size, against a HOST
that runs stride serve, between two --hosts, or with --loopback. Options that you give stay fixed.

The best settings are measured again beside the usual ones, and saved for this NIC model and
firmware only if the gain exceeds the noise. A test uses it only with --tuned.`,
		Example: examples(
			"stride tune write bw node2 -s 256",
			"stride write bw node2 -s 256 --tuned # use what it found",
			"stride tune --hosts node1,node2 # from any host, with nothing to start",
			"stride tune send lat --loopback --budget 10",
		),
		ValidArgs: slices.Concat(spec.Verb.Choices, spec.Measure.Choices), Args: cobra.ArbitraryArgs,
	}
	s := &tuneFlags{budget: time.Minute}
	cmd.Flags().Func("budget", "the most `TIME` to spend (default 60s)", s.setBudget)
	cmd.Flags().BoolVar(&s.noSave, "no-save", false, "show the best settings, and do not save them")
	isUntunable := func(o *spec.Option) bool { return o.Scope == spec.Judging || slices.Contains(untunable, o) }
	s.options = addOptionFlags(cmd, slices.DeleteFunc(spec.Options(), isUntunable)...)
	cmd.Flag(spec.Size.Name).Usage = "one message size (default 64K for bw, 2 for lat)"
	cmd.Flag("all").Hidden = true
	putFirst(cmd, "size device hosts loopback budget no-save")
	s.peer = addPeerFlags(cmd)
	s.out = addFormatFlags(cmd)
	s.out.addUnitsFlag(cmd)
	cmd.RunE = s.run
	return cmd
}

func (s *tuneFlags) setBudget(text string) error {
	budget, err := spec.ParseTime(text)
	if err != nil || budget < time.Second || budget > 24*time.Hour {
		return errors.New("use a time from 1s to 24h")
	}
	s.budget = budget
	return nil
}

func (s *tuneFlags) run(cmd *cobra.Command, args []string) error {
	test, args, err := testToTune(*s.options, args)
	if err != nil {
		return err
	}
	if err := s.out.check(cmd); err != nil {
		return err
	}
	var savePath string
	if !s.noSave {
		savePath, err = tuning.CheckSavable()
		if err != nil {
			return badInput(err)
		}
	}
	document := view.Tuning{Unit: "Gb/s"}
	unit := s.out.style.Units.Bandwidth()
	if spec.Measure.Of(test) == spec.Latency {
		document.Unit = "ns"
		unit = s.out.style.Units.Latency()
	}

	found, err := s.search(cmd, args, tuner.Tuner{
		Test:   test,
		Budget: s.budget,
		Began: func(key tuning.Key, device string) {
			tell(cmd, "Tuning %s at size %s on %s (%s)", key.Test, spec.FormatBytes(key.SizeBytes), device, key.Model)
		},
		Improved: func(changes spec.Spec, figure float64) {
			tell(cmd, "  %14s  %s", unit.Show(figure), cmp.Or(tuning.Flags(changes), "the profile"))
		},
	})
	if err != nil {
		return err
	}
	document.Key = found.Key
	document.Outcome = found.Outcome
	var saveErr error
	if found.Outcome.Better && !s.noSave {
		saveErr = found.Save(savePath)
		if saveErr == nil {
			document.SavedTo = savePath
		}
	}
	return errors.Join(s.out.emit(cmd, document.Document(unit, found.Loopback)), saveErr)
}

func (s *tuneFlags) search(cmd *cobra.Command, args []string, search tuner.Tuner) (found tuner.Result, err error) {
	if _, err := s.peer.ends(args); err != nil {
		return found, err
	}
	if s.peer.launches() {
		return s.searchOnHosts(cmd.Context(), search)
	}
	if err := s.peer.precheck(search.Test); err != nil {
		return found, err
	}
	err = s.peer.withClient(cmd, args, func(client *pair.Client) error {
		found, err = search.Run(cmd.Context(), client)
		return err
	})
	return found, err
}

func (s *tuneFlags) searchOnHosts(ctx context.Context, search tuner.Tuner) (found tuner.Result, err error) {
	if err := s.peer.resolveHosts(2); err != nil {
		return found, err
	}
	if count := len(s.peer.launcher.hosts); count > 2 {
		return found, badInput(fmt.Errorf("a search is between two hosts, not %d; name two with --hosts, "+
			"and what it saves serves every NIC of their model and firmware", count))
	}
	err = s.peer.launcher.withAgents(ctx, search.Test, func(hosts *cluster.Cluster) error {
		found, err = search.RunOn(ctx, hosts)
		return err
	})
	return found, err
}

// testToTune takes the test from the front of the arguments, and returns the rest.
func testToTune(test spec.Spec, args []string) (_ spec.Spec, rest []string, err error) {
	test = testOf(test, spec.Write, spec.Bandwidth)
	if len(args) > 1 || len(args) == 1 && slices.Contains(spec.Verb.Choices, strings.ToLower(args[0])) {
		for _, word := range []*spec.Option{spec.Verb.Option, spec.Measure.Option} {
			if len(args) == 0 || !slices.Contains(word.Choices, strings.ToLower(args[0])) {
				err = errors.New("name the test as send, write, read or atomic, then bw or lat, then the HOST")
				return test, nil, badInput(err)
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
