package diagnose

import (
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec/spectest"
)

func TestEachSizeOfAMixHasItsOwnOverhead(t *testing.T) {
	mix := spectest.Of(t, "write bw size-mix=64=3,8K=1") // 8384 bytes in a cycle
	// On the wire, 3 x (64 + 98) + 8192 + 2 x 82 + 16 bytes.
	got := CeilingOf(mix, 2096, twins(nic("x", rdma.RoCE, 100))...)
	wantCeiling(t, "wire", got, 100*8384.0/8858, "wire")
	// On PCIe, 3 + 32 packets with 30 bytes each.
	narrow := nic("x", rdma.RoCE, 400, host.Hop{Address: "0000:01:00.0", Link: gen3})
	wantCeiling(t, "PCIe", CeilingOf(mix, 2096, twins(narrow)...), 128*128.0/130*8384/9434, "PCIe")
}

func TestAWorkingSetIsBlamedOrClearedBeforeAnyHost(t *testing.T) {
	for name, c := range map[string]struct {
		lab  reached
		want string
	}{
		"a small buffer is fast": {reached{changeHotBuffer: {97}, changeQPs: {97}}, "working-set-bound"},
		"it is fast only once":   {reached{changeHotBuffer: {97, 30}}, "unsteady"},
		"it is as slow":          {reached{changeQPs: {97}}, "qp-bound"},
		"it is neither":          {reached{changeHotBuffer: {42}}, "unsteady"},
	} {
		c.lab[""] = []float64{30}
		got := Explain(slowCase(t, "write bw working-set=1G", 30), labOf(c.lab)).Finding
		if got.ID != c.want {
			t.Errorf("%s: got %s: %s", name, got.ID, got.Message)
		}
	}
}
