package compare

import (
	"testing"

	"stride/internal/result"
	"stride/internal/spec"
)

func TestASideLeftToStrideIsCalledByItsDevice(t *testing.T) {
	on := func(name, device string) result.Test {
		return result.Test{Name: name, Rails: []result.Rail{{Client: result.RailEnd{Device: device}}}}
	}
	run := &result.Run{Tests: []result.Test{on("a", "mlx5_0"), on("b", "mlx5_0"), on("c", "mlx5_1")}}
	sides := Split(run, spec.Device.Option, []string{spec.Unset, spec.Unset}, [][]string{{"a", "b"}, {"b", "c"}})
	if sides[0].Name != "device mlx5_0" || sides[1].Name != "device default" {
		t.Errorf("the sides are %q and %q", sides[0].Name, sides[1].Name)
	}
}
