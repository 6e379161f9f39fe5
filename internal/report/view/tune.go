package view

import (
	"fmt"
	"strings"

	"stride/internal/report"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// Tuning is what stride tune found.
type Tuning struct {
	Schema string `json:"schema"`
	tuning.Key
	// Unit is that of the figures: Gb/s, or ns of median latency.
	Unit string `json:"unit"`
	tuning.Outcome
	// SavedTo is present where the winner was saved.
	SavedTo string `json:"saved_to,omitempty"`
}

// fewestToConfirm is how many figures each side needs before a rank test can reach 5%.
const fewestToConfirm = 4

// Document sets the winner beside the profile, with figures in unit.
func (d Tuning) Document(unit report.Unit, loopback bool) report.Document {
	d.Schema = "stride.tune/1"
	table := report.Table{Columns: report.Columns("Setting", ">Profile", ">Winner")}
	for _, option := range d.Profile.Settings.Options() {
		table.Add(option.Name, option.Text(d.Profile.Settings), option.Text(d.Winner.Settings))
	}
	median := fmt.Sprintf("median of %d", len(d.Winner.Figures))
	table.Add(median, unit.Show(d.Profile.Median), unit.Show(d.Winner.Median))
	trials := report.Plural(d.Trials, "trial")
	note := func(format string, args ...any) { table.Notes = append(table.Notes, fmt.Sprintf(format, args...)) }
	switch {
	case tuning.Flags(d.Winner.Settings) == tuning.Flags(d.Profile.Settings):
		note("None of %s beat the profile, so nothing was saved.", trials)
	case !d.Better && len(d.Winner.Figures) < fewestToConfirm:
		note("Too little time was left to confirm the gain of %.1f%%, so nothing was saved.", d.GainPercent)
	case !d.Better:
		note("After %s the gain of %.1f%% does not stand out from the noise of %.1f%%, so nothing was saved.",
			trials, d.GainPercent, d.NoisePercent)
	default:
		note("After %s the gain is %.1f%%, with noise of %.1f%%.", trials, d.GainPercent, d.NoisePercent)
	}
	if d.SavedTo != "" {
		note("Saved in %s for %s. Use it with: stride %s -s %s --tuned",
			d.SavedTo, strings.TrimSpace(d.Model+" "+d.Firmware), d.Test, spec.FormatBytes(d.SizeBytes))
	}
	if !d.Complete {
		note("The time ran out before the search had settled; a larger --budget may find more.")
	}
	if loopback {
		note("Both ends ran on one host, so the best settings across a network may differ.")
	}
	return report.Document{Data: d, Tables: []report.Table{table}}
}
