//go:build labhost

package endtoend

import (
	"testing"

	"stride/test/lab"
)

func (h twoHosts) mismatchesAreExplained(t *testing.T) {
	for name, c := range map[string]struct {
		server, client string
		want           []string
	}{
		"soft0 against RoCE": {"-d soft0", "-d rxe0", []string{"soft0", "rxe0", "RoCE", "iWARP"}},
		"GID families":       {"-d rxe0 -x 2", "-d rxe0 -x 1", []string{`guest0.*192\.0\.2\.1`, "guest1.*2001:db8:1::2", "family"}},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := h.begin(t, c.server, "write bw -n 10 "+c.client)
			for _, end := range []outcome{client.wait(), server.wait()} {
				end.expect(1, c.want...)
			}
		})
	}
	ran := run(t, h.server, "stride write bw -d rxe0 -R --data-addr %s", lab.Management.IPv4(1))
	ran.expect(2, `203\.0\.113\.2`, "rxe0", `192\.0\.2\.2`)
}

func (h twoHosts) oneWayDropNamesItsDirection(t *testing.T) {
	for direction, receiver := range map[string]*lab.Guest{
		`from client guest0 \S+ to server guest1 \S+ is dropped`: h.server,
		`from server guest1 \S+ to client guest0 \S+ is dropped`: h.client,
	} {
		t.Run(receiver.Name, func(t *testing.T) {
			drop(t, receiver, "")
			server, client := h.begin(t, "-d rxe0", "write bw -d rxe0 -n 10")
			client.wait().expect(1, direction)
			server.wait().expect(1, direction)
		})
	}
}

func (h twoHosts) stallNamesTheLargestSize(t *testing.T) {
	// As a switch with an MTU of 1500 does, between hosts that have 9000. IP, UDP, the transport
	// header and the checksum take 44 of those bytes.
	drop(t, h.server, "meta length gt 1500")
	server, client := h.begin(t, "-d rxe0", "write bw -d rxe0 -n 10")
	client.wait().expect(1, "1456 bytes", "4096.*4096", "MTU")
	server.wait().expect(1, "1456 bytes", "MTU")
	h.measure(t, "rxe0", "write bw -n 10 -m 1024")
}

func (h twoHosts) portDownIsExplained(t *testing.T) {
	// One message at a time: QEMU holds back what a downed port does not take, and rxe cannot
	// destroy a QP whose packets are still on their way out.
	server, client := h.begin(t, "-d rxe0", "write bw -d rxe0 -s 8 -t 1 -D forever --interval 200ms --format jsonl")
	client.await(`"bandwidth_gbps"`)
	h.server.Must(t, "ip link set roce0 down")
	defer h.server.Must(t, "ip link set roce0 up; ip link set iwarp0 up")
	client.wait().expect(1, "guest1", "rxe0", "down")
	server.wait().expect(1, "rxe0", "down")
	// A port that is down is an error, never a reason to use soft0.
	h.server.Must(t, "ip link set iwarp0 down")
	run(t, h.server, "stride write bw --loopback --no-save").expect(1, "rxe0", "(?i)down")
}
