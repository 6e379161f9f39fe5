package host

import (
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"unicode/utf8"
)

func FuzzDCBReply(f *testing.F) {
	f.Add(dcbReply(f))
	f.Fuzz(func(t *testing.T, reply []byte) {
		dcb := parseDCB(reply)
		if dcb == nil {
			return
		}
		var classed []int
		for _, class := range dcb.ETS {
			classed = append(classed, class.Priorities...)
		}
		slices.Sort(classed)
		if len(slices.Compact(slices.Clone(classed))) != len(classed) {
			t.Errorf("a priority is in two classes: %+v", dcb.ETS)
		}
		if (dcb.Trust == TrustDSCP) != (len(dcb.PriorityOfDSCP) > 0) {
			t.Errorf("the port trusts %s, and maps %v", dcb.Trust, dcb.PriorityOfDSCP)
		}
		message, _ := json.Marshal(dcb)
		received := &DCB{PriorityOfDSCP: map[int]int{}}
		if err := json.Unmarshal(message, received); err != nil || !reflect.DeepEqual(received, dcb) {
			t.Errorf("%+v is sent as %s, which reads as %+v, %v", dcb, message, received, err)
		}
	})
}

// Users other than root are given only the start of configuration space. That may hide a value, and must not change it.
func FuzzPCIConfig(f *testing.F) {
	config := make([]byte, 0x120)
	config[0x34] = 0x40                                         // the first capability
	copy(config[0x40:], "\x01\x50")                             // power management, then 0x50
	copy(config[0x50:], "\x10\x00\x00\x00\x00\x00\x00\x00\x40") // PCI Express, 512 bytes
	copy(config[0x100:], "\x01\x00\x01\x11")                    // error reporting, then 0x110
	copy(config[0x110:], "\x0d\x00\x01\x00\x00\x00\x1d")        // ACS
	f.Add(config, uint16(0x60))
	f.Fuzz(func(t *testing.T, config []byte, readable uint16) {
		start := config[:min(len(config), int(readable))]
		payload := maxPayload(config)
		if !slices.Contains([]int{0, 128, 256, 512, 1024, 2048, 4096}, payload) {
			t.Errorf("a payload of %d bytes", payload)
		}
		if cut := maxPayload(start); cut != 0 && cut != payload {
			t.Errorf("the payload is %d, and %d in the first %d bytes", payload, cut, len(start))
		}
		if cut := acsControl(start); cut != nil && !reflect.DeepEqual(cut, acsControl(config)) {
			t.Errorf("the first %d bytes alone show the ACS control %#x", len(start), *cut)
		}
	})
}

func FuzzVPD(f *testing.F) {
	f.Add([]byte("\x82\x03\x00NIC\x90\x0b\x00PN\x01xV3\x04ab 1\x78"))
	f.Fuzz(func(t *testing.T, vpd []byte) {
		value := vpdKeyword(vpd, "V3")
		if !utf8.ValidString(value) || len(value) > 255 {
			t.Fatalf("the value is %q", value)
		}
		length := len(value) + 3
		rewritten := append([]byte{0x90, byte(length), byte(length >> 8), 'V', '3', byte(len(value))}, value...)
		if again := vpdKeyword(rewritten, "V3"); again != value {
			t.Errorf("%q reads back as %q", value, again)
		}
	})
}
