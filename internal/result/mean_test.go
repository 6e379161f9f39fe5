package result

import (
	"math"
	"testing"
)

func TestGeometricMean(t *testing.T) {
	for _, c := range []struct {
		repeats []float64
		want    float64
	}{
		{nil, 0},
		{[]float64{0}, 0},
		{[]float64{7}, 7},
		{[]float64{2, 8}, 4},
		{[]float64{1, 1, 1000}, 10},
		{[]float64{0, 4, 9}, 6},
	} {
		if got := GeometricMean(c.repeats); !(math.Abs(got-c.want) < 1e-12) {
			t.Errorf("%v: got %v, want %v", c.repeats, got, c.want)
		}
	}
}
