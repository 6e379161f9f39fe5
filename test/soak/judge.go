package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"stride/internal/result"
	"stride/internal/spec"
)

// bySignal is the exit code of a process that a signal ended.
const bySignal = -1

var (
	crash     = regexp.MustCompile(`panic: |fatal error: |SIGSEGV|goroutine \d+ |DATA RACE`)
	namesHost = regexp.MustCompile(`(?m)^stride: .*(127\.0\.0\.\d|rank[ \[]?\d|(client|server) \S+ was interrupted)`)
	statusOf  = map[int]result.Status{0: result.OK, 1: result.Failed, 3: result.OK, 130: result.Interrupted}
)

func exitedWith(p *process, codes ...int) error {
	if crash.MatchString(p.stderr.String()) {
		return fmt.Errorf("it crashed: %v", p)
	}
	if !slices.Contains(codes, p.cmd.ProcessState.ExitCode()) {
		return fmt.Errorf("want an exit code of %v: %v", codes, p)
	}
	return nil
}

// judge waits for a process, and holds how it ended against what was done to it or its peer.
// A disruption may always come too late, and a signal before stride catches it.
func (r *round) judge(p *process, victim bool) error {
	if err := p.wait(); err != nil {
		return err
	}
	codes := []int{0, 1}
	switch {
	case r.disruption.signal == 0:
		codes = []int{0}
	case victim && r.disruption.signal == syscall.SIGKILL:
		codes = []int{0, bySignal}
	case victim && r.disruption.signal != syscall.SIGSTOP:
		codes = []int{0, 130, bySignal}
	}
	// A busy or stopped process misses its pace. The server then says so too, without knowing the flag.
	missedPace := strings.Contains(p.stdout.String(), "asked for (")
	// A monitor or a scan as short as these may see too little to judge, but must blame nothing.
	if missedPace || r.mayBlameHost || strings.Contains(p.stderr.String(), "inconclusive") {
		codes = append(codes, 3)
	}
	if err := exitedWith(p, codes...); err != nil {
		return err
	}
	code := p.cmd.ProcessState.ExitCode()
	if code == 1 && !victim && !namesHost.MatchString(p.stderr.String()) {
		return fmt.Errorf("its error names no peer: %v", p)
	}
	if code == 1 && strings.Contains(p.stderr.String(), context.Canceled.Error()) {
		return fmt.Errorf("its error gives no cause: %v", p)
	}
	if code == bySignal || !slices.Contains(p.cmd.Args, "json") {
		return nil
	}
	if code == 130 && p.stdout.Len() == 0 && r.wasEndedInSetUp() {
		return nil
	}
	if err := r.judgeResult(p.stdout.String(), statusOf[code]); err != nil {
		return fmt.Errorf("%w: %v", err, p)
	}
	return nil
}

// wasEndedInSetUp reports whether a victim that has just ended used up the 2 s that stride gets to stop before its
// first test, as it may on a busy machine. It then prints no result. After that test has started, it gets 20 s.
func (r *round) wasEndedInSetUp() bool {
	took := time.Since(r.disrupted)
	return took >= 2*time.Second && took < 20*time.Second
}

func (r *round) judgeResult(document string, want result.Status) error {
	var run result.Run
	if err := json.Unmarshal([]byte(document), &run); err != nil {
		return fmt.Errorf("it printed no result: %w", err)
	}
	r.mu.Lock()
	r.printed[run.ID] = len(run.Points)
	r.mu.Unlock()
	isEmpty := len(run.Points) == 0 && len(run.Prechecks) == 0 && len(run.Faults) == 0
	if run.Status != want || want == result.OK && isEmpty {
		return fmt.Errorf("its result is %s with %d points, and its exit code says %s",
			run.Status, len(run.Points), want)
	}
	for _, point := range run.Points {
		if err := r.judgePoint(run.Test(point.Test), point); err != nil {
			point.Latency = nil // too long to show
			return fmt.Errorf("%w in %+v", err, point)
		}
	}
	return nil
}

func (r *round) judgePoint(test *result.Test, point result.Point) error {
	if point.Fabric != nil && point.Partial && point.BandwidthGbps == 0 {
		return nil // it stands for the flows that failed
	}
	if test == nil || point.Messages == 0 || point.Seconds <= 0 {
		return errors.New("there is no measurement")
	}
	if point.Fabric != nil {
		return nil // its size is not a message's, and its ranks share a port
	}
	directions := 1
	if spec.Bidirectional.Of(test.Spec) {
		directions = 2
	}
	asked := float64(spec.Count.Of(test.Spec)) * float64(max(1, spec.QPs.Of(test.Spec))*directions)
	derived := float64(point.Messages) * float64(point.SizeBytes) * 8 / point.Seconds / 1e9
	// Beside a job, a long round trip also stands for the probes that it held up. Storage clients' counts are
	// trimmed to their common window, and their samples are not.
	hasExtraSamples := strings.HasPrefix(test.Name, besideJob) || test.IsStorage()
	hasLink := r.device.limitGbps > 0 && !test.IsStorage()
	switch latency := point.Latency; {
	case spec.Count.In(test.Spec) && !point.Partial && float64(point.Messages) != asked:
		return fmt.Errorf("%.0f messages were asked for", asked)
	case latency != nil && !latencyAgrees(latency, point.Messages, hasExtraSamples):
		return fmt.Errorf("the latency's figures disagree: %d samples, least %g, mean %g, greatest %g",
			latency.Samples, latency.Min, latency.Mean, latency.Max)
	case latency == nil && math.Abs(point.BandwidthGbps/derived-1) > 1e-6:
		return errors.New("rate, messages and seconds disagree")
	case hasLink && point.BandwidthGbps > 1.005*r.device.limitGbps*float64(directions):
		return errors.New("the rate is more than the link has")
	}
	return nil
}

// checkHistory finds every result that was printed, whole, in the history that all rounds wrote.
func (s *soak) checkHistory() error {
	export, err := s.runToEnd(nil, "history export --format jsonl")
	if err != nil {
		return err
	}
	saved := map[string]int{}
	for line := range strings.Lines(export.stdout.String()) {
		var run result.Run
		if err := json.Unmarshal([]byte(line), &run); err != nil {
			return fmt.Errorf("the history holds a broken run: %w", err)
		}
		saved[run.ID] = len(run.Points)
	}
	fmt.Printf("history: %d runs, of which %d had printed a result\n", len(saved), len(s.printed))
	var lost []error
	for id, points := range s.printed {
		if points > 0 && saved[id] != points {
			lost = append(lost, fmt.Errorf("run %s printed %d points, and the history has %d", id, points, saved[id]))
		}
	}
	return errors.Join(lost...)
}

// latencyAgrees wants a sample for each message, and the least, mean and greatest times in that order.
func latencyAgrees(latency *result.Latency, messages uint64, hasExtra bool) bool {
	counted := latency.Samples == messages || hasExtra && latency.Samples > messages
	return counted && latency.Min > 0 && latency.Min <= latency.Mean && latency.Mean <= latency.Max
}
