//go:build cgo

package perftest_test

import (
	"testing"

	"stride/test/mlx5sim"
)

func onMlx5sim(t *testing.T) (server, client []string) {
	env := mlx5sim.New(t).Env()
	return env, env
}

// A stock perftest lists its initiators and targets differently in each of these.
func TestXRCAndDCPairWithStockPerftest(t *testing.T) {
	for _, p := range []pairing{
		{"ib_write_bw -d mlx5_1 -c XRC -q 2 -n 50 -s 1K --odp", 1, 1024, 100},
		{"ib_read_bw -d mlx5_0 -c XRC -q 2 -n 50 -s 1K -b --use_old_post_send", 1, 1024, 100},
		{"ib_send_bw -d mlx5_0 -c XRC -q 2 -n 700 -s 100 --reversed", 1, 100, 1400},
		{"ib_write_lat -d mlx5_0 -c XRC -n 10", 1, 2, 10},
		{"ib_atomic_bw -d mlx5_1 -c DC -q 2 -n 50", 1, 8, 100},
		{"ib_send_bw -d mlx5_0 -c DC -q 2 -n 700 -s 100 -b", 1, 100, 1400},
		{"ib_send_lat -d mlx5_1 -c DC -n 10", 1, 2, 10},
		{"ib_read_lat -d mlx5_0 -c DC -n 10 --odp", 1, 2, 10},
		{"ib_write_bw -d mlx5_0 -t 8192 -n 8192 -s 8 --odp", 1, 8, 8192},
	} {
		p.inBothRoles(t, onMlx5sim)
		if testing.Short() {
			break
		}
	}
}
