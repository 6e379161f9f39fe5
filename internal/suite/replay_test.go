package suite

import (
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec/spectest"
)

// A GID's index shifts between boots, and a core may be taken, so only the user's choice of them is kept.
func TestReplayKeepsTheGIDAndCPUsThatWereAskedFor(t *testing.T) {
	const ports = "write bw --mtu 1024 --device mlx5_0:1 "
	for _, c := range []struct{ asked, flags, want string }{
		{"", "", ports + "--remote-device mlx5_1:1"},
		{"gid-index=3 cpus=4,6", "", ports + "--gid-index 3 --cpus 4,6 --remote-device mlx5_1:1"},
		{"gid-index=3 cpus=4,6", "gid-index=5", ports + "--gid-index 5 --cpus 4,6 --remote-device mlx5_1:1"},
		{"cpus=4,6", "device=mlx5_2", "write bw --device mlx5_2 --cpus 4,6"},
	} {
		old := result.Test{
			Spec:     spectest.Of(t, "write bw "+c.asked),
			Settings: []result.Setting{{Name: "mtu", Value: "1024"}, {Host: "a", Name: "client_cpus", Value: "4"}},
			Rails: []result.Rail{
				{
					Client: result.RailEnd{Device: "mlx5_0", Port: 1, GIDIndex: new(3)},
					Server: result.RailEnd{Device: "mlx5_1", Port: 1},
				},
			},
		}
		set, err := Replay(&result.Run{Tests: []result.Test{old}}, spectest.Of(t, c.flags))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(set.Pair[0].Steps[0].Args(), " "); got != c.want {
			t.Errorf("%q with %q: got %s, want %s", c.asked, c.flags, got, c.want)
		}
	}
}
