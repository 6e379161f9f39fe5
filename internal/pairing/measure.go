package pairing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"stride/internal/cluster"
	"stride/internal/pair"
	"stride/internal/result"
	"stride/internal/spec"
)

// Job is what one pair of hosts is to measure.
type Job struct {
	// Tests are those that fail if the pair cannot start.
	Tests []result.Test
	// Precheck says whether a host can do the job, given a way to ask it about any one test.
	Precheck func(ask func(spec.Spec) error) error
	// Run measures, and records in a run that is the pair's alone.
	Run func(ctx context.Context, client *pair.Client, rec *result.Recorder) error
}

// OneTest is the job of running a single test.
func OneTest(test spec.Spec) Job {
	return Job{
		Tests:    []result.Test{{Name: test.Name(), Spec: test}},
		Precheck: func(ask func(spec.Spec) error) error { return ask(test) },
		Run: func(ctx context.Context, client *pair.Client, rec *result.Recorder) error {
			return client.Run(ctx, rec, pair.Test{Spec: test})
		},
	}
}

// EveryPair gives all pairs the same job.
func EveryPair(job Job) func(result.HostPair) Job {
	return func(result.HostPair) Job { return job }
}

// Measure runs a job on each pair of two or more hosts, and records them all. A host that is lost, or
// cannot do as asked, fails only its own pair. Where no host can, that is the user's mistake, a *spec.Error.
// A host that is drained or cordoned is in no pair, and makes the run inconclusive.
func Measure(ctx context.Context, hosts *cluster.Cluster, rec *result.Recorder, jobOf func(result.HostPair) Job) error {
	nodes := withoutWithheld(hosts.Nodes)
	if len(nodes) < 2 {
		return fmt.Errorf("no two hosts are left to test: %w", hosts.Absent())
	}
	precheck(ctx, nodes, jobOf)
	if err := cmp.Or(context.Cause(ctx), hosts.NoneAnswer(), hosts.ChoicesRefused()); err != nil {
		return err
	}
	recordWithheld(rec, hosts.Nodes)
	outcomes := make([]outcome, Count(len(nodes)))
	merger := result.NewMerger(rec, len(outcomes))
	Each(ctx, nodes, func(p Pair) bool {
		own := merger.Add(p.Hosts())
		defer own.End()
		outcomes[p.Number-1] = measurePair(ctx, p, jobOf(p.Hosts()), own.Recorder)
		return own.Run.Status == result.OK && cmp.Or(own.Run.Verdict, result.Pass) == result.Pass
	})
	merger.Finish()
	return cmp.Or(context.Cause(ctx), hosts.Stopped(), failureOf(outcomes))
}

func recordWithheld(rec *result.Recorder, nodes []*cluster.Node) {
	for _, node := range nodes {
		if node.IsWithheld() {
			message := fmt.Sprintf("%s could not be judged: %v", node.Name, node.Lost())
			rec.AddChecks(result.Check{Repeat: 1, Limit: "coverage", Verdict: result.Inconclusive, Message: message})
		}
	}
}

// precheck asks each host by itself, which tells a host that lacks a NIC from a NIC's name misspelt.
func precheck(ctx context.Context, nodes []*cluster.Node, jobOf func(result.HostPair) Job) {
	cluster.All(nodes, func(place int, node *cluster.Node) {
		if node.Lost() != nil {
			return
		}
		first := place - place%2
		// The odd host's server is not chosen yet, and is most often the second host.
		hosts := result.HostPair{Client: nodes[first].Name, Server: nodes[1].Name}
		if first+1 < len(nodes) {
			hosts.Server = nodes[first+1].Name
		}
		node.Unusable = jobOf(hosts).Precheck(func(test spec.Spec) error {
			return pair.Precheck(ctx, node, SideOf(place), test)
		})
	})
}

// outcome is how one pair's job ended.
type outcome struct {
	hosts result.HostPair
	// started is false where a host could not take part.
	started bool
	// failed is set also where the job went on after one of its tests failed, and so err is nil.
	failed bool
	err    error
}

func measurePair(ctx context.Context, p Pair, job Job, rec *result.Recorder) outcome {
	err := p.absence()
	started := err == nil
	if started {
		err = job.Run(ctx, p.Connect(), rec)
	}
	if err != nil && ctx.Err() == nil && rec.Run.Status == result.OK {
		for _, test := range job.Tests {
			rec.EndTest(test, result.Failed, err)
		}
	}
	return outcome{hosts: p.Hosts(), started: started, failed: err != nil || rec.Run.Status != result.OK, err: err}
}

// absence names the pair's hosts that cannot take part, or is nil.
func (p Pair) absence() error {
	var reasons []string
	for _, node := range []*cluster.Node{p.Client, p.Server} {
		if err := node.Unfit(); err != nil {
			reasons = append(reasons, fmt.Sprintf("%s: %v", node.Name, err))
		}
	}
	if reasons == nil {
		return nil
	}
	return errors.New(strings.Join(reasons, "; "))
}

// failureOf sums up the pairs that failed, or is nil. Their tests hold the details.
func failureOf(outcomes []outcome) error {
	if len(outcomes) == 1 {
		return outcomes[0].err
	}
	var failed []string
	var ofStarted []error
	for _, o := range outcomes {
		if o.failed {
			failed = append(failed, o.hosts.String())
		}
		if o.started {
			ofStarted = append(ofStarted, o.err)
		}
	}
	if err := CommonMistake(ofStarted); err != nil {
		return err
	}
	if failed == nil {
		return nil
	}
	// mostNamed keeps the message to a line or two.
	const mostNamed = 4
	names := strings.Join(failed[:min(len(failed), mostNamed)], ", ")
	if len(failed) > mostNamed {
		names += ", ..."
	}
	return fmt.Errorf("%d of %d pairs failed: %s", len(failed), len(outcomes), names)
}

// CommonMistake is the user's mistake if every pair refused its work, or else nil. It takes each
// pair's error, also where that is nil.
func CommonMistake(ofPairs []error) error {
	if len(ofPairs) == 0 {
		return nil
	}
	for _, err := range ofPairs {
		if _, refused := errors.AsType[*spec.Error](err); !refused {
			return nil
		}
	}
	return cluster.Mistake(ofPairs[0])
}
