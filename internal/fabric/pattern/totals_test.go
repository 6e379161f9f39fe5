package pattern

import (
	"testing"

	"stride/internal/spec/spectest"
)

func TestTotalsAreThoseOfTheSteps(t *testing.T) {
	for _, options := range []string{
		"all-to-all", "all-reduce pattern-size=1001", "incast", "one-to-many", "bisection", "halo3d cells=3x5x7", "fft3d",
		"hpl order=1000 block=64", "hpl order=100 block=64", "hpl order=3 block=64",
	} {
		for ranks := 2; ranks <= 36; ranks++ {
			shapes, err := Shapes(spectest.Of(t, "pattern="+options), ranks)
			if err != nil {
				t.Fatal(err)
			}
			budget := 1 << 30
			counted := 0
			sum := 0.0
			for _, bytes := range shapes[0].SomeFlows(&budget) {
				counted++
				sum += float64(bytes)
			}
			if flows, bytes := shapes[0].Totals(); flows != counted || bytes != sum {
				t.Errorf(
					"%s on %d ranks: %d flows of %v bytes, and its steps have %d of %v",
					options,
					ranks,
					flows,
					bytes,
					counted,
					sum,
				)
			}
		}
	}
}

func TestListingEndsWithItsBudget(t *testing.T) {
	// Each rank has 2 x 16,383 steps, of one send and one wait.
	shape := Shape{Name: "all-reduce", Ranks: 16384, Size: 1 << 20}
	budget := 2 * 3 * 32766
	listed := 0
	for range shape.SomeFlows(&budget) {
		listed++
	}
	if listed != 2 {
		t.Errorf("got %d flows", listed)
	}
}
