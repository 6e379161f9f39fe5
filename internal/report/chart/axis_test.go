package chart

import (
	"fmt"
	"testing"
)

func TestSweptValuesAreSpacedAsTheyWereChosen(t *testing.T) {
	for want, values := range map[string][]float64{
		"[{4 1} {37.3 2} {70.7 4} {104 8}]": {1, 2, 4, 8},
		"[{4 1} {37.3 2} {70.7 3} {104 4}]": {1, 2, 3, 4},
		"[{4 10} {54 50} {104 90}]":         {10, 50, 90},
		"[{4 0} {29 1} {54 2} {104 4}]":     {0, 1, 2, 4},
	} {
		axis := Axis{Scale: Marked}
		for _, value := range values {
			axis.Marks = append(axis.Marks, Mark{value, fmt.Sprint(value)})
		}
		if got := fmt.Sprint(axis.fit(values, 0, 108).Ticks); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestChangesKeepZeroInTheMiddle(t *testing.T) {
	noisy := Changes{
		BandPercent: 2,
		Rows:        []Change{{Percent: -10, Low: -12, High: -8}, {Percent: 1, Low: -50, High: 900}},
	}
	got := fmt.Sprint(noisy.ruler(0, 60).Ticks)
	if got != "[{0 -30%} {10 -20%} {20 -10%} {30 0%} {40 +10%} {50 +20%} {60 +30%}]" {
		t.Errorf("got %s", got)
	}
}
