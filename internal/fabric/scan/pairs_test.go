package scan

import (
	"strings"
	"testing"

	"stride/internal/cluster/clustertest"
	"stride/internal/result"
)

func TestABadPairDrainsNeitherEnd(t *testing.T) {
	for hosts, candidates := range map[int]string{2: "either end or a switch", 6: "a link or switch between them"} {
		fabric := clustertest.New(t, hosts, func(from, to int) float64 {
			if from == 1 && to == 2 {
				return 50
			}
			return 390
		})
		rec := &result.Recorder{Run: result.New("")}
		options := Defaults()
		options.Rounds = hosts
		failed, err := Run(t.Context(), fabric, rec, options)
		faults := rec.Run.Faults
		if err != nil || failed != nil || rec.Run.Verdict != result.Fail || len(faults) != 1 {
			t.Fatalf("%d hosts: got %q, %v, %+v", hosts, failed, err, faults)
		}
		if fault := faults[0]; fault.Host != "h1" || fault.Peer != "h2" ||
			!strings.Contains(fault.Message, candidates) {
			t.Errorf("%d hosts: got %+v", hosts, fault)
		}
	}
}
