//go:build cgo

package endtoend

import (
	"testing"
)

// wholePayload has the calibration device copy every byte.
const wholePayload = "PAYLOAD=1048576 "

func TestFabricVerifies(t *testing.T) {
	const incast = "run --pattern incast -s 4K -n 100 --verify"
	t.Run("sound", func(t *testing.T) {
		ended, _ := onCalnic(
			t,
			"run --pattern all-reduce -s 100000 --message-size 4K -q 2 -n 5 --verify",
			fourOf(wholePayload)...)
		if point := ended.point(); !point.Verified {
			t.Errorf("the point is not labelled: %+v", point)
		}
	})
	// An incast's receiver runs no program, and by the 90th request every slot holds plausible data.
	for damage, offset := range map[string]string{"corrupt": "777", "stale": "77[78]", "drop": "[01]"} {
		t.Run(damage, func(t *testing.T) {
			faulty := wholePayload + "DAMAGE_AT=90 DAMAGE_OFFSET=777 DAMAGE=" + damage
			ended, _ := onCalnic(t, incast, wholePayload, wholePayload, faulty)
			ended.expect(
				1,
				`h2/calnic0 to h0/calnic0: verify failed on QP 0, message \d+, offset `+offset+`:`,
				`"data-damaged"`,
			)
		})
	}
}

func TestFabricNamesThePortThatLags(t *testing.T) {
	// The links are slow enough for a busy machine to fill, and h2 holds each QP to a fifth of its own.
	hosts := fourOf("RATE=10")
	hosts[2] += " QP_RATE=2"
	ended, _ := onCalnic(t, "run --pattern bisection -q 1 -n 250", hosts...)
	// A machine that is very busy slows the others too.
	ended.expect(0, `"below-ceiling"`, `these do not: [^"]*h2/calnic0 outbound|most ports are slow`)
}
