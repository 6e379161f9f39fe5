package report

import (
	"testing"

	"stride/internal/result"
)

func TestOnlyAPortThatSendsToItselfIsCalledLoopback(t *testing.T) {
	own := result.RailEnd{Host: "node1", Device: "soft0", Port: 1, Address: "10.0.0.1"}
	otherNamespace := own
	otherNamespace.Address = "10.0.0.2"
	otherNIC := own
	otherNIC.Device = "mlx5_1"
	for _, c := range []struct {
		rails []result.Rail
		want  string
	}{
		{[]result.Rail{{Client: own, Server: own}}, "t, loopback"},
		{[]result.Rail{{Client: own, Server: otherNamespace}}, "t, both ends on one machine"},
		{[]result.Rail{{Client: own, Server: own}, {Client: own, Server: otherNIC}}, "t, both ends on one machine"},
		{nil, "t, all on one machine"},
	} {
		if got := testTitle(&result.Test{Name: "t", Loopback: true, Rails: c.rails}); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.rails, got, c.want)
		}
	}
}
