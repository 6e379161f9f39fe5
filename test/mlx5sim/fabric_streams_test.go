//go:build cgo

package mlx5sim_test

import (
	"encoding/json"
	"testing"

	"stride/internal/result"
	"stride/test/duet"
)

func TestFabricStreamsPostAsAsked(t *testing.T) {
	const line = "fabric run --launch local --ranks 3 --pattern one-to-many -q 2 -s 8,5K -n 700 --no-save --format json"
	for api, option := range map[string]string{"direct": "", "ibv_post_send": " --post-api ibv_post_send"} {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			end := duet.One(newHost(t).command(line + onConnectX + option))
			var run result.Run
			if err := json.Unmarshal([]byte(end.Stdout), &run); err != nil {
				t.Fatal(err, end.Stderr)
			}
			wantPosting(t, &run, api)
			for _, point := range run.Points {
				if point.Messages != 2*2*700 || point.Fabric.FlowTimes.Samples != 2 {
					t.Errorf("size %d has %d messages and %+v", point.SizeBytes, point.Messages, point.Fabric.FlowTimes)
				}
			}
		})
	}
}
