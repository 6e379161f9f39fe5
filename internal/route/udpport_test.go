package route

import (
	"testing"

	"stride/internal/rdma"
)

func TestALabelGivesItsPortBack(t *testing.T) {
	for port := FirstUDPPort; port < 1<<16; port++ {
		if got := rdma.UDPPortOf(FlowLabel(port)); int(got) != port {
			t.Fatalf("port %d comes back as %d", port, got)
		}
	}
	// 0xABCDE is 0x3CDE in its low 14 bits and 0x2A above them.
	if got := rdma.UDPPortOf(0xABCDE); got != 0xFCF4 || rdma.UDPPortOf(0) != 0 {
		t.Errorf("got %#x", got)
	}
}
