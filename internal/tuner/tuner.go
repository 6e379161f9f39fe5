// Package tuner is the coordinator of stride tune. Package tuning decides which settings to try; this
// one measures each between two hosts, through package pair, and keeps the winner. No run is recorded.
package tuner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"stride/internal/cluster"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/pairing"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// Tuner searches for the best settings of one test at one size.
type Tuner struct {
	Test   spec.Spec
	Budget time.Duration
	// Began is told, after the first measurement, what is being tuned and on which device.
	Began func(key tuning.Key, device string)
	// Improved is told of each new best, as its changes to the profile. The figure is Gb/s, or ns of latency.
	Improved func(changes spec.Spec, figure float64)
}

// Result is what a search found, and what that holds for.
type Result struct {
	Key     tuning.Key
	Outcome tuning.Outcome
	// Loopback is set where both ends ran on one host.
	Loopback bool
}

// Save adds the winner to a file of tunings.
func (r Result) Save(path string) error {
	return tuning.Save(path, tuning.Saved{
		Key:         r.Key,
		Settings:    r.Outcome.Winner.Settings,
		GainPercent: r.Outcome.GainPercent,
		Found:       time.Now().UTC().Truncate(time.Second),
	})
}

// Run searches between a client's two ends.
func (t Tuner) Run(ctx context.Context, client *pair.Client) (Result, error) {
	m := &measurer{Tuner: t, client: client}
	search := tuning.Search{
		Test:     t.Test,
		Budget:   t.Budget,
		Measure:  m.measure,
		Family:   func() host.Family { return m.family },
		Improved: m.announce,
	}
	outcome, err := search.Run(ctx)
	m.result.Outcome = outcome
	return m.result, err
}

// RunOn searches between the two hosts of a cluster.
func (t Tuner) RunOn(ctx context.Context, hosts *cluster.Cluster) (Result, error) {
	var found Result
	job := pairing.OneTest(t.Test)
	job.Run = func(ctx context.Context, client *pair.Client, _ *result.Recorder) (err error) {
		found, err = t.Run(ctx, client)
		return err
	}
	unkept := &result.Recorder{Run: result.New("")}
	err := pairing.Measure(ctx, hosts, unkept, pairing.EveryPair(job))
	return found, err
}

// measurer makes one search's measurements.
type measurer struct {
	Tuner
	client *pair.Client
	result Result
	// begun is set by the first measurement, which is the profile's.
	begun bool
	// family is that of the device that posts.
	family host.Family
	// profile holds the first settings that were announced.
	profile *spec.Spec
}

func (m *measurer) measure(ctx context.Context, test spec.Spec) (float64, []result.Setting, error) {
	run := result.New("")
	if err := m.client.Run(ctx, &result.Recorder{Run: run}, pair.Test{Spec: test, Plain: true}); err != nil {
		return 0, nil, err
	}
	if !m.begun {
		m.begin(run)
	}
	point := run.Points[0]
	figure := point.BandwidthGbps
	if point.Latency != nil {
		figure = cmp.Or(point.Latency.P50, point.Latency.Mean)
	}
	return figure, run.Tests[0].Settings, nil
}

// begin learns from the first measurement which device is being tuned.
func (m *measurer) begin(run *result.Run) {
	test := run.Tests[0]
	poster := test.Rails[0].Client
	if spec.Reverse.Of(m.Test) {
		poster = test.Rails[0].Server
	}
	device := run.Device(poster)
	isConnection := func(setting result.Setting) bool { return setting.Name == spec.Connection.Key() }
	connection := test.Settings[slices.IndexFunc(test.Settings, isConnection)]

	m.begun = true
	m.family = host.Family(device.Family)
	m.result.Key = tuning.KeyOf(device, m.Test, connection.Value, run.Points[0].SizeBytes)
	m.result.Loopback = test.Loopback
	m.Began(m.result.Key, poster.Device)
}

func (m *measurer) announce(settings spec.Spec, figure float64) {
	if m.profile == nil {
		m.profile = &settings
	}
	changes := settings
	for _, option := range settings.Options() {
		if option.Text(settings) == option.Text(*m.profile) {
			changes = changes.Without(option)
		}
	}
	m.Improved(changes, figure)
}
