package perftest

import (
	"fmt"
	"io"
	"strconv"

	"stride/internal/rdma"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// clamped lists the options that perftest lowers to what a device allows, where stride's own commands refuse.
var clamped = []*spec.Option{spec.MTU.Option, spec.Reads.Option}

// readClamped takes any whole number for -m and -o. One that the device cannot have means its most.
func (t *translator) readClamped() {
	const mostReads = 255 // that a QP's attributes can express
	whole := func(name string) int {
		value, err := strconv.ParseInt(t.values[name], 0, 32)
		if err != nil && t.has(name) {
			t.refuse("--%s: %q is not a whole number", name, t.values[name])
		}
		return int(value)
	}
	if mtu := whole("mtu"); isMTU(mtu) {
		t.test = spec.MTU.Set(t.test, mtu)
	} else {
		t.invalidMTU = mtu
	}
	t.reads = whole("outs")
	if t.reads > 0 {
		t.test = spec.Reads.Set(t.test, min(t.reads, mostReads))
	}
}

func isMTU(bytes int) bool { return bytes >= 256 && bytes <= 4096 && bytes&(bytes-1) == 0 }

// announceClamps says what perftest says, on the same streams, of values that this end's port cannot have.
func (o *options) announceClamps(end tuning.End, stdout, stderr io.Writer) {
	active := end.Port.MTU
	code := encodeMTU(active)[0] // perftest prints the ibv_mtu
	switch {
	case o.invalidMTU != 0:
		fmt.Fprintf(stderr, " Invalid MTU - %d \n Please choose mtu from {256,512,1024,2048,4096}\n", o.invalidMTU)
		fmt.Fprintf(stderr, " Will run with the port active mtu - %c\n", code)
	case spec.MTU.Of(o.test) > active && end.Port.Protocol != rdma.IWARP:
		fmt.Fprintf(stdout, "Requested mtu is higher than active mtu \nChanging to active mtu - %c\n", code)
	}
	if most := min(end.Device.Limits.ReadsIssued, end.Device.Limits.ReadsAccepted); o.reads > most {
		fmt.Fprintf(stderr, " Number of outstanding reads is above max = %d\n Changing to that max value\n", most)
	}
}
