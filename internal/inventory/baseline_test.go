package inventory_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/inventory"
)

func read(t *testing.T, text string) (*inventory.Baseline, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "good.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return inventory.ReadBaseline(path)
}

func mustRead(t *testing.T, text string) *inventory.Baseline {
	t.Helper()
	baseline, err := read(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return baseline
}

func differences(baseline *inventory.Baseline, survey *host.Facts) string {
	var lines []string
	for _, d := range baseline.Compare(survey).Differences {
		line := strings.TrimPrefix(d.Device+": "+d.Text, ": ")
		if d.Minor {
			line = "(" + line + ")"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestEveryShapeMatchesItsOwnFile(t *testing.T) {
	for name, build := range hosttest.Healthy {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			survey := build(t).Survey()
			recorded := inventory.Record(survey)
			text, err := recorded.YAML()
			if lines := strings.Count(string(text), "\n"); err != nil || lines > 60 {
				t.Errorf("%d lines, %v", lines, err)
			}
			baseline := mustRead(t, string(text))
			if !reflect.DeepEqual(baseline, recorded) {
				t.Errorf("read back %+v from\n%s", baseline, text)
			}
			// Both cross the control connection.
			var sent struct {
				Baseline *inventory.Baseline
				Survey   *host.Facts
			}
			message, _ := json.Marshal(map[string]any{"Baseline": baseline, "Survey": survey})
			if err := json.Unmarshal(message, &sent); err != nil {
				t.Fatal(err)
			}
			if got := differences(sent.Baseline, sent.Survey); got != "" {
				t.Error(got)
			}
		})
	}
}

func TestEachDifferenceIsNamed(t *testing.T) {
	nic := func(change func(hosttest.NIC)) func(*server) { return func(s *server) { change(s.NICs["mlx5_6"]) } }
	narrow := hosttest.PCIe{GTs: 32, Lanes: 8}
	baseline := inventory.Record(hosttest.HGXB200(t).Survey())
	for want, change := range map[string]func(*server){
		"": func(s *server) { s.GPUs[0].Trained(hosttest.PCIe{GTs: 5, Lanes: 16}) },
		"mlx5_6: the baseline has this fabric port, at 0000:3c:00.0, and the host does not":            func(s *server) { s.Unplug("mlx5_6") },
		"mlx5_6: the NIC at 0000:3c:00.0 has no RDMA device, and the baseline has a fabric port there": func(s *server) { s.DropDevice("mlx5_6") },
		"mlx5_6: the port is not active, and the baseline has it as a fabric port":                     nic(hosttest.NIC.NeverLinked),
		"mlx5_1: the port is not active, and the baseline has it as a management port":                 func(s *server) { s.NICs["mlx5_1"].Died() },

		"mlx5_6: the rate is 200 Gb/s, and the baseline has 400 Gb/s":       nic(func(n hosttest.NIC) { n.Netdev.Write("speed", "200000") }),
		"mlx5_6: the PCIe link is 5.0 x8, and the baseline has 5.0 x16":     nic(func(n hosttest.NIC) { n.Function.Trained(narrow) }),
		"mlx5_6: the firmware is 1.2.3, and the baseline has 20.39.1002":    nic(func(n hosttest.NIC) { n.Device.Write("fw_ver", "1.2.3") }),
		"mlx5_6: the firmware is unknown, and the baseline has 20.39.1002":  nic(func(n hosttest.NIC) { n.Device.Remove("fw_ver") }),
		"mlx5_6: the interface's MTU is 4200, and the baseline has 9000":    nic(func(n hosttest.NIC) { n.Netdev.Write("mtu", "4200") }),
		"mlx5_6: the model is BlueField-3, and the baseline has ConnectX-7": nic(func(n hosttest.NIC) { n.Function.Write("device", "0xa2dc") }),
		"mlx5_6: the slowest PCIe link on the way to the CPU is 5.0 x8, and the baseline has 5.0 x16\n" +
			"GPU 0000:3b:00.0: the slowest PCIe link on the way to the CPU is 5.0 x8, and the baseline has 5.0 x16": nic(func(n hosttest.NIC) {
			n.Bridge.At("..").Trained(narrow)
		}),

		"GPU 0000:2b:00.0: the PCIe link is 5.0 x8, and the baseline has 5.0 x16": func(s *server) { s.GPUs[1].Trained(narrow) },
		"the baseline has a GPU at 0000:2b:00.0, and the host does not":           func(s *server) { s.Sys.Remove("bus/pci/devices/0000:2b:00.0") },
		"the baseline does not have the GPU at 0000:f1:00.0":                      func(s *server) { s.AddGPU(s.Card(0xf1, "10de:2901", 1, narrow)[0]) },
		"new0: the baseline does not have this fabric port, at 0000:f1:00.0":      func(s *server) { card(s, 0xf1, "15b3:1021", "new", 1, roce(400)) },
		"(new0: the baseline does not have this spare port, at 0000:f1:00.0)": func(s *server) {
			card(s, 0xf1, "15b3:101f", "new", 1, uncabled(roce(25)))
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := hosttest.HGXB200(t)
			change(s)
			if got := differences(baseline, s.Survey()); got != want {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestQoSIsCompared(t *testing.T) {
	survey := hosttest.Broadcom(t).Survey()
	dcb := &host.DCB{
		PFC:            []int{3},
		Trust:          host.TrustDSCP,
		PriorityOfDSCP: map[int]int{26: 3, 48: 6},
		ETS: []host.Class{
			{Priorities: []int{3}, Selection: "ets", Percent: 90},
			{Priorities: []int{6}, Selection: "strict"},
		},
	}
	survey.Devices[0].Ports[0].QoS.DCB = dcb
	text, _ := inventory.Record(survey).YAML()
	dcb.PriorityOfDSCP = map[int]int{24: 3}
	const qos = "PFC on priority 3; trust dscp; lossless DSCP %d; ETS 90%% on priority 3"
	want := fmt.Sprintf("bnxt_re0: the QoS is "+qos+", and the baseline has "+qos, 24, 26)
	if got := differences(mustRead(t, string(text)), survey); got != want {
		t.Errorf("got %q", got)
	}
}

func TestPortsAreMatchedWhateverTheirNamesAndAddresses(t *testing.T) {
	hostWith := func(names string, buses ...int) *host.Facts {
		s := hosttest.NewServer(t)
		for i, bus := range buses {
			card(s, bus, "15b3:101b", names[i:i+1], 1, ib(200))
		}
		return s.Survey()
	}
	baseline := inventory.Record(hostWith("abc", 0x11, 0x21, 0x31))
	for _, c := range []struct {
		survey *host.Facts
		want   string
	}{
		// The kernel gives the name of a NIC that has gone to the next.
		{hostWith("ab", 0x11, 0x31), "b0: the baseline has this fabric port, at 0000:21:00.0, and the host does not"},
		{hostWith("abc", 0x41, 0x51, 0x61), ""},
		{hostWith("abx", 0x11, 0x21, 0x31), "(x0: the baseline calls this device c0)"},
		{hostWith("abx", 0x41, 0x51, 0x61), "(x0: the baseline calls this device c0)"},
	} {
		if got := differences(baseline, c.survey); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAFileAsPeopleTypeIt(t *testing.T) {
	baseline := mustRead(t, "\ufeffPorts:\r\n"+
		"- {Devices: 'mlx5_0, mlx5_1:1', Rate: 200G, PCIe: Gen4 x16, protocol: infiniband, firmware: [1.0, 20.39.1002], model: connectx-6}\r\n"+
		"- {role: Management, devices: [mlx5_2 AT 51:00.0]}\r\n")
	survey := hosttest.Rails(t, 3).Survey()
	if got := differences(baseline, survey); got != "" {
		t.Error(got)
	}
	for _, inv := range []inventory.Inventory{baseline.Compare(survey).Inventory, baseline.Renew(survey).Compare(survey).Inventory} {
		if side := inv.With(inventory.Management); len(side) != 1 || side[0].Device != "mlx5_2" {
			t.Errorf("the file's word on a side port does not stand: %v", inv)
		}
	}
	spare := mustRead(t, "ports: [{devices: [mlx5_0, mlx5_1]}, {role: spare, devices: mlx5_2}]")
	got := differences(spare, survey)
	if !strings.HasPrefix(got, "mlx5_2: the port is active, and the baseline has it as a spare") {
		t.Errorf("got %q", got)
	}
}

func TestMistakesInAFile(t *testing.T) {
	var many []string
	for i := range 1025 {
		many = append(many, fmt.Sprint("d", i))
	}
	for text, want := range map[string]string{
		"gpus: []":                                   "there are no ports",
		"version: 2\nports: [{devices: a}]":          "version",
		"ports:\n- devices: a\n  rates: 200":         `:3: rates: unknown key; the nearest is "rate"`,
		"ports:\n- devices: a\n  rate: 25 GB/s":      ":3: rate: \"25 GB/s\" is not a rate",
		"ports:\n- devices: a\n  rate:":              "has no value",
		"ports:\n- devices: a\n  mtu: 4.096":         "is not a whole number",
		"ports:\n- devices: a\n  netdev-mtu: 9.000":  "without thousands separators",
		"ports:\n- devices: a\n  firmware: 1.2, 1.3": "write them as a list",
		"ports:\n- devices: mlx5_[0-7]":              "is not a device",
		"ports:\n- devices: mlx5_0;mlx5_1":           "is not a device",
		"ports:\n- devices: a\n  pcie: fast":         "is not a PCIe link",
		"ports:\n- devices: a\n  role: missing":      "is not fabric, management or spare",
		"ports:\n- devices: a b":                     "is not a device",
		"ports:\n- devices: a\n- devices: a:1":       ":3: devices: a is already given on line 2",
		"ports:\n- rate: 200":                        "this group has no devices",
		"ports: {devices: a}\ngpus: {devices: g0}":   "is not a PCI address",

		"ports:\n- devices: a\n  firmware: [" + strings.Join(many[:17], ",") + "]": "more values than the limit of 16",
		"ports:\n- devices: " + strings.Join(many, ","):                            "more devices than the limit of 1024",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}
