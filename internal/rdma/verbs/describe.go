package verbs

/*
#include "optional.h"
#include "split.h"
*/
import "C"

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"stride/internal/rdma"
)

// describe fills in d.info.
func (d *device) describe(links linkFinder) error {
	var attr C.struct_ibv_device_attr
	if err := status(C.ibv_query_device(d.context, &attr)); err != nil {
		return fmt.Errorf("cannot query the device: %w; %s", err, askKernel)
	}
	guid := networkBytes(&attr.node_guid)
	d.info = rdma.Info{
		Name:     deviceName(d.context.device),
		Kind:     d.kind(uint32(attr.vendor_id)),
		VendorID: uint32(attr.vendor_id),
		PartID:   uint32(attr.vendor_part_id),
		Firmware: C.GoString(&attr.fw_ver[0]),
		GUID:     fmt.Sprintf("%x:%x:%x:%x", guid[0:2], guid[2:4], guid[4:6], guid[6:8]),
		Limits: rdma.Limits{
			QPs:            int(attr.max_qp),
			QueueDepth:     int(attr.max_qp_wr),
			CQDepth:        int(attr.max_cqe),
			MulticastGroup: int(attr.max_mcast_grp),
			RegionBytes:    uint64(attr.max_mr_size),
			ReadsIssued:    int(attr.max_qp_init_rd_atom),
			ReadsAccepted:  int(attr.max_qp_rd_atom),
		},
	}
	if d.info.VendorID == vendorNVIDIA {
		d.info.DataDirect = d.dataDirect()
		d.info.DirectPath = d.offersDirect()
	}
	if attr.max_srq > 0 {
		d.info.Limits.SRQDepth = int(attr.max_srq_wr)
	}
	atomics := attr.atomic_cap != C.IBV_ATOMIC_NONE
	switch {
	case d.info.VendorID == vendorAmazon:
		srd := C.stride_query_efa(d.context, &d.efa) == 0
		d.info.Ops = efaOps(srd, d.efa.caps&C.STRIDE_EFA_WRITE != 0, d.efa.caps&C.STRIDE_EFA_READ != 0)
		d.info.Limits.SignalAll = true
		d.info.Limits.ReceiveDepth = int(d.efa.max_rq_wr)
	case d.iWARP():
		d.info.Ops = iWARPOps(d.info.VendorID, atomics)
	default:
		d.info.Ops = infiniBandOps(d.info.VendorID, atomics, d.splitTransports(&attr)...)
	}
	d.info.Paging = d.describePaging()

	gidSlots := make([]int, attr.phys_port_cnt)
	d.info.Ports = make([]rdma.Port, attr.phys_port_cnt)
	for i := range d.info.Ports {
		port, slots, err := d.describePort(i + 1)
		if err != nil {
			return err
		}
		d.info.Ports[i] = port
		gidSlots[i] = slots
	}
	d.describeGIDs(gidSlots, links)
	return nil
}

// splitTransports lists which of XRC and DC the device has. Nothing reports DC, so every mlx5 device is taken
// to have it, and one that does not says so when a queue is made.
func (d *device) splitTransports(attr *C.struct_ibv_device_attr) (found []rdma.Connection) {
	if attr.max_srq == 0 {
		return nil
	}
	if attr.device_cap_flags&C.IBV_DEVICE_XRC != 0 {
		found = append(found, rdma.XRC)
	}
	if d.info.VendorID == vendorNVIDIA && C.stride_has_dc(d.context) {
		found = append(found, rdma.DC)
	}
	return found
}

// networkBytes is the bytes of a value that verbs keeps in network order.
func networkBytes[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func (d *device) sysfsPath(elements ...string) string {
	return filepath.Join(C.GoString(&d.context.device.ibdev_path[0]), filepath.Join(elements...))
}

func (d *device) kind(vendor uint32) rdma.Kind {
	if vendor == 0 {
		// Old rxe has no vendor, and is alone in having this file.
		if _, err := os.Stat(d.sysfsPath("parent")); err == nil {
			vendor = vendorRXE
		}
	}
	if vendor == vendorRXE || vendor == vendorSIW {
		return rdma.KernelSoftware
	}
	return rdma.Hardware
}

func (d *device) describePort(number int) (port rdma.Port, gidSlots int, err error) {
	var attr C.struct_ibv_port_attr
	var speed C.uint32_t
	if err := status(C.stride_query_port(d.context, C.uint8_t(number), &attr, &speed)); err != nil {
		return port, 0, fmt.Errorf("cannot query port %d: %w; %s", number, err, askKernel)
	}
	largest := largestMessage(d.info.VendorID, uint64(attr.max_msg_sz))
	port = rdma.Port{
		Number:      number,
		State:       portState(attr.state),
		Protocol:    rdma.InfiniBand,
		MTU:         mtuBytes(attr.active_mtu),
		MaxMTU:      mtuBytes(attr.max_mtu),
		MaxMessage:  largest,
		MaxSend:     largest,
		SpeedCode:   int(speed),
		WidthCode:   int(attr.active_width),
		GRHRequired: attr.flags&C.IBV_QPF_GRH_REQUIRED != 0,
		PKeys:       d.partitionKeys(number, int(attr.pkey_tbl_len)),
	}
	switch {
	case d.info.VendorID == vendorAmazon:
		port.Protocol = rdma.EFA
		port.GRHRequired = true
		port.MaxMessage = max(port.MaxSend, uint64(d.efa.max_rdma_size))
	case d.iWARP():
		port.Protocol = rdma.IWARP
	case attr.link_layer == C.IBV_LINK_LAYER_ETHERNET:
		port.Protocol = rdma.RoCE
		port.GRHRequired = true
	default:
		port.LID = uint16(attr.lid)
	}
	return port, int(attr.gid_tbl_len), nil
}

func portState(state C.enum_ibv_port_state) string {
	switch state {
	case C.IBV_PORT_ACTIVE, C.IBV_PORT_ACTIVE_DEFER:
		return rdma.PortActive
	case C.IBV_PORT_INIT:
		return "INIT"
	case C.IBV_PORT_ARMED:
		return "ARMED"
	default:
		return "DOWN"
	}
}

func mtuBytes(code C.enum_ibv_mtu) int {
	if code == 0 {
		return 0
	}
	return 128 << code
}

// mtuCode is the largest MTU that fits in bytes.
func mtuCode(bytes int) C.enum_ibv_mtu {
	code := C.enum_ibv_mtu(C.IBV_MTU_4096)
	for code > C.IBV_MTU_256 && mtuBytes(code) > bytes {
		code--
	}
	return code
}

func (d *device) partitionKeys(port, slots int) []uint16 {
	const partition = 0x7fff // the top bit is the membership
	var keys []uint16
	filled := 0
	for index := range slots {
		var raw C.__be16
		if C.ibv_query_pkey(d.context, C.uint8_t(port), C.int(index), &raw) != 0 {
			raw = 0
		}
		keys = append(keys, binary.BigEndian.Uint16(networkBytes(&raw)))
		if keys[index]&partition != 0 {
			filled = index + 1
		}
	}
	return keys[:filled]
}
