package plan

import (
	"fmt"
	"strings"
	"testing"

	"stride/internal/spec/spectest"
)

func TestACollectiveIsLaidOutByRail(t *testing.T) {
	// n2's ports are cabled the other way round.
	ranks := twoRails()
	ranks[2].Rail = 1
	ranks[3].Rail = 0
	for options, want := range map[string]string{
		"pattern=all-reduce":                    "ranks [0 3 4 6 1 2 5 7] on rails [0 1] of [4 4]",
		"pattern=broadcast on-ranks=7,0,5,1":    "ranks [7 5 1 0] on rails [1] of [3]",
		"pattern=all-to-all on-ranks=0,1":       "all of the job's ranks are on n1",
		"pattern=sendrecv on-ranks=0,2":         "n1/mlx5_0 and n2/mlx5_0 are on different rails",
		"pattern=fft3d grid=4 on-ranks=0,1,2,3": "ranks [0 1 2 3] on rails [] of []",
	} {
		p, err := FromSpecs(spectest.Of(t, options))
		if err != nil {
			t.Fatal(err)
		}
		cases, err := p.Lay(ranks, nil)
		got := fmt.Sprint(err)
		if err == nil {
			w := cases[0][0]
			got = fmt.Sprintf("ranks %v on rails %v of %v", w.Ranks, w.Rails, w.Points[0].Shape.Rails)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s", options, got)
		}
	}
}
