package locate

import (
	"slices"
	"testing"
)

func railsOf(count, hosts int) [][]int {
	rails := make([][]int, count)
	for port := range count * hosts {
		rails[port%count] = append(rails[port%count], port)
	}
	return rails
}

func TestFullScheduleHasEveryPairOnce(t *testing.T) {
	for _, rails := range [][][]int{railsOf(1, 8), railsOf(1, 7), railsOf(3, 4), {{0, 1, 2}, {3, 4}, {5}}} {
		ports := len(slices.Concat(rails...))
		rounds := 0
		met := map[Pair]int{}
		for pairs := range Schedule(rails, Config{Rounds: ports, CrossRail: true}) {
			rounds++
			for _, pair := range pairs {
				ordered := Pair{min(pair.A, pair.B), max(pair.A, pair.B)}
				met[ordered]++
				if met[ordered] > 1 {
					t.Errorf("%v: %v meet twice", rails, pair)
				}
			}
		}
		if len(met) != ports*(ports-1)/2 || len(rails) == 1 && rounds != 7 {
			t.Errorf("%v: %d pairs in %d rounds", rails, len(met), rounds)
		}
	}
}
