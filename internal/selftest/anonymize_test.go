package selftest

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

func anonymizedText(t *testing.T, test *Test) string {
	t.Helper()
	anonymized, err := test.Anonymized()
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(anonymized)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheReportNamesNoHostOrAddress(t *testing.T) {
	port := host.Port{Netdevs: []host.Netdev{{Name: "enxb8cef6a1b2c3"}, {Name: "enx123456654321"}}}
	port.LID = 4711
	for _, gid := range []string{"::ffff:10.20.30.40", "fe80::bace:f6ff:fea1:b2c3", "2a02:1:2::77"} {
		port.GIDs = append(port.GIDs, rdma.GID{Addr: netip.MustParseAddr(gid)})
	}
	test := &Test{hostNames: [][]string{{"gpu-1", "alice@gpu-1.corp.example", "Zeus"}, {"10.9.8.7", ""}, {"fail"}}}
	test.Facts = []host.Facts{{
		Name: "gpu-1", BootID: "6f1c2a9e-5d1b-4c59-9d0e-0a1b2c3d4e5f",
		Devices: []host.Device{{
			Name: "mlx5_0", GUID: "b8ce:f603:00a1:b2c3", Firmware: "226.0.145.1", Ports: []host.Port{port},
			Limits: rdma.Limits{RegionBytes: 1<<64 - 1},
		}},
		Setup: &host.Setup{Nodes: map[string]host.Node{"ibxb8cef60300a1b2c3": {Path: "/dev/infiniband/uverbs0"}}},
	}}
	test.Checks = []diagnose.Check{
		{ID: dataCheck, Outcome: diagnose.Fail, Pair: "gpu-1 to 10.9.8.7", Evidence: "zeus lost 10.20.30.40"},
		{ID: agentCheck, Outcome: diagnose.Fail, Host: "fail", Evidence: "Property of Initech"},
	}
	asked, err := spec.Spec{}.Parse(spec.DataAddress.Name, "2a02:1:2::/64")
	if err != nil {
		t.Fatal(err)
	}
	asked = spec.Device.Set(asked, []spec.DeviceName{{Name: "zeus_ib0"}})
	test.Facts[0].Setup.Nodes["zeus_ib0"] = host.Node{}
	test.FailedRuns = []*result.Run{{
		Tests:  []result.Test{{Spec: asked}},
		Points: []result.Point{{CPU: []result.CPUUse{{Host: "gpu-1"}}}},
	}}

	text := anonymizedText(t, test)
	secrets := "gpu-1 eus 10.20.30 10.9.8 bace 2a02 b2c3 654321 4711 6f1c2a9e Initech"
	for secret := range strings.FieldsSeq(secrets) {
		if strings.Contains(text, secret) {
			t.Errorf("%s is in %s", secret, text)
		}
	}
	for _, kept := range []string{
		`"status":"fail","host":"host-3"`, "host-1 to host-2", "host-1 lost 240.0.0.1", "::ffff:240.0.0.1", "mlx5_0",
		"226.0.145.1", "18446744073709551615", "/dev/infiniband/uverbs0",
	} {
		if !strings.Contains(text, kept) {
			t.Errorf("%s is not in %s", kept, text)
		}
	}
	if test.Facts[0].Name != "gpu-1" || test.Checks[1].Evidence != "Property of Initech" {
		t.Error("the report itself was changed")
	}
}

func TestMessagesLoseWhatIsPrivateAndNothingElse(t *testing.T) {
	for _, c := range []struct{ hosts, text, want string }{
		{"gpu-1 gpu-1-b", "gpu-1-b, GPU-1.corp.example, gpu-10, gpu-1-ib0", "host-2, host-1, gpu-10, host-1-ib0"},
		{"n1.east.example n1.west.example", "n1.west.example and n1.east.example", "host-2 and host-1"},
		{"n1:7000", "client n1:7000, on n1", "client host-1:7000, on host-1"},
		{"alice@n1", "alice is bob@bastion. See gate.corp.example.", "user-1 is user-2@host-2. See host-3."},
		{"n1", "exec /home/al/bin/stride: no ~/x in /sys/class/net", "exec /path-1: no /path-2 in /sys/class/net"},
		{"n1", "[2a02:1::7]:18515 2a02:1::/64 2a02:1::7: x", "[3fff::0:1]:18515 3fff::0:2/64 3fff::0:1: x"},
		{"n1", "1.2.3.4:5 1.2.3.0/24", "240.0.0.1:5 240.0.0.2/24"},
		{"n1", "::ffff:1.2.3.4:4791 fe80::1%eth0", "::ffff:240.0.0.1:4791 fe80::dead:0:2%eth0"},
		{"n1", "b8:ce:f6:a1:b2:c3 0xb8cef6a1b2c3 b8ce:f603:00a1:b2c3 LID 77", "id-1 id-1 id-2 LID 1"},
		{"n1", "00:00:00:00:00:00:00:00:00:00:255:255:192:168:200:02", "id-1"},
		{"n1", "0000:81:00.0 at 12:30:45, mlx5_0:1: 123456789012 bytes, 1.5 Gb/s, libibverbs.so.1, 127.0.0.1", ""},
		{"n1", "B8-CE-F6-A1-B2-C3 b8ce.f6a1.b2c3 LID 0x4d dlid=77", "id-1 id-1 LID 1 dlid=2"},
		{"n1", "n1.cluster2 and 3com.example, /sys/class/net/n1-ib0", "host-1 and host-2, /sys/class/net/host-1-ib0"},
		{"n1", "`/home/al/my work/x` <../al/x> ~al/x", "`/path-1 </path-2 /path-3"},
		{"n1", "n1:/home/al, in al/bin/x, /dev/shm/al", "host-1:/path-1, in /path-2, /path-3"},
		{"a", "client a, on a busy port on a: a QP", "client host-1, on a busy port on host-1: a QP"},
		{"vm n", "from vm to client n (mlx5_0:1)", "from host-1 to client host-2 (mlx5_0:1)"},
		{"rc", "over RC it failed on rc", "over RC it failed on host-1"},
		{"1", "server 1: QP 1 of mlx5_1:1", "server host-1: QP 1 of mlx5_1:1"},
		{"client server", "client client, the server is server server", "client host-1, the server is server host-2"},
	} {
		r := newReplacer()
		for name := range strings.FieldsSeq(c.hosts) {
			r.addHost(name)
		}
		if got := r.prose(c.text); got != c.want && (c.want != "" || got != c.text) {
			t.Errorf("with %s, %q became %q", c.hosts, c.text, got)
		}
	}
}

func TestAHostWithACommonNameLeavesTheReportWhole(t *testing.T) {
	for _, name := range []string{"rc", "ubuntu", "send", "1", "direct"} {
		test := &Test{hostNames: [][]string{{name}}}
		test.Hosts = []result.Host{{Name: name, Platform: result.Platform{OS: "Ubuntu 24.04"}}}
		asked := spec.Connection.Set(verified(spec.QPs.Set(spec.Spec{}, 1), spec.Send, spec.Bandwidth), "RC")
		settings := []result.Setting{{Host: name, Name: "connection", Value: "RC"}, {Value: "direct"}, {Value: "1"}}
		test.FailedRuns = []*result.Run{{Tests: []result.Test{{Name: "send bw", Spec: asked, Settings: settings}}}}
		test.FailedRuns[0].Ends = &result.Ends{Client: name}
		text := anonymizedText(t, test)
		for _, kept := range []string{
			`"name":"host-1","os":"Ubuntu 24.04"`, `"host":"host-1","name":"connection","value":"RC"`,
			`"value":"direct"`, `"value":"1"`, `"send bw"`, `"connection":"RC"`, `"client":"host-1"`,
		} {
			if !strings.Contains(text, kept) {
				t.Errorf("with a host %s, %s is not in %s", name, kept, text)
			}
		}
	}
}
