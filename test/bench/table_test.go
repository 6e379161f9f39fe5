package main

import (
	"strings"
	"testing"
)

func TestTableJudgesPairedRatios(t *testing.T) {
	// The machine's speed varies tenfold between rounds, which pairing cancels.
	reference := []float64{10, 100, 20, 50, 80, 40}
	for want, ratios := range map[string][]float64{
		"| 5.500 (5.000 to 6.000) | ≥ 5x | met |":                  {5, 6, 5.5, 5.5, 5.5, 5.5},
		"| 4.500 (4.000 to 5.500) | ≥ 5x | missed, within noise |": {4, 5.5, 4.5, 4.5, 4.5, 4.5},
		"| 4.500 (4.000 to 4.750) | ≥ 5x | **missed** |":           {4, 4.75, 4.5, 4.5, 4.5, 4.5},
		"| 4.000 (too few rounds) | ≥ 5x | **missed** |":           {2, 6},
	} {
		s := samples{Reference: reference[:len(ratios)]}
		for i, ratio := range ratios {
			s.Subject = append(s.Subject, ratio*reference[i])
		}
		var table strings.Builder
		err := printTable(&table, []row{{target: atLeast(5)}}, []samples{s})
		if err != nil || !strings.Contains(table.String(), want) {
			t.Errorf("want %q, got %v and\n%s", want, err, &table)
		}
	}
}

func TestSidesTakeTurnsAndAFailureIsReported(t *testing.T) {
	var order string
	note := func(name string, value float64) side {
		return func(*rig) (float64, error) { order += name; return value, nil }
	}
	rows := []row{
		{subject: note("s", 2), reference: note("r", 1)},
		{name: "empty", subject: exactly(0), reference: exactly(1)},
	}
	results := new(rig).measure(rows, 3)
	if order != "srrssr" || results[0].ratio().Center != 2 {
		t.Errorf("the sides ran as %s and gave %+v", order, results[0])
	}
	if err := printTable(new(strings.Builder), rows, results); err == nil || !strings.Contains(err.Error(), "empty") {
		t.Errorf("a run without a figure gave %v", err)
	}
}
