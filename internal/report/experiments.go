package report

import (
	"fmt"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// experimentOutcome is an experiment's share of its ceiling, or else how it ended.
func experimentOutcome(experiment result.Experiment) string {
	switch {
	case experiment.Error != "":
		return "failed"
	case experiment.CeilingGbps == 0:
		return "passed"
	}
	percent := 100 * experiment.BandwidthGbps / experiment.CeilingGbps
	if percent < 1 {
		return fmt.Sprintf("%.2f%%", percent)
	}
	return fmt.Sprintf("%.0f%%", percent)
}

// experimentsLine lists each change once, with what it reached each time.
func experimentsLine(experiments []result.Experiment) string {
	var changes []string
	outcomes := map[string][]string{}
	for _, experiment := range experiments {
		if outcomes[experiment.Description] == nil {
			changes = append(changes, experiment.Description)
		}
		outcomes[experiment.Description] = append(outcomes[experiment.Description], experimentOutcome(experiment))
	}
	for i, change := range changes {
		changes[i] = fmt.Sprintf("%s (%s)", change, strings.Join(outcomes[change], ", "))
	}
	return strings.Join(changes, ", ")
}

// experimentsTable lists a test's experiments in the order in which they ran.
func experimentsTable(run *result.Run, test string, units Units) Table {
	unit := units.Bandwidth()
	table := Table{Title: "Experiments", Columns: Columns("Change", ">Size", ">"+unit.Name, ">Share", "Error")}
	for _, finding := range run.Findings[:result.CountTested(run.Findings)] {
		if finding.Test != test {
			continue
		}
		for _, experiment := range finding.Experiments {
			rate := ""
			if experiment.Error == "" {
				rate = Figure(unit.Of(experiment.BandwidthGbps))
			}
			size := spec.FormatBytes(experiment.SizeBytes)
			table.Add(experiment.Description, size, rate, experimentOutcome(experiment), experiment.Error)
		}
	}
	if table.Rows == nil {
		return Table{}
	}
	return table.withoutEmptyColumns()
}
