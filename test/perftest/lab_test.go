//go:build lab

package perftest_test

import "testing"

func TestPairsWithStockPerftestOnRXE(t *testing.T) {
	for _, p := range []pairing{
		{"ib_write_bw -s 4K -n 50 -b -q 2", 1, 4096, 100},
		{"ib_read_bw -s 4K -D 1", 1, 4096, 0},
		{"ib_send_bw -s 4K -n 50", 1, 4096, 50},
		{"ib_atomic_bw -n 50", 1, 8, 50},
		{"ib_write_lat -n 20", 1, 2, 20},
		{"ib_send_lat -n 20", 1, 2, 20},
		{"ib_read_lat -n 20", 1, 2, 20},
		{"ib_atomic_lat -n 20", 1, 8, 20},
	} {
		p.line += " -d rxe0 -x 1"
		p.inBothRoles(t, func(*testing.T) (server, client []string) { return nil, nil })
	}
}
