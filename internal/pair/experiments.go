package pair

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// experimentTime bounds a test's experiments. Three steps follow, to report and to end, and all fit in 3 s.
	experimentTime    = 2500 * time.Millisecond
	experimentCleanUp = 150 * time.Millisecond
)

// cleanUpTime bounds a step that only tidies up. An end that takes longer still does it, in its own time.
func (s *session) cleanUpTime() time.Duration {
	if s.experimented {
		return experimentCleanUp
	}
	return cleanUpTimeout
}

// study is what is known of why a test is slow. It outlasts a session, since a test may run as
// several steps and repeats, and all the values of a sweep share one.
type study struct {
	// best is the point that came nearest to its ceiling, and from the session that measured it. If
	// any size, value or repeat reaches the ceiling, the user has the answer already.
	best  *result.Point
	from  *session
	share float64
	// sweeps is set once a second value has been measured.
	sweeps bool
	// guesses are findings that wait for the experiments.
	guesses []result.Finding
	// done is set once it has been decided whether to experiment.
	done       bool
	conclusion diagnose.Conclusion
}

func (s *session) wantsExperiments() bool {
	return !s.test.Plain && !spec.NoExperiments.Of(s.test.Spec) && !spec.Pace.In(s.test.Spec)
}

// Study is the same for tests that differ only in the numbers that a sweep gave them, and so share
// one round of experiments.
func (t Test) Study() string {
	words := []string{t.Swept.SweepName(t.Name)}
	for _, key := range t.Swept.Keys() {
		if _, _, isNumber := t.Swept.Number(key); !isNumber {
			words = append(words, t.Swept.Word(key))
		}
	}
	// Trials run at the ends that the last of them began, which cannot stand for other devices or GPUs.
	words = append(words, spec.RemoteDevice.Text(t.Spec), spec.RemoteGPU.Text(t.Spec))
	return strings.Join(append(words, t.Spec.Only(spec.Local).Args()...), " ")
}

func (s *session) study() *study {
	key := s.test.Study()
	if s.studies == nil {
		s.studies = map[string]*study{}
	}
	if s.studies[key] == nil {
		s.studies[key] = new(study)
	}
	return s.studies[key]
}

// noteForExperiments takes in a point, and gives those of its findings that can be told at once.
// Guesses wait for the experiments that may settle them.
func (s *session) noteForExperiments(point *result.Point, findings []result.Finding) []result.Finding {
	findings = slices.DeleteFunc(findings, s.advisesSweptOption)
	if !s.wantsExperiments() || !diagnose.Explicable(s.test.Spec, point) {
		return findings
	}
	study := s.study()
	study.sweeps = study.sweeps || study.best != nil && study.best.Test != point.Test
	if _, share := diagnose.SlowestPart(point); share > study.share && !study.done {
		study.best = point
		study.from = s
		study.share = share
	}
	var now []result.Finding
	for _, finding := range findings {
		if diagnose.IsGuess(finding) {
			study.guesses = append(study.guesses, finding)
		} else {
			now = append(now, finding)
		}
	}
	return now
}

// advisesSweptOption reports whether a guess would have the user try what the sweep is trying.
func (s *session) advisesSweptOption(finding result.Finding) bool {
	advised := func(option *spec.Option) bool { return strings.Contains(finding.Fix, "--"+option.Name) }
	return diagnose.IsGuess(finding) && slices.ContainsFunc(s.sweptOptions(), advised)
}

func (s *session) sweptOptions() []*spec.Option {
	return slices.DeleteFunc(
		spec.Options(),
		func(option *spec.Option) bool { return s.test.Swept[option.Key()] == nil },
	)
}

// explain ends a test's measuring, which failed if there is an error. It runs the experiments that
// are due and tells what they found, with the guesses that they left standing. Nothing that happens
// here changes how the test ended.
func (s *session) explain(ctx context.Context, failure error) {
	if !s.wantsExperiments() {
		return
	}
	study := s.study()
	var findings []result.Finding
	switch {
	case ctx.Err() != nil:
	case failure != nil:
		findings = s.explainGPUError(ctx, failure)
	case !s.test.More && !study.done:
		study.done = true
		if study.best != nil && study.share < diagnose.LowShare {
			study.conclusion = s.explainSlowness(ctx, study)
			findings = append(findings, study.conclusion.Finding)
		}
		study.from = nil
	}
	if study.done {
		findings = append(findings, study.takeGuesses()...)
	}
	if len(findings) > 0 {
		s.tell(ctx, protocol.Update{Findings: findings})
	}
}

// takeGuesses gives those that are still open. A sweep that reached the ceiling shows by itself why
// its other values did not.
func (st *study) takeGuesses() []result.Finding {
	guesses := slices.DeleteFunc(st.guesses, st.conclusion.Replaces)
	st.guesses = nil
	if st.sweeps && st.share >= diagnose.LowShare {
		return nil
	}
	return guesses
}

// releaseGuesses records all that still wait, once their experiments may never come.
func (c *Client) releaseGuesses(rec *result.Recorder) {
	for _, key := range slices.Sorted(maps.Keys(c.studies)) {
		rec.AddFindings(c.studies[key].takeGuesses()...)
	}
}

func (s *session) explainSlowness(ctx context.Context, study *study) diagnose.Conclusion {
	from := study.from
	c := from.caseAt(study.best.SizeBytes)
	c.Point = study.best
	c.QPsGone = from != s || !s.hasBlocksFor(study.best.SizeBytes)
	c.Swept = from.sweptOptions()
	if len(from.tuned.Spec.Sizes()) > 1 {
		c.Swept = append(c.Swept, spec.Size.Option)
	}
	c.Part, _ = diagnose.SlowestPart(study.best)
	for _, w := range from.plan.Workers {
		if c.Part != nil && from.partOf(w).Name == c.Part.Name {
			c.Rail = w.Rail
		}
	}
	rail := from.choice.Rails[c.Rail]
	c.OnePort = from.sameHost() && rail.Client == rail.Server

	ctx, cancel := context.WithTimeout(ctx, experimentTime)
	defer cancel()
	s.experimented = true
	return diagnose.Explain(c, from.lab(ctx, c))
}

// explainGPUError isolates a device's error in a test that used GPU memory.
func (s *session) explainGPUError(ctx context.Context, failure error) []result.Finding {
	if !s.connected || control.CauseOf(failure) != control.Device {
		return nil
	}
	size := s.tuned.Spec.Sizes()[0]
	c := s.caseAt(size)
	if c.OnGPU == nil {
		return nil
	}
	stream := streamOver(c.Spec, spec.Verb.Of(c.Spec), spec.Reverse.Option, spec.Bidirectional.Option)
	c.Spec = spec.Size.Set(stream, []uint64{s.tuned.Spec.MixAt(size).Largest()})

	ctx, cancel := context.WithTimeout(ctx, experimentTime)
	defer cancel()
	s.experimented = true
	return s.named([]result.Finding{diagnose.ExplainGPUError(c, s.lab(ctx, c))})
}

func (s *session) caseAt(size uint64) (c diagnose.Case) {
	c.Spec = s.tuned.At(size)
	c.Rails = s.diagnoseRails(c.Spec)
	c.RoundTrip = s.roundTrip
	for _, end := range s.ends {
		if !s.opened[end.side].Workers[0].OnHost {
			c.OnGPU = append(c.OnGPU, roleOf(end.side))
		}
	}
	return c
}

func roleOf(side protocol.Side) diagnose.Role { return diagnose.Role(side.String()) }
