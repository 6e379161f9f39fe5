package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stride/internal/result"
)

// Document is a result as JSON. Unlike a result.Run, it keeps fields that this release does not know.
type Document []byte

// Run decodes the document.
func (d Document) Run() (*result.Run, error) {
	run := new(result.Run)
	if err := json.Unmarshal(d, run); err != nil {
		return nil, fmt.Errorf("cannot read the result: %w", err)
	}
	return run, nil
}

// Summary is what a listing shows of a run.
type Summary struct {
	ID      string         `json:"id"`
	Started time.Time      `json:"started"`
	Label   string         `json:"label,omitempty"`
	Status  result.Status  `json:"status"`
	Verdict result.Verdict `json:"verdict,omitempty"`
	Points  int            `json:"points"`
	Tests   []string       `json:"tests"`
	Hosts   []string       `json:"hosts"`
	Devices []string       `json:"devices"`

	kinds []string // such as "write bw"
}

// Summary checks that the document is a result, and reads only the fields that every release keeps.
func (d Document) Summary() (Summary, error) {
	var run struct {
		Schema, ID, Label string
		Started           time.Time
		Status            result.Status
		Verdict           result.Verdict
		Points            []struct{}
		Hosts             []struct {
			Name    string
			Devices []struct{ Name string }
		}
		Tests []struct {
			Name string
			Spec struct{ Verb, Measure string }
		}
	}
	err := json.Unmarshal(d, &run)
	switch {
	case run.Schema != result.Schema && strings.HasPrefix(run.Schema, "stride.result/"):
		return Summary{}, fmt.Errorf("a newer stride wrote it (%.40q, and this one knows %s); upgrade", run.Schema, result.Schema)
	case run.Schema != result.Schema:
		return Summary{}, fmt.Errorf("not a stride result: its schema is not %s", result.Schema)
	case err != nil:
		return Summary{}, err
	case run.ID == "" || run.Started.IsZero():
		return Summary{}, errors.New("a result needs an id and the time it started")
	}
	summary := Summary{
		ID: run.ID, Started: run.Started, Label: run.Label, Status: run.Status, Verdict: run.Verdict, Points: len(run.Points),
		Tests: []string{}, Hosts: []string{}, Devices: []string{}, kinds: []string{},
	}
	for _, host := range run.Hosts {
		summary.Hosts = append(summary.Hosts, host.Name)
		for _, device := range host.Devices {
			summary.Devices = append(summary.Devices, device.Name)
		}
	}
	for _, test := range run.Tests {
		summary.Tests = append(summary.Tests, test.Name)
		if test.Spec.Verb != "" {
			summary.kinds = append(summary.kinds, test.Spec.Verb+" "+test.Spec.Measure)
		}
	}
	slices.Sort(summary.Devices)
	slices.Sort(summary.kinds)
	summary.Devices, summary.kinds = slices.Compact(summary.Devices), slices.Compact(summary.kinds)
	return summary, nil
}
