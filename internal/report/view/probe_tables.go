package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/report"
	"stride/internal/spec"
)

func (doc *probeDocument) tables(detail bool) []report.Table {
	tables := []report.Table{deviceTable(doc.Devices), doc.portTable()}
	tables = append(tables, gpuTables(&doc.Facts, doc.GPUDistances)...)
	if detail {
		for i := range doc.Devices {
			tables = append(tables, detailTable(&doc.Devices[i]))
		}
	}
	return tables
}

func deviceTable(devices []host.Device) report.Table {
	table := report.Table{
		Title:   "Devices",
		Columns: report.Columns("Device", "Model", "Function", "Firmware", "Driver", "PCIe", ">NUMA"),
	}
	var problems []string
	having := map[string][]string{}
	for _, d := range devices {
		function := d.Function
		if d.Parent != "" {
			function += " (of " + d.Parent + ")"
		}
		if d.Kind != rdma.Hardware {
			function = string(d.Kind)
		}
		model := strings.TrimSpace(d.Vendor + " " + d.Model)
		link := strings.TrimPrefix(d.PCI.Link().String(), "PCIe ")
		table.Add(d.Name, model, function, d.Firmware, d.Driver, link, nodeCell(d.NUMANode))
		if d.Problem != "" && having[d.Problem] == nil {
			problems = append(problems, d.Problem)
		}
		having[d.Problem] = append(having[d.Problem], d.Name)
	}
	for _, problem := range problems {
		const mostNamed = 4
		names := report.SomeOf(having[problem], mostNamed)
		table.Notes = append(table.Notes, fmt.Sprintf("Cannot use %s: %s.", names, strings.TrimSuffix(problem, ".")))
	}
	return table
}

func (doc *probeDocument) portTable() report.Table {
	table := report.Table{
		Title:   "Ports",
		Columns: report.Columns("Device", ">Port", "State", "Link layer", "Link", ">MTU", "Netdev", "Role"),
	}
	for _, d := range doc.Devices {
		for _, p := range d.Ports {
			layer := p.LinkLayer
			mtu := numberCell(p.MTU)
			if p.Protocol == rdma.RoCE || p.Protocol == rdma.IWARP {
				layer += " (" + string(p.Protocol) + ")"
			}
			if d.Kind == rdma.Builtin {
				layer = "TCP (iWARP)"
				mtu = ""
			}
			role := string(doc.Inventory.Find(d.Name, p.Number).Role)
			table.Add(d.Name, strconv.Itoa(p.Number), p.State, layer, p.Text(), mtu, p.Netdev().Name, role)
		}
		if d.Kind == rdma.Builtin {
			table.Notes = []string{"soft0 is built into stride and runs over TCP. It is not RDMA hardware."}
		}
	}
	for _, line := range doc.Inventory.Describe() {
		table.Notes = append(table.Notes, line+".")
	}
	return table
}

// properties is a table of names and values that skips what is not known.
type properties struct{ report.Table }

func (p *properties) add(name, value string) {
	if value != "" {
		p.Add(name, value)
	}
}

func detailTable(d *host.Device) report.Table {
	table := properties{report.Table{Title: d.Name, Columns: report.Columns("Property", "Value")}}
	table.add("GUID", d.GUID)
	table.add("board", d.Board)
	table.add("driver version", d.DriverVersion)
	table.add("local CPUs", d.LocalCPUs)
	if pci := d.PCI; pci != nil {
		table.add("PCI", pci.Address+", ID "+pci.ID)
		for _, hop := range pci.Chain {
			if hop.Link.Lanes > 0 {
				best := cmp.Or(hop.MaxLink.String(), "unknown")
				table.add("link at "+hop.Address, fmt.Sprintf("%s, at best %s", hop.Link, best))
			}
		}
		table.add("IOMMU", pci.IOMMU)
	}
	if d.DataDirect != nil {
		table.add("Data Direct", d.DataDirect.Address)
	}
	for _, connection := range slices.Sorted(maps.Keys(d.Ops)) {
		var names []string
		for _, op := range d.Ops[connection] {
			names = append(names, op.String())
		}
		table.add(string(connection), strings.Join(names, ", "))
	}
	for _, connection := range slices.Sorted(maps.Keys(d.Paging)) {
		var names []string
		for _, use := range d.Paging[connection] {
			names = append(names, string(use))
		}
		table.add("on-demand paging, "+string(connection), strings.Join(names, ", "))
	}
	if limits := d.Limits; limits != (rdma.Limits{}) {
		table.add("most QPs", strconv.Itoa(limits.QPs))
		depths := fmt.Sprintf("QP %d, CQ %d, SRQ %d", limits.QueueDepth, limits.CQDepth, limits.SRQDepth)
		table.add("deepest queues", depths)
		table.add("outstanding reads", fmt.Sprintf("issues %d, accepts %d", limits.ReadsIssued, limits.ReadsAccepted))
		table.add("multicast groups", strconv.Itoa(limits.MulticastGroup))
	}
	for i := range d.Ports {
		table.addPort(&d.Ports[i], d.Kind)
	}
	return table.Table
}

func (p *properties) addPort(port *host.Port, kind rdma.Kind) {
	add := func(name, value string) { p.add(fmt.Sprintf("port %d %s", port.Number, name), value) }
	add("physical state", port.PhysicalState)
	if kind != rdma.Builtin {
		add("largest MTU", numberCell(port.MaxMTU))
	}
	if port.MaxMessage > 0 {
		add("largest message", spec.FormatBytes(port.MaxMessage))
	}
	if port.LID != 0 {
		add("LID", fmt.Sprintf("0x%04x", port.LID))
	}
	add("partition keys", strings.Trim(fmt.Sprintf("%#04x", port.PKeys), "[]"))
	for _, gid := range port.GIDs {
		text := strings.TrimSuffix(fmt.Sprintf("%s, %s, %s", gid.Addr, gid.Type, gid.Netdev), ", ")
		add(fmt.Sprintf("GID %d", gid.Index), text)
	}
	for _, netdev := range port.Netdevs {
		text := netdev.Name + ", MTU " + cmp.Or(numberCell(netdev.MTU), "unknown")
		if len(netdev.Lower) > 0 {
			text += ", over " + strings.Join(netdev.Lower, " and ")
		}
		add("netdev", text)
	}
	onEthernet := port.Protocol == rdma.RoCE || port.Protocol == rdma.IWARP
	if kind == rdma.Hardware && onEthernet {
		describeQoS(port, add)
	}
}

// describeQoS gives add each setting that bears on whether an Ethernet port is lossless.
func describeQoS(port *host.Port, add func(name, value string)) {
	pfc := "unknown"
	trust := "unknown"
	ets := "unknown"
	dcqcn := "unknown"
	if dcb := port.QoS.DCB; dcb != nil {
		var classes []string
		for _, class := range dcb.ETS {
			priorities := host.PriorityText(class.Priorities)
			text := fmt.Sprintf("class %d %s %d%% %s", class.Class, class.Selection, class.Percent, priorities)
			classes = append(classes, text)
		}
		pfc = host.PriorityText(dcb.PFC)
		trust = dcb.Trust
		ets = cmp.Or(strings.Join(classes, "; "), ets)
		for _, priority := range dcb.PFC {
			ofAnother := func(dscp int) bool { return dcb.PriorityOfDSCP[dscp] != priority }
			dscps := slices.DeleteFunc(slices.Sorted(maps.Keys(dcb.PriorityOfDSCP)), ofAnother)
			add(fmt.Sprintf("DSCPs of priority %d", priority), strings.Trim(fmt.Sprint(dscps), "[]"))
		}
	}
	if state := port.QoS.DCQCN; state != nil {
		dcqcn = "as sender " + host.PriorityText(state.Reacts) + "; as receiver " + host.PriorityText(state.Notifies)
	}
	add("PFC", pfc)
	add("trust", trust)
	add("ETS", ets)
	add("DCQCN", dcqcn)
	if pause := port.QoS.GlobalPause; pause != nil {
		add("global pause", strconv.FormatBool(*pause))
	}
	if class := port.QoS.ForcedTrafficClass; class != nil {
		add("forced traffic class", strconv.Itoa(*class))
	}
}
