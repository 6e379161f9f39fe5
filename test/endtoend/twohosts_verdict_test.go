//go:build labhost

package endtoend

import (
	"slices"
	"testing"

	"stride/internal/result"
	"stride/test/lab"
)

// warnings leaves out the one that comes of a guest's few cores.
func (o outcome) warnings() (ids []string) {
	for _, finding := range o.document().Findings {
		if finding.Severity != result.Info && finding.ID != "too-few-cores" {
			ids = append(ids, finding.ID)
		}
	}
	return ids
}

func (h twoHosts) verdictNamesLossAndOnlyLoss(t *testing.T) {
	for _, network := range []lab.Network{lab.RoCE, lab.IWARP} {
		t.Run(network.Device, func(t *testing.T) {
			// A window that the emulated wire's queues hold, and time to answer on a busy machine.
			test := "write bw -s 16K -t 8 -n 150 --warm-up 0s"
			if network.Device == lab.RoCE.Device {
				test += " -u 17"
			}
			if clean := h.measure(t, network.Device, test); clean.warnings() != nil {
				t.Errorf("a clean run warns of %v: %v", clean.warnings(), clean)
			}
			h.client.Must(t, "tc qdisc add dev "+network.Link+" root netem loss 5%")
			defer h.client.Must(t, "tc qdisc del dev "+network.Link+" root")
			lossy := h.measure(t, network.Device, test)
			if !slices.Contains(lossy.warnings(), "packet-loss") || lossy.point().Counters == nil {
				t.Errorf("no loss was found: %v", lossy)
			}
		})
	}
}

func (h twoHosts) doctorChecksBothEnds(t *testing.T) {
	run(t, h.client, "stride probe").
		expect(0, `rxe0 Linux Soft-RoCE kernel-software`, `siw0 1 ACTIVE Ethernet \(iWARP\)[^a-z]* iwarp0`)
	start(t, h.server, "stride serve --open").await("18515")
	doctor := "stride doctor -d rxe0 --remote-device rxe0 " + lab.Management.IPv4(1)
	run(t, h.client, "%s", doctor).expect(0, "Host guest0 .* Host guest1", "0 warn, 0 fail", "(pass path .*){2}")
	h.server.Must(t, "ip link set roce0 mtu 1500")
	defer h.server.Must(t, "ip link set roce0 mtu 9000")
	run(t, h.client, "%s", doctor).expect(0, "warn mtu-match .* ip link set roce0 mtu 9000")
}

func (h twoHosts) quotaIsNoticed(t *testing.T) {
	h.client.Must(
		t,
		`cd /sys/fs/cgroup && { [ -e cgroup.procs ] || mount -t cgroup2 none /sys/fs/cgroup; } && cd /sys/fs/cgroup &&
		echo +cpu > cgroup.subtree_control && mkdir slow && echo 40000 100000 > slow/cpu.max`,
	)
	run(
		t,
		h.client,
		`sh -c 'echo $$ > /sys/fs/cgroup/slow/cgroup.procs; exec stride write bw --loopback -d soft0 -D 300ms --no-save'`,
	).
		expect(0, "quota of 0.4 CPUs stopped stride")
}
