package inventory_test

import (
	"testing"

	"stride/internal/host/hosttest"
	"stride/internal/inventory"
)

func TestAGuestPairsByItsDataDirectFunctions(t *testing.T) {
	facts := hosttest.GB300(t).Survey()
	for _, gpu := range facts.GPUs {
		gpu.PCI.Chain[len(gpu.PCI.Chain)-1].Emulated = true
	}
	pairs := inventory.PairGPUs(facts)
	if pairs["mlx5_0"].GPU != "0009:06:00.0" || pairs["mlx5_1"].GPU != "0008:06:00.0" || pairs["mlx5_0"].Guessed {
		t.Errorf("got %+v", pairs)
	}
}
