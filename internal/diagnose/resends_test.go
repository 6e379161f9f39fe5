package diagnose

import "testing"

func TestResendsAreTheSendersOwn(t *testing.T) {
	for name, c := range map[string]struct {
		counts  map[string]uint64
		resends uint64
		known   bool
	}{
		"no such counters":  {map[string]uint64{"port_xmit_data": 9}, 0, false},
		"a receiver's gaps": {map[string]uint64{"out_of_sequence": 9, "packet_seq_err": 0}, 0, true},
		"gaps":              {map[string]uint64{"packet_seq_err": 5, "implied_nak_seq_err": 1, "local_ack_timeout_err": 2}, 6, true},
		"timeouts":          {map[string]uint64{"packet_seq_err": 1, "local_ack_timeout_err": 2, "roce_adp_retrans": 3}, 5, true},
		"rxe":               {map[string]uint64{"rcvd_seq_err": 2, "completer_retry_err": 9, "out_of_seq_request": 7}, 2, true},
		"siw":               {map[string]uint64{"RetransSegs": 4, "OutSegs": 100}, 4, true},
	} {
		if resends, known := Resends(c.counts); resends != c.resends || known != c.known {
			t.Errorf("%s: got %d, %t", name, resends, known)
		}
	}
}
