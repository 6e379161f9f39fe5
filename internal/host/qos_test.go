package host

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
)

// dcbReply is a little-endian DCB_CMD_IEEE_GET reply, laid out from linux/dcbnl.h.
func dcbReply(t testing.TB) []byte {
	t.Helper()
	reply, err := hex.DecodeString(strings.Join(strings.Fields(`
		00150000
		0900 0100 6574683000000000
		6800 0d00
			3f00 0100 00 08 00 1e46000000000000 0000000000000000 0202000000000000 0000000100000000
			          0000000000000000 0000000000000000 0000000000000000 00
			0800 0200 08 18 00 00
			1c00 0300 0800 0100 05 03 1a00  0800 0100 05 06 3000  0800 0100 03 04 b712`), ""))
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func TestParseDCB(t *testing.T) {
	reply := dcbReply(t)
	wanted := &DCB{
		PFC: []int{3, 4}, Trust: TrustDSCP, PriorityOfDSCP: map[int]int{26: 3, 48: 6},
		ETS: []Class{{0, []int{0, 1, 2, 4, 5, 6, 7}, "ets", 30}, {1, []int{3}, "ets", 70}},
	}
	if got := parseDCB(reply); !reflect.DeepEqual(got, wanted) {
		t.Errorf("got %+v, want %+v", got, wanted)
	}
	for length := range len(reply) - 4 {
		if got := parseDCB(reply[:length]); got != nil {
			t.Errorf("the first %d bytes read as %+v", length, got)
		}
	}
}

func TestAnInterfaceWithoutDCBIsUnknown(t *testing.T) {
	if got := parseDCB(askDCB("lo")); got != nil {
		t.Errorf("lo has %+v", got)
	}
}
