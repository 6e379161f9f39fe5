//go:build cgo

package mlx5sim_test

import (
	"testing"

	"stride/internal/rdma/rdmatest"
	"stride/internal/rdma/verbs"
	"stride/test/mlx5sim"
)

// Here the vendors' own providers judge the verbs device.
func TestConformance(t *testing.T) {
	const noEvents = "this EFA has no completion events, so Wait only naps"
	for _, subject := range []rdmatest.Subject{
		{Name: mlx5sim.InfiniBand},
		{Name: mlx5sim.RoCE, GIDIndex: mlx5sim.RoCEGIDIndex},
		{Name: mlx5sim.EFA, Skip: map[string]string{"wait": noEvents, "wake": noEvents}},
	} {
		t.Run(subject.Name, func(t *testing.T) {
			if !mlx5sim.Inside(t) {
				return
			}
			subject.Provider = verbs.Provider{}
			subject.Mistakes = mlx5sim.Current().Violations
			rdmatest.Run(t, subject)
		})
	}
}
