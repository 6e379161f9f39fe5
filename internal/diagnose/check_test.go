package diagnose

import (
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/rdma"
	"stride/internal/spec/spectest"
)

// tripped lists what warned or failed, each of which must come with evidence and a fix.
func tripped(t *testing.T, checks []Check) string {
	t.Helper()
	var names []string
	for _, check := range checks {
		if check.Evidence == "" || check.Tripped() && check.Fix == "" ||
			strings.Contains(check.Evidence+check.Fix, "%!") {
			t.Errorf("badly worded: %+v", check)
		}
		if check.Tripped() {
			names = append(names, string(check.Outcome)+" "+check.ID)
		}
	}
	return strings.Join(names, ", ")
}

// healthy is a host with an InfiniBand NIC and a RoCE one.
type healthy struct {
	*hosttest.Tree
	ib, roce hosttest.NIC
}

func newHealthy(t *testing.T) healthy {
	tree := hosttest.New(t)
	return healthy{tree, tree.InfiniBand("ib", "15b3:101b"), tree.RoCE("roce", "8086:1592")}
}

// survey adds what only netlink and ethtool would tell.
func (h healthy) survey() *host.Facts {
	facts := h.Survey()
	if device := facts.Device("roce"); device != nil {
		device.Ports[0].QoS.DCB = &host.DCB{
			PFC:            []int{3},
			Trust:          host.TrustDSCP,
			PriorityOfDSCP: map[int]int{26: 3, 48: 6},
		}
		device.Ports[0].Netdevs[0].MaxSpeedGbps = 200
	}
	return facts
}

func TestAHealthyHostPassesEveryCheck(t *testing.T) {
	checks := CheckHost(newHealthy(t).survey(), spectest.Of(t, "write bw", "dscp=26"))
	for _, check := range checks {
		if check.Outcome != Pass {
			t.Errorf("%+v", check)
		}
	}
	if len(checks) != 22 {
		t.Errorf("%d checks ran", len(checks))
	}
}

func TestEachHostCheckTrips(t *testing.T) {
	limit := func(bytes string) func(healthy) {
		return func(h healthy) { h.Write("proc/self/limits", "Max locked memory   "+bytes+"   unlimited   bytes") }
	}
	unopened := func(f *host.Facts) { f.Device("ib").Problem = "libibverbs does not list it" }
	roce := func(f *host.Facts) *host.Port { return f.Device("roce").Port(1) }
	for name, c := range map[string]struct {
		tree    func(healthy)
		facts   func(*host.Facts)
		traffic []string
		want    string
	}{
		"no NIC": {tree: func(h healthy) { h.Sys.Remove("class/infiniband", "bus") }, want: "fail driver"},
		"no module": {want: "fail driver", tree: func(h healthy) {
			h.Remove("sys/class/infiniband", "sys/bus/pci/devices/0000:02:00.0")
			h.ib.Function.Remove("infiniband")
		}},
		"management NIC":   {tree: func(h healthy) { h.roce.Function.Remove("infiniband") }},
		"no provider":      {facts: unopened, want: "fail provider"},
		"given one of two": {tree: func(h healthy) { h.Write(".dockerenv", "").Remove("dev") }, facts: unopened},
		"no uverbs":        {tree: func(h healthy) { h.Sys.Remove("class/infiniband_verbs") }, facts: unopened, want: "fail device-node"},
		"tiny memlock":     {tree: limit("65536"), want: "fail memlock"},
		"small memlock":    {tree: limit("8388608"), want: "warn memlock"},
		"root": {tree: func(h healthy) {
			limit("65536")(h)
			h.Write("proc/self/status", "CapEff:\t0000000000004000", "proc/self/uid_map", "   0   0 4294967295")
		}},
		"powersave":         {tree: func(h healthy) { h.Sys.Write("devices/system/cpu/cpu9/cpufreq/scaling_governor", "powersave") }, want: "warn cpu-governor"},
		"half width":        {tree: func(h healthy) { h.ib.Function.Write("current_link_width", "8") }, want: "warn pcie"},
		"slow uplink":       {tree: func(h healthy) { h.ib.Bridge.Write("current_link_speed", "8 GT/s") }, want: "warn pcie"},
		"faster slot":       {tree: func(h healthy) { h.ib.Bridge.Write("max_link_speed", "32.0 GT/s PCIe") }},
		"guest's root port": {tree: func(h healthy) { h.ib.Bridge.Write("vendor", "0x1b36", "device", "0x000c", "current_link_width", "1") }},
		"far CPUs":          {tree: func(h healthy) { h.ib.Function.Write("local_cpulist", "16-31") }, want: "warn numa"},
		"translating":       {tree: func(h healthy) { h.ib.Function.Write("iommu_group/type", "DMA-FQ") }, want: "warn iommu"},
		"passthrough":       {tree: func(h healthy) { h.ib.Function.Write("iommu_group/type", "identity") }},
		"ACS without a GPU": {tree: func(h healthy) { h.ib.Bridge.Write("config", hosttest.Config(256, true)) }},
		"switch without a GPU": {facts: func(f *host.Facts) {
			pci := f.Device("ib").PCI
			pci.Chain = []host.Hop{pci.Chain[0], {ACSRedirect: new(true)}, pci.Chain[1]}
		}},
		"ACS with a GPU": {want: "warn acs", tree: func(h healthy) {
			h.ib.Bridge.Write("config", hosttest.Config(256, true))
			h.Sys.At("bus/pci/devices/0000:09:00.0").Write("vendor", "0x10de", "class", "0x030200")
		}},
		"no iwpmd":   {tree: func(h healthy) { h.roce.Device.Write("node_type", "4: RNIC") }, want: "warn iwpmd"},
		"iwpmd":      {tree: func(h healthy) { h.roce.Device.Write("node_type", "4: RNIC"); h.Write("proc/77/comm", "iwpmd") }},
		"down":       {tree: func(h healthy) { h.roce.Port.Write("state", "1: DOWN") }, want: "fail port"},
		"no SM":      {tree: func(h healthy) { h.ib.Port.Write("state", "2: INIT") }, want: "fail port"},
		"spare":      {tree: func(h healthy) { h.ib.Device.Write("ports/2/state", "1: DOWN") }},
		"spare card": {tree: func(h healthy) { h.InfiniBand("spare", "15b3:101b").Port.Write("state", "1: DOWN", "lid", "0xffff") }, want: "warn port"},
		"named with -d": {want: "fail port", facts: func(f *host.Facts) { f.Setup.Narrowed = true }, tree: func(h healthy) {
			h.InfiniBand("spare", "15b3:101b").Port.Write("state", "1: DOWN", "lid", "0xffff")
		}},
		"lost link":                {tree: func(h healthy) { h.InfiniBand("second", "15b3:101b").Port.Write("state", "1: DOWN") }, want: "fail port"},
		"the only one of its kind": {tree: func(h healthy) { h.ib.Port.Write("state", "1: DOWN", "lid", "0xffff") }, want: "fail port"},
		"missing rail": {want: "fail port", tree: func(h healthy) {
			h.InfiniBand("second", "15b3:101b")
			h.InfiniBand("third", "15b3:101b").Port.Write("state", "1: DOWN", "lid", "0xffff")
		}},
		"one lane": {tree: func(h healthy) { h.ib.Port.Write("rate", "50 Gb/sec (1X HDR)") }, want: "warn link-speed"},
		"EDR":      {tree: func(h healthy) { h.ib.Port.Write("rate", "100 Gb/sec (4X EDR)") }, want: "warn link-speed"},
		"slower twin": {want: "fail link-speed", tree: func(h healthy) {
			h.InfiniBand("twin", "15b3:101b").Port.Write("rate", "100 Gb/sec (2X HDR)")
		}},
		"slow Ethernet": {tree: func(h healthy) { h.roce.Netdev.Write("speed", "25000") }, want: "warn link-speed"},
		"no address":    {tree: func(h healthy) { h.roce.Port.Remove("gids/3") }, want: "warn gid"},
		"no GID":        {tree: func(h healthy) { h.roce.Port.Remove("gids") }, want: "fail gid"},
		"PFC off":       {facts: func(f *host.Facts) { roce(f).QoS.DCB.PFC = nil }, want: "warn pfc"},
		"unmapped":      {facts: func(f *host.Facts) { roce(f).QoS.DCB.PFC = []int{5} }, want: "fail pfc"},
		"wrong DSCP":    {traffic: []string{"dscp=26,48"}, want: "fail pfc"},
		"right class":   {traffic: []string{"tclass=106"}},
		"forced class":  {tree: func(h healthy) { h.roce.Device.Write("tc/1/traffic_class", "Global tclass=8") }, traffic: []string{"dscp=26"}, want: "fail pfc"},
		"PCP, no VLAN":  {facts: func(f *host.Facts) { roce(f).QoS.DCB.Trust = host.TrustPCP }, want: "warn pfc"},
		"wrong SL": {traffic: []string{"sl=2"}, want: "fail pfc", facts: func(f *host.Facts) {
			roce(f).QoS.DCB.Trust = host.TrustPCP
			roce(f).Netdevs[0].VLAN = true
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHealthy(t)
			if c.tree != nil {
				c.tree(h)
			}
			facts := h.survey()
			if c.facts != nil {
				c.facts(facts)
			}
			got := tripped(t, CheckHost(facts, spectest.Of(t, "write bw", strings.Join(c.traffic, " "))))
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestEachPathCheckTrips(t *testing.T) {
	h := newHealthy(t)
	for want, spoil := range map[string]func(*host.Port){
		"":                    func(*host.Port) {},
		"fail protocol-match": func(p *host.Port) { p.Protocol = rdma.IWARP },
		"warn mtu-match": func(p *host.Port) {
			p.MTU = 1024
			p.Netdevs[0].MTU = 1500
		},
		"warn gid-match":   func(p *host.Port) { p.GIDs = p.GIDs[:1] },
		"fail gid-match":   func(p *host.Port) { p.GIDs = nil },
		"warn speed-match": func(p *host.Port) { p.RateGbps = 100 },
		"warn pfc-match":   func(p *host.Port) { p.QoS.DCB.PFC = []int{4} },
	} {
		rail := Rail{
			Client: End{Facts: h.survey(), Device: "roce", Port: 1},
			Server: End{Facts: h.survey(), Device: "roce", Port: 1},
		}
		spoil(rail.Server.port())
		if got := tripped(t, CheckRail(rail)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPFCSaysWhenUnmarkedTrafficMissesIt(t *testing.T) {
	end := End{Facts: newHealthy(t).survey(), Device: "roce", Port: 1}
	check := checkPFC(end, spectest.Of(t, "write bw"))
	if check.Outcome != Pass || !strings.HasSuffix(check.Evidence, "--dscp 26") {
		t.Errorf("%+v", check)
	}
}
