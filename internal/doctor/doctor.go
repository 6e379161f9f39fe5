// Package doctor is the coordinator of stride doctor. It gathers each host's facts, has traffic sent
// over every rail between hosts, and collects what package diagnose makes of both. It touches no
// device: package pair sends the traffic, and report/view lays the checks out.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/pair"
	"stride/internal/pairing"
	"stride/internal/result"
	"stride/internal/spec"
)

// Report is what an examination has found so far.
type Report struct {
	// Strict is set where warnings count as failures.
	Strict bool             `json:"strict,omitempty"`
	Hosts  []result.Host    `json:"hosts"`
	Checks []diagnose.Check `json:"checks"`
}

// Count is the number of checks with an outcome.
func (r *Report) Count(outcome diagnose.Outcome) int {
	count := 0
	for _, check := range r.Checks {
		if check.Outcome == outcome {
			count++
		}
	}
	return count
}

// Failures lists the checks that keep the hosts from passing: under Strict, the warnings too.
func (r *Report) Failures() []diagnose.Check {
	var failures []diagnose.Check
	for _, check := range r.Checks {
		if check.Outcome == diagnose.Fail || r.Strict && check.Outcome == diagnose.Warn {
			failures = append(failures, check)
		}
	}
	return failures
}

// Reason is empty if the hosts passed. Otherwise it gives the first failure in full, since a
// scheduler keeps one line as its reason for draining a host.
func (r *Report) Reason() string {
	failures := r.Failures()
	if len(failures) == 0 {
		return ""
	}
	first := failures[0]
	subject := strings.TrimSpace(first.ID + " " + first.Subject())
	isAboutOnlyHost := len(r.Hosts) == 1 && first.Host == r.Hosts[0].Name
	if place := cmp.Or(first.Host, first.Pair); place != "" && !isAboutOnlyHost {
		subject = place + ": " + subject
	}
	return fmt.Sprintf("%s; %s: %s", checksFailed(len(failures)), subject, first.Evidence)
}

func checksFailed(count int) string {
	if count == 1 {
		return "1 check failed"
	}
	return fmt.Sprintf("%d checks failed", count)
}

// Examination checks hosts, and the paths between them.
type Examination struct {
	// Traffic holds the options that choose devices and shape packets.
	Traffic spec.Spec
	// Baseline is what every host should have, or nil.
	Baseline *inventory.Baseline
	Report
}

// AddHost checks one host by its facts.
func (e *Examination) AddHost(facts *host.Facts) {
	isKnown := slices.ContainsFunc(e.Hosts, func(known result.Host) bool { return known.Name == facts.Name })
	if !isKnown {
		e.Hosts = append(e.Hosts, facts.Record())
	}
	for _, check := range diagnose.CheckHostAgainst(facts, e.Traffic, e.Baseline) {
		// Two ends on one host give the same answers.
		if !isKnown || !slices.Contains(e.Checks, check) {
			e.Checks = append(e.Checks, check)
		}
	}
}

// AddServer checks a client's server, and the path to it. An error means that the server could not be
// asked, or that the options were a mistake.
func (e *Examination) AddServer(ctx context.Context, client *pair.Client) error {
	ends, err := client.Survey(ctx, e.Traffic)
	if err != nil {
		return err
	}
	e.AddHost(&ends[1])
	checks, err := e.checkPath(ctx, client, &ends[0], &ends[1])
	e.Checks = append(e.Checks, checks...)
	// The checks tell of any other error.
	return cmp.Or(ctx.Err(), pairing.CommonMistake([]error{err}))
}

// AddLostServer fails a server that could not be asked.
func (e *Examination) AddLostServer(cause error) {
	e.Checks = append(e.Checks, diagnose.Check{
		ID:       "peer",
		Outcome:  diagnose.Fail,
		Evidence: cause.Error(),
		Fix:      "run stride serve on the other host, with the same port and token",
	})
}

// checkPath sends traffic both ways over every rail between a client's two ends. Where it cannot,
// it gives the error as well as a check that fails.
func (e *Examination) checkPath(
	ctx context.Context, client *pair.Client, near, far *host.Facts,
) ([]diagnose.Check, error) {
	if diagnose.OnlySoft0(near) && diagnose.OnlySoft0(far) {
		return []diagnose.Check{untriedPath("neither end has an RDMA device")}, nil
	}
	var roles [2]inventory.Inventory
	if e.Baseline != nil {
		roles[0] = e.Baseline.Compare(near).Inventory
		roles[1] = e.Baseline.Compare(far).Inventory
	}
	rails, faults, err := client.CheckPaths(ctx, e.Traffic, roles)
	// The host's own checks have failed a missing port already.
	checks := slices.DeleteFunc(faults, func(fault diagnose.Check) bool { return fault.ID == diagnose.MissingPortID })
	for _, rail := range rails {
		checks = append(checks, diagnose.CheckRail(rail.Rail)...)
		for _, passage := range rail.Passages {
			checks = append(checks, diagnose.CheckPassage(passage))
		}
	}
	if err != nil && ctx.Err() == nil {
		checks = append(checks, diagnose.CheckNoPath(near, far, err.Error())...)
	}
	return checks, err
}

func untriedPath(why string) diagnose.Check {
	return diagnose.Check{ID: "path", Outcome: diagnose.Unknown, Evidence: "no RDMA was tried, as " + why}
}
