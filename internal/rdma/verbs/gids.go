package verbs

/*
#include <net/if.h>
#include "optional.h"
*/
import "C"

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"stride/internal/rdma"
)

// emptyLinkLocal is how some drivers show an empty slot.
var emptyLinkLocal = netip.MustParseAddr("fe80::")

// describeGIDs fills in every port's table, given the number of slots in each.
func (d *device) describeGIDs(slots []int, links linkFinder) {
	total := 1
	for _, count := range slots {
		total += count
	}
	table := make([]C.struct_stride_gid, total)
	filled := int(C.stride_query_gids(d.context, &table[0], C.size_t(total)))
	for i := range d.info.Ports {
		port := &d.info.Ports[i]
		var gids []rdma.GID
		if filled >= 0 {
			gids = gidsOfPort(table[:filled], port.Number)
		} else {
			gids = d.gidsOneByOne(port, slots[i])
		}
		for _, gid := range gids {
			if isEmptyGID(gid.Addr) || gid.Index > math.MaxUint8 { // a QP's address holds only a byte of index
				continue
			}
			gid.Netdev = links(port.Protocol, gid)
			port.GIDs = append(port.GIDs, gid)
		}
	}
}

func isEmptyGID(addr netip.Addr) bool {
	return addr == netip.IPv6Unspecified() || addr == emptyLinkLocal
}

func gidsOfPort(table []C.struct_stride_gid, port int) (gids []rdma.GID) {
	for _, entry := range table {
		if int(entry.port) != port {
			continue
		}
		gid := rdma.GID{
			Index: int(entry.index),
			Addr:  netip.AddrFrom16(*(*[16]byte)(unsafe.Pointer(&entry.raw))),
			Type:  rdma.GIDInfiniBand,
		}
		switch entry.kind {
		case C.STRIDE_GID_ROCE_V1:
			gid.Type = rdma.GIDRoCEv1
		case C.STRIDE_GID_ROCE_V2:
			gid.Type = rdma.GIDRoCEv2
		}
		var name [C.IF_NAMESIZE]C.char
		if entry.ifindex != 0 && C.if_indextoname(entry.ifindex, &name[0]) != nil {
			gid.Netdev = C.GoString(&name[0])
		}
		gids = append(gids, gid)
	}
	return gids
}

// gidsOneByOne serves rdma-core before 32, which leaves a GID's type and netdev to sysfs.
func (d *device) gidsOneByOne(port *rdma.Port, slots int) (gids []rdma.GID) {
	for index := range slots {
		var raw C.union_ibv_gid
		failed := C.ibv_query_gid(d.context, C.uint8_t(port.Number), C.int(index), &raw) != 0
		if failed || isEmptyGID(netip.AddrFrom16(raw)) {
			continue
		}
		attribute := func(name string) (string, error) {
			path := d.sysfsPath("ports", strconv.Itoa(port.Number), "gid_attrs", name, strconv.Itoa(index))
			text, err := os.ReadFile(path)
			return strings.TrimSpace(string(text)), err
		}
		gid := rdma.GID{Index: index, Addr: netip.AddrFrom16(raw), Type: rdma.GIDInfiniBand}
		if port.Protocol == rdma.RoCE {
			kind, err := attribute("types")
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				continue // the slot belongs to another network namespace
			}
			gid.Type = rdma.GIDRoCEv1
			if kind == string(rdma.GIDRoCEv2) {
				gid.Type = rdma.GIDRoCEv2
			}
		}
		gid.Netdev, _ = attribute("ndevs")
		gids = append(gids, gid)
	}
	return gids
}

// linkFinder names the network interface behind a GID, or gives "". It is given the kernel's name for it.
type linkFinder func(rdma.Protocol, rdma.GID) string

// hostLinks checks the kernel's name against the interface's addresses. In a pod the GID table also holds
// the interface indexes of other network namespaces, and here such an index may be any interface's.
func hostLinks() linkFinder {
	interfaces := sync.OnceValues(net.Interfaces)
	var addresses sync.Map
	return func(protocol rdma.Protocol, gid rdma.GID) string {
		links, _ := interfaces()
		named := slices.IndexFunc(links, func(link net.Interface) bool { return link.Name == gid.Netdev })
		switch {
		case named < 0:
			return cmp.Or(gid.Netdev, linkOf(links, protocol, gid.Addr))
		case protocol == rdma.IWARP && !bytes.HasPrefix(gid.Addr.AsSlice(), links[named].HardwareAddr):
			// siw's GID keeps the MAC address that its interface had at first.
			return cmp.Or(linkOf(links, protocol, gid.Addr), gid.Netdev)
		case protocol != rdma.RoCE || gid.Addr == defaultGID(links[named].HardwareAddr):
			return gid.Netdev
		}
		// Devices are described side by side, and each interface is asked only once.
		lookUp := sync.OnceValue(func() []netip.Addr { return addressesOf(&links[named]) })
		stored, _ := addresses.LoadOrStore(named, lookUp)
		own := stored.(func() []netip.Addr)()
		if !slices.Contains(own, gid.Addr.Unmap()) {
			return ""
		}
		return gid.Netdev
	}
}

// defaultGID is the link-local GID that a RoCE port makes of a MAC address, with or without IPv6.
func defaultGID(mac net.HardwareAddr) netip.Addr {
	if len(mac) != 6 {
		return netip.Addr{}
	}
	const local = 2 // the bit that EUI-64 flips
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ local, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}

// linkOf relies on an iWARP GID starting with the MAC address, and on an IPoIB address ending with
// the port's GUID.
func linkOf(links []net.Interface, protocol rdma.Protocol, gid netip.Addr) string {
	const ipoibAddressBytes = 20
	raw := gid.As16()
	for _, link := range links {
		address := link.HardwareAddr
		startsWithMAC := bytes.Equal(address, raw[:6])
		sharesGUID := len(address) == ipoibAddressBytes && bytes.HasSuffix(address, raw[8:])
		if protocol == rdma.IWARP && startsWithMAC || protocol == rdma.InfiniBand && sharesGUID {
			return link.Name
		}
	}
	return ""
}
