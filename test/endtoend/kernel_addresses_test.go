//go:build lab

package endtoend

import (
	"encoding/json"
	"slices"
	"testing"

	"stride/internal/host"
	"stride/internal/result"
	"stride/test/lab"
)

// These tests change the guest's network, so none of them is parallel.

func TestRDMACMTakesTheKernelsDefaultClass(t *testing.T) {
	guest := lab.Here(t)
	const settings = "/sys/kernel/config/rdma_cm/rxe0"
	run(t, guest, "sh -c 'mount -t configfs none /sys/kernel/config && mkdir %s'", settings).expect(0)
	defer run(
		t,
		guest,
		"sh -c 'echo 0 > %[1]s/ports/1/default_roce_tos; rmdir %[1]s; umount /sys/kernel/config'",
		settings,
	)
	run(t, guest, "sh -c 'echo 106 > %s/ports/1/default_roce_tos'", settings).expect(0)
	for flags, want := range map[string]string{"": "106", "--tclass 0": "0"} {
		test := run(t, guest, "stride write bw --loopback -d rxe0 -R -n 5 --no-save --format json %s", flags).expect(0).document().Tests[0]
		isWanted := func(s result.Setting) bool { return s.Name == "tclass" && s.Value == want }
		if !slices.ContainsFunc(test.Settings, isWanted) {
			t.Errorf("with %q the class is not %s: %+v", flags, want, test.Settings)
		}
	}
}

func TestSiwUsesAVLANsAddress(t *testing.T) {
	guest := lab.Here(t)
	const address = "198.18.100.1"
	run(t, guest, "ip link add link %s name tagged up type vlan id 100", lab.IWARP.Link).expect(0)
	defer run(t, guest, "ip link delete tagged")
	run(t, guest, "ip address add %s/24 dev tagged", address).expect(0)
	const command = "stride write bw --loopback -d siw0 --data-addr %s -n 5 --no-save --format json"
	document := run(t, guest, command, address).expect(0).document()
	if got := document.Tests[0].Rails[0].Client.Address; got != address {
		t.Errorf("the test used %s", got)
	}
}

func TestAPodDoesNotMistakeTheHostsInterfaceIndex(t *testing.T) {
	guest := lab.Here(t)
	// eth0 gets the index that the RoCE link has outside.
	const pod = `index=$(cat /sys/class/net/%s/ifindex); unshare -n sh -c "ip link add eth0 index $index type dummy && stride probe -d rxe0 --format json"`
	var facts host.Facts
	probed := run(t, guest, "sh -c '"+pod+"'", lab.RoCE.Link).expect(0)
	if err := json.Unmarshal([]byte(probed.Stdout), &facts); err != nil || len(facts.Devices[0].Ports[0].GIDs) == 0 {
		t.Fatalf("%v: %v", err, probed)
	}
	for _, gid := range facts.Devices[0].Ports[0].GIDs {
		if gid.Netdev == "eth0" {
			t.Errorf("the host's GID %s is taken for the pod's", gid.Addr)
		}
	}
}
