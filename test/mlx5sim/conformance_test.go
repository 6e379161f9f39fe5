//go:build cgo

package mlx5sim_test

import (
	"testing"

	"stride/internal/rdma/conformance"
	"stride/internal/rdma/rdmatest"
	"stride/internal/rdma/verbs"
	"stride/test/mlx5sim"
)

// Here the vendors' own providers judge the verbs device.
func TestConformance(t *testing.T) {
	for _, subject := range []conformance.Subject{
		{Name: mlx5sim.InfiniBand},
		{Name: mlx5sim.RoCE, GIDIndex: mlx5sim.RoCEGIDIndex},
		{Name: mlx5sim.EFA},
	} {
		t.Run(subject.Name, func(t *testing.T) {
			if !mlx5sim.Inside(t) {
				return
			}
			subject.Provider = verbs.Provider{}
			rdmatest.RunWatched(t, subject, mlx5sim.Current().Violations)
		})
	}
}
