package inventory_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/inventory"
)

// pairing gives the GPU of each fabric NIC, as probe numbers them, and then the distances that occur.
func pairing(facts *host.Facts) string {
	pairs := inventory.PairGPUs(facts)
	var numbers strings.Builder
	var distances []string
	for _, port := range inventory.Of(facts).With(inventory.Fabric) {
		pair := pairs[port.Device]
		fmt.Fprint(
			&numbers,
			slices.IndexFunc(facts.GPUs, func(gpu host.GPU) bool { return gpu.PCI.Address == pair.GPU }),
		)
		distance := pair.Distance.String()
		if pair.Guessed {
			distance += "?"
		}
		distances = append(distances, distance)
	}
	return numbers.String() + " " + strings.Join(slices.Compact(distances), " ")
}

func TestNICsPairWithTheirGPUs(t *testing.T) {
	for name, c := range map[string]struct{ root, user string }{
		"hgx-b200":   {"01234567 PIX", "01234567 PIX"},
		"aws-p5":     {"00001111222233334444555566667777 PIX", "00001111222233334444555566667777 PIX"},
		"azure-ndv5": {"01234567 unknown?", "01234567 unknown?"},
		"gh200":      {"0 C2C", "0 C2C"},
		"gb300":      {"10 PXB", "01 C2C?"},
	} {
		server := hosttest.Healthy[name](t)
		if got := pairing(server.Survey()); got != c.root {
			t.Errorf("%s: got %s, want %s", name, got, c.root)
		}
		if got := pairing(server.AsUser().Survey()); got != c.user {
			t.Errorf("%s, as a user: got %s, want %s", name, got, c.user)
		}
	}
}

func TestADeadRailKeepsItsGPU(t *testing.T) {
	server := hosttest.AzureNDv5(t)
	server.NICs["mlx5_ib1"].Died()
	if got := pairing(server.Survey()); got != "0234567 unknown?" {
		t.Errorf("got %s", got)
	}
}

func TestFewerNICsThanGPUsSpreadOverThem(t *testing.T) {
	server := hosttest.AzureNDv5(t)
	for _, n := range []int{1, 3, 5, 7} {
		server.Unplug(fmt.Sprint("mlx5_ib", n))
	}
	if got := pairing(server.Survey()); got != "0246 unknown?" {
		t.Errorf("got %s", got)
	}
}
