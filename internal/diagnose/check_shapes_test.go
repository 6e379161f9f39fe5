package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"stride/internal/devices"
	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

type server = hosttest.Server

// faults lists what warned or failed, and on which device.
func faults(t *testing.T, checks []Check) string {
	t.Helper()
	tripped(t, checks)
	var names []string
	for _, check := range checks {
		if check.Tripped() {
			names = append(names, strings.TrimSpace(fmt.Sprint(check.Outcome, " ", check.ID, " ", check.Device)))
		}
	}
	return strings.Join(names, ", ")
}

func wording(checks []Check) string {
	var text strings.Builder
	for _, check := range checks {
		fmt.Fprintln(&text, check.Evidence, "|", check.Fix)
	}
	return text.String()
}

var harmfulOnGrace = regexp.MustCompile(`setpci|iommu\.passthrough|iommu=pt|passing it through|slot`)

func TestHealthyShapesPassForRootAndForAUser(t *testing.T) {
	for name, build := range hosttest.Healthy {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := build(t)
			asRoot := s.Survey()
			for _, survey := range []*host.Facts{asRoot, s.AsUser().Survey()} {
				// A baseline that root saved serves a user too.
				for _, baseline := range []*inventory.Baseline{nil, inventory.Record(asRoot)} {
					checks := CheckHostAgainst(survey, spec.Spec{}, baseline)
					if faults(t, checks) != "" || harmfulOnGrace.MatchString(wording(checks)) {
						t.Errorf("%s\n%s", faults(t, checks), wording(checks))
					}
				}
			}
		})
	}
}

func twoRails(t testing.TB) *server   { return hosttest.Rails(t, 2) }
func threeRails(t testing.TB) *server { return hosttest.Rails(t, 3) }

func pcie(gts, lanes int) hosttest.PCIe { return hosttest.PCIe{GTs: gts, Lanes: lanes} }

func portCounter(name, value string) func(*server) {
	return func(s *server) { s.NICs["mlx5_1"].Port.Write("counters/"+name, value) }
}

func member(pairs ...string) func(*server) {
	return func(s *server) { s.Sys.At("class/net/ens1f1").Write(pairs...) }
}

func lone(id string, gbps int, change func(hosttest.NIC)) func(*server) {
	return func(s *server) {
		device := hosttest.Device{Name: "nic", Link: "roce", Gbps: gbps, Netdev: "eth0"}
		change(s.Add(s.Card(0x11, id, 1, hosttest.Gen4x16)[0], device))
	}
}

func inOlderSlot(nic hosttest.NIC) {
	nic.Function.Trained(hosttest.Gen3x16)
	nic.Bridge.Capable(hosttest.Gen3x16)
}

func broadcomWithOneDevice(functions int) func(*server) {
	return func(s *server) {
		card := s.Card(0x11, "14e4:1750", functions, hosttest.Gen4x16)
		s.Add(card[0], hosttest.Device{Name: "nic", Link: "roce", Gbps: 100, Netdev: "eth0"})
		for n, function := range card[1:] {
			s.Interface(fmt.Sprint("eth", n+1), function, 100)
		}
	}
}

// dualPorts adds a card for each pair of rates.
func dualPorts(rates ...[2]int) func(*server) {
	return func(s *server) {
		for n, pair := range rates {
			for i, function := range s.Card(0x11+0x10*n, "15b3:101d", 2, hosttest.Gen4x16) {
				name := fmt.Sprint("c", n, "p", i)
				s.Add(function, hosttest.Device{Name: name, Link: "roce", Gbps: pair[i], Netdev: "eth" + name})
			}
		}
	}
}

func TestFaultsOfANode(t *testing.T) {
	empty, unchanged := hosttest.NewServer, func(hosttest.NIC) {}
	for name, c := range map[string]struct {
		shape  func(testing.TB) *server
		change func(*server)
		want   string
		// says is a pattern for the evidence and the fixes, and never one that they must not hold.
		says, never string
	}{
		"dead rail": {shape: twoRails, change: func(s *server) { s.NICs["mlx5_1"].Died() }, want: "fail port mlx5_1"},
		"dead port of a card": {shape: empty, want: "fail port c0p1", change: func(s *server) {
			dualPorts([2]int{100, 100})(s)
			s.NICs["c0p1"].Died()
		}},
		"dead rail beside its GPU": {shape: hosttest.HGXB200, change: func(s *server) { s.NICs["mlx5_6"].Died() }, want: "fail port mlx5_6"},
		"no RDMA device": {shape: hosttest.HGXB200, change: func(s *server) { s.DropDevice("mlx5_6") },
			want: "fail driver", says: "at 0000:3c:00.0", never: "modprobe"},
		"only the front end is left": {shape: hosttest.AzureNDv5, want: "fail fabric", change: func(s *server) {
			for n := range 8 {
				s.Unplug(fmt.Sprint("mlx5_ib", n))
			}
		}},
		"second port without a device": {shape: empty, change: broadcomWithOneDevice(2), want: "fail driver"},
		"partitions without a device":  {shape: empty, change: broadcomWithOneDevice(8)},
		"NVSwitch port down":           {shape: hosttest.HGXB200, change: func(s *server) { s.NICs["mlx5_1"].Died() }, want: "warn port mlx5_1"},

		"bond member down": {shape: hosttest.LAG, change: member("bonding_slave/mii_status", "down"),
			want: "fail bond mlx5_bond_0", says: "no link on ens1f1 "},
		"standby down": {shape: hosttest.LAG, want: "fail bond mlx5_bond_0", says: "no link on ens1f1 ",
			change: member("bonding_slave/mii_status", "down", "bonding_slave/state", "backup", "master/bonding/mode", "active-backup 1")},
		"standby up":        {shape: hosttest.LAG, change: member("bonding_slave/state", "backup", "master/bonding/mode", "active-backup 1")},
		"left out by LACP":  {shape: hosttest.LAG, change: member("bonding_slave/state", "backup"), want: "warn bond mlx5_bond_0"},
		"slow member":       {shape: hosttest.LAG, change: member("speed", "25000"), want: "fail bond mlx5_bond_0"},
		"9 member failures": {shape: hosttest.LAG, change: member("bonding_slave/link_failure_count", "9")},
		"10 failures":       {shape: hosttest.LAG, change: member("bonding_slave/link_failure_count", "10"), want: "warn bond mlx5_bond_0"},
		"bond that no GID names": {shape: hosttest.LAG, want: "fail bond mlx5_bond_0", change: func(s *server) {
			member("bonding_slave/mii_status", "down")(s)
			s.NICs["mlx5_bond_0"].Port.Remove("gid_attrs/ndevs")
		}},
		"bond that is left with a side network's rate": {shape: hosttest.LAG, want: "fail bond mlx5_bond_0",
			change: func(s *server) {
				member("bonding_slave/mii_status", "down", "speed", "-1", "master/speed", "100000")(s)
				s.NICs["mlx5_bond_0"].Port.Write("rate", "100 Gb/sec (4X EDR)")
				s.Add(s.Card(0x11, "15b3:1021", 1, hosttest.Gen5x16)[0], hosttest.Device{Name: "ib", Link: "ib", Gbps: 400})
			}},
		"LAG as a container sees it": {shape: hosttest.LAG, change: func(s *server) {
			s.Sys.At("bus/pci/devices/0000:98:00.1").Remove("net/ens1f1")
			s.Sys.Remove("class/net/ens1f1")
		}},

		"link below its like": {shape: hosttest.HGXB200, change: func(s *server) { s.NICs["mlx5_9"].Netdev.Write("speed", "100000") },
			want: "fail link-speed mlx5_9"},
		"one port of a card below the other": {shape: empty, change: dualPorts([2]int{100, 25}), want: "fail link-speed c0p1"},
		"every second port is slower":        {shape: empty, change: dualPorts([2]int{100, 25}, [2]int{100, 25})},
		"ConnectX-6 at 25G":                  {shape: empty, change: lone("15b3:101b", 25, unchanged), want: "warn link-speed nic"},
		"ConnectX-6 at 100G":                 {shape: empty, change: lone("15b3:101b", 100, unchanged)},
		"ConnectX-6 Lx at 25G":               {shape: empty, change: lone("15b3:101f", 25, unchanged)},
		"MTU 1024": {shape: empty, want: "warn mtu nic",
			change: lone("15b3:101b", 100, func(nic hosttest.NIC) { nic.Netdev.Write("mtu", "2143") })},
		"MTU 2048": {shape: empty, change: lone("15b3:101b", 100, func(nic hosttest.NIC) { nic.Netdev.Write("mtu", "2144") })},

		"NIC with half its lanes": {shape: twoRails, change: func(s *server) { s.NICs["mlx5_0"].Function.Trained(pcie(16, 8)) },
			want: "fail pcie mlx5_0", says: "reseat the NIC"},
		"NIC a generation down": {shape: twoRails, change: func(s *server) { s.NICs["mlx5_1"].Function.Trained(pcie(8, 16)) },
			want: "fail pcie mlx5_1"},
		"NIC in a slot too narrow": {shape: twoRails, want: "fail pcie mlx5_1", says: "move the NIC", change: func(s *server) {
			s.NICs["mlx5_1"].Function.Trained(pcie(16, 8)).At("..").Capable(pcie(16, 8))
		}},
		"NIC in a narrow slot that suffices": {shape: empty, want: "warn pcie c1p0, warn pcie c1p1", change: func(s *server) {
			dualPorts([2]int{100, 100}, [2]int{100, 100})(s)
			s.NICs["c1p0"].Function.Trained(pcie(16, 8)).At("..").Capable(pcie(16, 8))
			s.NICs["c1p1"].Function.Trained(pcie(16, 8))
		}},
		"switch trained low": {shape: hosttest.HGXB200, want: "fail pcie mlx5_5, fail gpu-pcie", says: "above switch 0000:29:00.0",
			change: func(s *server) { s.NICs["mlx5_5"].Bridge.At("..").Trained(pcie(32, 8)) }},
		"switch wired narrower": {shape: hosttest.HGXB200,
			change: func(s *server) { s.NICs["mlx5_5"].Bridge.At("..").Capable(pcie(32, 8)) }},
		"Socket Direct with half the lanes on both": {shape: hosttest.SocketDirect, want: "warn pcie mlx5_0, warn pcie mlx5_1",
			change: func(s *server) {
				s.NICs["mlx5_0"].Function.Capable(pcie(8, 8))
				s.NICs["mlx5_1"].Function.Capable(pcie(8, 8))
			}},
		"GPU with half its lanes": {shape: hosttest.HGXB200, change: func(s *server) { s.GPUs[2].Trained(pcie(32, 8)) },
			want: "fail gpu-pcie", says: "GPU 0000:3b:00.0: the link runs at PCIe 5.0 x8"},
		"GPU at PCIe 3.0": {shape: hosttest.HGXB200, change: func(s *server) { s.GPUs[2].Trained(pcie(8, 16)) }, want: "fail gpu-pcie"},
		"two GPUs idle": {shape: hosttest.HGXB200, change: func(s *server) {
			s.GPUs[2].Trained(pcie(5, 16))
			s.GPUs[3].Trained(pcie(5, 16))
		}},
		"one GPU alone at idle speed": {shape: hosttest.HGXB200, change: func(s *server) { s.GPUs[2].Trained(pcie(5, 16)) }, want: "warn gpu-pcie"},
		"idle GPU with half its lanes": {shape: hosttest.HGXB200, change: func(s *server) { s.GPUs[2].Trained(pcie(5, 8)) },
			want: "fail gpu-pcie", says: "wakes from PCIe 2.0 x8"},
		"one of two GPUs idle": {shape: hosttest.GB300, change: func(s *server) { s.GPUs[0].Trained(pcie(5, 16)) }},
		"every GPU with half its lanes": {shape: hosttest.GB300, want: "warn gpu-pcie, warn gpu-pcie", change: func(s *server) {
			s.GPUs[0].Trained(pcie(64, 8))
			s.GPUs[1].Trained(pcie(64, 8))
		}},
		"GPU off the bus": {shape: hosttest.HGXB200, change: func(s *server) { s.GPUs[2].Trained(pcie(0, 63)) },
			want: "fail gpu-pcie", says: "GPU 0000:3b:00.0: there is no PCIe link"},
		"NIC off the bus": {shape: twoRails, change: func(s *server) { s.NICs["mlx5_1"].Function.Trained(pcie(0, 63)) },
			want: "fail pcie mlx5_1", says: "there is no PCIe link"},
		"an idle GPU proves no speed": {shape: hosttest.GB300, want: "warn gpu-pcie", change: func(s *server) {
			s.GPUs[0].Trained(pcie(32, 16))
			s.GPUs[1].Trained(pcie(5, 16))
		}},
		"an idle GPU proves its lanes": {shape: hosttest.GB300, want: "fail gpu-pcie", change: func(s *server) {
			s.GPUs[0].Trained(pcie(64, 8))
			s.GPUs[1].Trained(pcie(5, 16))
		}},
		"older slot that carries the port": {shape: empty, change: lone("15b3:101b", 100, inOlderSlot)},
		"older slot that does not": {shape: empty, change: lone("15b3:101b", 200, inOlderSlot),
			want: "warn pcie nic", says: "move the NIC"},
		"older slot that carries one port of two": {shape: empty, want: "warn pcie c0p0, warn pcie c0p1",
			change: func(s *server) {
				dualPorts([2]int{100, 100})(s)
				inOlderSlot(s.NICs["c0p0"])
				inOlderSlot(s.NICs["c0p1"])
			}},

		"one newer firmware": {shape: threeRails, change: func(s *server) { s.NICs["mlx5_1"].Device.Write("fw_ver", "20.40.1000") },
			want: "warn firmware mlx5_1"},
		"two firmwares": {shape: twoRails, change: func(s *server) { s.NICs["mlx5_1"].Device.Write("fw_ver", "20.40.1000") },
			want: "warn firmware mlx5_0"},
		"another board's firmware": {shape: twoRails, change: func(s *server) {
			s.NICs["mlx5_1"].Device.Write("fw_ver", "20.40.1000", "board_id", "DEL0000000010")
		}},
		"99 symbol errors":  {shape: twoRails, change: portCounter("symbol_error", "99")},
		"100 symbol errors": {shape: twoRails, change: portCounter("symbol_error", "100"), want: "warn link-errors mlx5_1", never: "saturated"},
		"65535 of them":     {shape: twoRails, change: portCounter("symbol_error", "65535"), want: "warn link-errors mlx5_1", says: "saturated"},
		"9 link losses":     {shape: twoRails, change: portCounter("link_downed", "9")},
		"10 link losses":    {shape: twoRails, change: portCounter("link_downed", "10"), want: "warn link-errors mlx5_1"},
		"255 recoveries":    {shape: twoRails, change: portCounter("link_error_recovery", "255"), want: "warn link-errors mlx5_1", says: "saturated"},
		"15 integrity errors": {shape: twoRails, change: portCounter("local_link_integrity_errors", "15"),
			want: "warn link-errors mlx5_1", says: "saturated"},
		"100 bad packets": {shape: twoRails, change: portCounter("port_rcv_errors", "100"), want: "warn link-errors mlx5_1"},
		"CRC errors": {shape: empty, want: "warn link-errors nic",
			change: lone("15b3:101b", 100, func(nic hosttest.NIC) { nic.Netdev.Write("statistics/rx_crc_errors", "100") })},

		"ACS on x86": {shape: hosttest.HGXB200, change: func(s *server) { s.NICs["mlx5_4"].Bridge.ACS(0x1d) },
			want: "warn acs mlx5_4, warn gpu-acs mlx5_4", says: "setpci -s 0000:1a:01.0"},
		"ACS and translation on x86": {shape: hosttest.HGXB200, want: "warn iommu mlx5_4, warn acs mlx5_4, warn gpu-acs mlx5_4",
			says: "iommu=pt", never: "setpci", change: func(s *server) {
				s.NICs["mlx5_4"].Bridge.ACS(0x1d)
				s.NICs["mlx5_4"].Function.Write("iommu_group/type", "DMA")
			}},
		"ACS and translation in a guest": {shape: hosttest.AWSP5, want: "warn iommu efa_0, warn acs efa_0, warn gpu-acs efa_0",
			never: "setpci|iommu[=.]", change: func(s *server) {
				s.NICs["efa_0"].Bridge.ACS(0x1d)
				s.NICs["efa_0"].Function.Write("iommu_group/type", "DMA")
			}},
		"ACS off on Grace": {shape: hosttest.GH200, change: func(s *server) { s.NICs["mlx5_0"].Bridge.ACS(0) },
			want: "warn acs mlx5_0, warn gpu-acs mlx5_0", says: "rdma_topo check", never: "setpci"},
		"Data Direct not set up": {shape: hosttest.GB300, want: "warn acs mlx5_0", says: "rdma_topo check",
			change: func(s *server) { s.Sys.At("bus/pci/devices/0009:02:00.0").ACS(0x1d) }},
		"Grace on Linux 6.10": {shape: hosttest.GH200, change: func(s *server) { s.Write("proc/sys/kernel/osrelease", "6.10.14") },
			never: "passing it through"},
		"Grace on Linux 6.11": {shape: hosttest.GH200, change: func(s *server) { s.Write("proc/sys/kernel/osrelease", "6.11.0-1-nvidia") },
			says: "passing it through"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := c.shape(t)
			c.change(s)
			checks := CheckHost(s.Survey(), spec.Spec{})
			text := wording(checks)
			forbidden := c.never != "" && regexp.MustCompile(c.never).MatchString(text)
			if got := faults(t, checks); got != c.want || !regexp.MustCompile(c.says).MatchString(text) || forbidden {
				t.Errorf(
					"got %q, want %q\n%s",
					got,
					c.want,
					wording(slices.DeleteFunc(checks, func(c Check) bool { return !c.Tripped() })),
				)
			}
		})
	}
}

func TestAPodThatWasGivenNoDeviceFails(t *testing.T) {
	s := hosttest.SharedPod(t)
	s.Remove("dev")
	survey := s.Survey()
	survey.Device("mlx5_2").Problem = "libibverbs does not list it"
	if got := faults(t, CheckHost(survey, spec.Spec{})); strings.Count(got, "fail device-node") != 5 {
		t.Errorf("got %q", got)
	}
}

func narrowed(t *testing.T, s *server, names string) *host.Facts {
	t.Helper()
	read := func(...rdma.Info) host.Facts { return *s.Survey() }
	survey, err := devices.Describe(nil, spectest.Of(t, "write bw", "device="+names), read)
	if err != nil {
		t.Fatal(err)
	}
	return &survey
}

func TestANamedPortIsStillComparedWithItsLike(t *testing.T) {
	s := hosttest.Rails(t, 3)
	s.NICs["mlx5_0"].Died()
	s.NICs["mlx5_1"].Port.Write("rate", "100 Gb/sec (2X HDR)")
	s.AddGPU(s.PCI(s.NICs["mlx5_2"].Bridge, "0000:51:01.0", "10de:2330", hosttest.Gen4x16))
	s.AddGPU(s.PCI(s.NICs["mlx5_1"].Bridge, "0000:31:01.0", "10de:2330", hosttest.Gen4x16).Trained(pcie(16, 8)))
	s.AddGPU(s.PCI(s.NICs["mlx5_0"].Bridge, "0000:11:01.0", "10de:2330", hosttest.Gen4x16))
	for names, want := range map[string]string{"mlx5_1": "fail link-speed mlx5_1, fail gpu-pcie", "mlx5_2": "", "mlx5_0,mlx5_2:1": "fail port mlx5_0"} {
		if got := faults(t, CheckHost(narrowed(t, s, names), spec.Spec{})); got != want {
			t.Errorf("-d %s: got %q, want %q", names, got, want)
		}
	}
}

func TestABaselineCatchesWhatAHostAloneCannotTell(t *testing.T) {
	s := hosttest.Rails(t, 2)
	baseline := inventory.Record(s.Survey())
	s.NICs["mlx5_1"].NeverLinked()
	got := []string{faults(t, CheckHostAgainst(s.Survey(), spec.Spec{}, baseline))}
	s.Unplug("mlx5_1")
	got = append(got, faults(t, CheckHost(s.Survey(), spec.Spec{})), faults(t, CheckBaseline(s.Survey(), baseline)))
	if want := []string{
		"fail baseline mlx5_1, fail port mlx5_1",
		"",
		"fail baseline mlx5_1",
	}; !slices.Equal(
		got,
		want,
	) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestABaselineSaysWhatIsMeant(t *testing.T) {
	s := hosttest.Rails(t, 4)
	s.NICs["mlx5_1"].Port.Write("rate", "100 Gb/sec (2X HDR)")
	s.NICs["mlx5_2"].Died()
	s.NICs["mlx5_3"].Function.Trained(pcie(16, 8)).Write("infiniband/mlx5_3/fw_ver", "20.40.1000")
	survey := s.Survey()
	const without = "fail link-speed mlx5_1, fail port mlx5_2, warn firmware mlx5_3, fail pcie mlx5_3"
	if got := faults(t, CheckHost(survey, spec.Spec{})); got != without {
		t.Errorf("without a baseline: %q", got)
	}
	baseline := inventory.Record(survey)
	if got := faults(t, CheckHostAgainst(survey, spec.Spec{}, baseline)); got != "" {
		t.Errorf("with one: %q", got)
	}
	// What the baseline leaves out, it does not excuse.
	for _, group := range baseline.Ports {
		delete(group.Values, inventory.RateKey)
	}
	if got := faults(t, CheckHostAgainst(survey, spec.Spec{}, baseline)); got != "fail link-speed mlx5_1" {
		t.Errorf("with one that has no rates: %q", got)
	}
}

func TestABaselineSaysWhichGPULinksAreMeant(t *testing.T) {
	s := hosttest.HGXB200(t)
	s.GPUs[2].Trained(pcie(32, 8)).At("..").Capable(pcie(32, 8))
	baseline := inventory.Record(s.Survey())
	got := []string{
		faults(t, CheckHost(s.Survey(), spec.Spec{})),
		faults(t, CheckHostAgainst(s.Survey(), spec.Spec{}, baseline)),
	}
	// A link that may be stuck at an idle speed is as the baseline has it, and still in doubt.
	s.GPUs[3].Trained(pcie(5, 16))
	got = append(got, faults(t, CheckHostAgainst(s.Survey(), spec.Spec{}, baseline)))
	if want := []string{"warn gpu-pcie", "", "warn gpu-pcie"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
