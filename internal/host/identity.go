package host

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/rdma"
)

// Family is a line of devices that one driver serves and one profile suits.
type Family string

// The families. Any other device has none.
const (
	MLX4       Family = "mlx4"
	MLX5       Family = "mlx5"
	IntelE800  Family = "irdma"
	IntelX722  Family = "irdma-x722"
	NetEffect  Family = "nes"
	Broadcom   Family = "bnxt_re"
	Chelsio    Family = "cxgb4"
	Marvell    Family = "qedr"
	EFA        Family = "efa"
	Huawei     Family = "hns"
	Alibaba    Family = "erdma"
	Microsoft  Family = "mana"
	Pensando   Family = "ionic"
	Cornelis   Family = "hfi1"
	SoftRoCE   Family = "rxe"
	SoftIWARP  Family = "siw"
	BuiltinTCP Family = "builtin"
)

// OverTCP reports whether the family's traffic goes through the kernel's TCP.
func (f Family) OverTCP() bool { return f == SoftIWARP || f == BuiltinTCP }

// Module is the kernel module that gives the family its RDMA devices.
func (f Family) Module() string {
	return cmp.Or(map[Family]string{
		MLX4: "mlx4_ib", MLX5: "mlx5_ib", IntelX722: "irdma", NetEffect: "iw_nes", Chelsio: "iw_cxgb4",
		Huawei: "hns_roce_hw_v2", Microsoft: "mana_ib", Pensando: "ionic_rdma", SoftRoCE: "rdma_rxe",
	}[f], string(f))
}

// Identity says what a device is.
type Identity struct {
	Family Family `json:"family,omitempty"`
	Vendor string `json:"vendor,omitempty"`
	Model  string `json:"model,omitempty"`
	// Function is physical, virtual or sub-function, where that can be told.
	Function string `json:"function,omitempty"`
}

// The values of Identity.Function.
const (
	Physical    = "physical"
	Virtual     = "virtual"
	SubFunction = "sub-function"
)

var (
	softRoCE  = Identity{Family: SoftRoCE, Vendor: "Linux", Model: "Soft-RoCE"}
	softIWARP = Identity{Family: SoftIWARP, Vendor: "Linux", Model: "Soft-iWARP"}
)

// The vendor IDs that the kernel's software devices give verbs.
const (
	rxeVendorID = 0xffffff
	siwVendorID = 0x626d74
)

// Identify tells what a device is from what verbs reports. Names say nothing, as udev changes them.
func Identify(info rdma.Info) Identity {
	switch {
	case info.Kind == rdma.Builtin:
		return Identity{Family: BuiltinTCP, Vendor: "stride", Model: "iWARP over TCP"}
	case info.VendorID == rxeVendorID:
		return softRoCE
	case info.VendorID == siwVendorID:
		return softIWARP
	case info.Kind == rdma.KernelSoftware && len(info.Ports) > 0 && info.Ports[0].Protocol == rdma.IWARP:
		return softIWARP
	case info.Kind == rdma.KernelSoftware:
		return softRoCE
	}
	identity, _ := identifyPCI(cmp.Or(pciVendorOfOUI[info.VendorID], info.VendorID), info.PartID)
	return identity
}

// identifyPCI also reports whether the part is a known RDMA NIC.
func identifyPCI(vendorID, part uint32) (identity Identity, listed bool) {
	if vendorID == 0 {
		return Identity{}, false
	}
	maker := vendors[vendorID]
	identity = Identity{
		Family: maker.family,
		Vendor: cmp.Or(maker.name, fmt.Sprintf("vendor %04x", vendorID)),
		Model:  fmt.Sprintf("device %04x", part),
	}
	// A Chelsio part's first hex digit is its generation, and the second its function.
	if generation := part >> 12; maker.family == Chelsio && generation >= 4 && generation <= 7 {
		const rdmaFunction, virtualFunction = 4, 8
		function := part >> 8 & 0xf
		identity.Model = fmt.Sprintf("T%d", generation)
		if function == virtualFunction {
			identity.Function = Virtual
		}
		return identity, function == rdmaFunction
	}
	for _, model := range maker.models {
		isVirtual := slices.Contains(model.virtual, part)
		if !isVirtual && !slices.Contains(model.physical, part) {
			continue
		}
		identity.Model = model.name
		identity.Function = Physical
		identity.Family = cmp.Or(model.family, maker.family)
		identity.Vendor = cmp.Or(model.vendor, maker.name)
		if isVirtual {
			identity.Function = Virtual
		}
		return identity, true
	}
	return identity, false
}
