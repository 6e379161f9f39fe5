package host

type vendor struct {
	name string
	// family also serves the vendor's models that are newer than this table.
	family Family
	models []model
}

type model struct {
	name              string
	physical, virtual ids
	// These are set where they differ from the vendor's.
	family Family
	vendor string
}

type ids = []uint32

// pciVendorOfOUI covers drivers that give verbs an IEEE OUI in place of the PCI vendor.
var pciVendorOfOUI = map[uint32]uint32{0x02c9: 0x15b3, 0x1175: 0x8086}

// vendors is keyed by PCI vendor. The IDs are those of rdma-core's providers and of pci.ids.
var vendors = map[uint32]vendor{
	0x15b3: {"NVIDIA", MLX5, []model{
		{
			name:     "ConnectX-2",
			physical: ids{0x6340, 0x634a, 0x6354, 0x6368, 0x6732, 0x673c, 0x6746, 0x6750, 0x676e},
			virtual:  ids{0x1002},
			family:   MLX4,
		},
		{name: "ConnectX-3", physical: ids{0x1003}, virtual: ids{0x1004}, family: MLX4},
		{name: "ConnectX-3 Pro", physical: ids{0x1007}, family: MLX4},
		{name: "Connect-IB", physical: ids{0x1011}, virtual: ids{0x1012}},
		{name: "ConnectX-4", physical: ids{0x1013}, virtual: ids{0x1014}},
		{name: "ConnectX-4 Lx", physical: ids{0x1015}, virtual: ids{0x1016}},
		{name: "ConnectX-5", physical: ids{0x1017}, virtual: ids{0x1018}},
		{name: "ConnectX-5 Ex", physical: ids{0x1019}, virtual: ids{0x101a}},
		{name: "ConnectX-6", physical: ids{0x101b}, virtual: ids{0x101c}},
		{name: "ConnectX-6 Dx", physical: ids{0x101d}},
		{name: "ConnectX-6 Lx", physical: ids{0x101f}},
		{name: "ConnectX-7", physical: ids{0x1021}},
		{name: "ConnectX-8", physical: ids{0x1023}},
		{name: "ConnectX-9", physical: ids{0x1025}},
		{name: "ConnectX", virtual: ids{0x101e}},
		{name: "BlueField", physical: ids{0xa2d2}, virtual: ids{0xa2d3}},
		{name: "BlueField-2", physical: ids{0xa2d6}},
		{name: "BlueField-3", physical: ids{0xa2dc}},
		{name: "BlueField-4", physical: ids{0xa2df}},
	}},
	0x8086: {"Intel", IntelE800, []model{
		{name: "E810", physical: ids{0x1591, 0x1592, 0x1593, 0x1599, 0x159a, 0x159b}},
		{
			name:     "E830",
			physical: ids{0x12d1, 0x12d2, 0x12d3, 0x12d4, 0x12d5, 0x12d8, 0x12da, 0x12dc, 0x12dd, 0x12de},
		},
		{name: "E800 series", virtual: ids{0x1889}},
		{name: "IPU", physical: ids{0x1452}, virtual: ids{0x145c}},
		{
			name:     "X722",
			physical: ids{0x37ce, 0x37cf, 0x37d0, 0x37d1, 0x37d2, 0x37d3},
			virtual:  ids{0x37cd, 0x37d9},
			family:   IntelX722,
		},
		{name: "Omni-Path 100", physical: ids{0x24f0, 0x24f1}, family: Cornelis, vendor: "Cornelis"},
	}},
	0x1678: {"Intel", NetEffect, []model{{name: "NetEffect NE020", physical: ids{0x0100, 0x0110}}}},
	0x14e4: {"Broadcom", Broadcom, []model{
		{name: "BCM5741x", physical: ids{0x16d6, 0x16d7, 0x16d8, 0x16d9, 0x16e2, 0x16e3}, virtual: ids{0x16c1}},
		{name: "BCM57454", physical: ids{0x1614}, virtual: ids{0x1606}},
		{name: "BCM57508", physical: ids{0x1750}},
		{name: "BCM57504", physical: ids{0x1751}},
		{name: "BCM57502", physical: ids{0x1752}},
		{name: "BCM5750x", physical: ids{0x1803, 0x1804, 0x1805}, virtual: ids{0x1807, 0x1809}},
		{name: "BCM57608", physical: ids{0x1760}, virtual: ids{0x1819}},
	}},
	0x1425: {"Chelsio", Chelsio, nil},
	0x1077: {"Marvell", "", []model{
		{
			name:     "FastLinQ 45000",
			physical: ids{0x1629, 0x1634, 0x1636, 0x1644, 0x1654, 0x1656, 0x1666},
			virtual:  ids{0x1664},
			family:   Marvell,
		},
		{name: "FastLinQ 41000", physical: ids{0x8070}, virtual: ids{0x8090}, family: Marvell},
		{name: "FastLinQ 8170", physical: ids{0x8170}, virtual: ids{0x8190}, family: Marvell},
	}},
	0x1d0f: {"AWS", EFA, []model{{name: "EFA", virtual: ids{0xefa0, 0xefa1, 0xefa2, 0xefa3, 0xefa4}}}},
	0x19e5: {"Huawei", Huawei, []model{
		{name: "HNS", physical: ids{0xa222, 0xa223, 0xa224, 0xa225, 0xa226, 0xa227, 0xa228}, virtual: ids{0xa22f}},
	}},
	0x1ded: {"Alibaba", Alibaba, []model{{name: "eRDMA", virtual: ids{0x107f}}}},
	0x1414: {"Microsoft", Microsoft, []model{{name: "MANA", physical: ids{0x00b9}, virtual: ids{0x00ba}}}},
	0x1dd8: {"AMD", Pensando, []model{{name: "Pensando", physical: ids{0x1002}, virtual: ids{0x1003}}}},
	0x434e: {"Cornelis", Cornelis, []model{{name: "CN5000", physical: ids{0x0001}}}},
}

// messageRates holds what NVIDIA publishes for a whole adapter, in millions of messages a second. Where
// it gives a range, this is the top.
var messageRates = map[string]float64{
	"Connect-IB": 137, "ConnectX-4": 150, "ConnectX-5": 200, "ConnectX-5 Ex": 200,
	"ConnectX-6": 215, "ConnectX-7": 370,
}

// MessageRate is the adapter's published best case in messages a second, or 0 where none is known.
func (i Identity) MessageRate() float64 { return messageRates[i.Model] * 1e6 }

// PicksUDPPorts reports whether the family's RoCE v2 source ports ignore the flow label.
func (f Family) PicksUDPPorts() bool { return f == Broadcom || f == MLX4 }

// LabelsDatagrams reports whether the flow label of a UD address handle is known to give the source port.
func (f Family) LabelsDatagrams() bool { return f == MLX5 || f == Huawei }

// BatchesExtended reports whether the family's ibv_wr_* takes several requests at once. bnxt_re's
// finishes only the last of them.
func (f Family) BatchesExtended() bool { return f != Broadcom }
