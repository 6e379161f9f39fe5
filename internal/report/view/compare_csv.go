package view

import (
	"slices"
	"strconv"

	"stride/internal/compare"
	"stride/internal/report"
)

// flatTable has a plain number in each cell, for spreadsheets.
func (v Comparison) flatTable(units report.Units) report.Table {
	table := report.Table{Columns: report.Columns("baseline", "candidate", "test", "size_bytes", "unit", "latency_kind",
		"baseline_value", "baseline_repeats", "candidate_value", "candidate_repeats",
		"change_percent", "low_percent", "high_percent", "p_value", "verdict", "note",
		"variant", "passes", "reason", "repeats_needed")}
	swept := sweptKeys(v.Points)
	table.Columns = append(table.Columns, report.Columns(swept...)...)
	for _, point := range v.Points {
		row := []string{
			v.Sides[0].Name,
			v.Sides[point.Side].Name,
			point.Test,
			strconv.FormatUint(point.SizeBytes, 10),
			measureOf(point.Metric, units),
			point.LatencyKind,
		}
		for _, estimate := range []*compare.Estimate{point.Baseline, point.Candidate} {
			if estimate == nil {
				row = append(row, "", "0")
			} else {
				value := unitOf(point.Metric, units).Of(estimate.Value)
				row = append(row, plainNumber(&value), strconv.Itoa(estimate.Repeats))
			}
		}
		var low, high *float64
		if point.Interval != nil {
			low = &point.Interval.Low
			high = &point.Interval.High
		}
		for _, number := range []*float64{point.ChangePercent, low, high, point.PValue} {
			row = append(row, plainNumber(number))
		}
		passes := strconv.FormatBool(point.Passes)
		row = append(row, string(point.Verdict), point.Note, point.Variant, passes, string(point.Reason))
		needed := ""
		if point.RepeatsNeeded > 0 {
			needed = strconv.Itoa(point.RepeatsNeeded)
		}
		table.Add(slices.Concat(row, []string{needed}, sweptCells(point, swept))...)
	}
	return table
}

func plainNumber(value *float64) string {
	if value == nil {
		return ""
	}
	return strconv.FormatFloat(*value, 'g', 8, 64)
}

// addScanRows gives each port and fault a row of the points' columns. It names itself under variant.
func (v Comparison) addScanRows(table *report.Table, units report.Units) {
	unit := units.Bandwidth()
	for _, scan := range v.Scans {
		add := func(cells map[string]string) {
			cells["baseline"] = v.Sides[0].Name
			cells["candidate"] = v.Sides[scan.Side].Name
			row := make([]string, len(table.Columns))
			for i, column := range table.Columns {
				row[i] = cells[column.Title]
			}
			table.Add(row...)
		}
		for _, port := range scan.Ports {
			cells := map[string]string{
				"test": "scan port", "variant": port.Port, "verdict": string(port.Verdict), "note": port.Note,
				"passes": strconv.FormatBool(port.Passes), "change_percent": plainNumber(port.ChangePercent),
			}
			if port.ChangePercent != nil {
				cells["unit"] = port.Direction + " " + unit.Name
				cells["baseline_value"] = plainNumber(new(unit.Of(rateOf(port.Baseline, port.Direction))))
				cells["candidate_value"] = plainNumber(new(unit.Of(rateOf(port.Candidate, port.Direction))))
			}
			add(cells)
		}
		for _, fault := range scan.Faults {
			add(map[string]string{
				"test": "scan fault", "variant": report.FaultTitle(fault.Fault), "verdict": string(fault.Fate),
				"note": fault.Fault.Message, "passes": strconv.FormatBool(fault.Passes),
			})
		}
	}
}
