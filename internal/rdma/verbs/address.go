package verbs

// #include "cm.h"
import "C"

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"unsafe"
)

// bind ties id to a local address, which must be a wildcard or the device's own.
func (d *device) bind(id connectionID, addr netip.AddrPort) error {
	err := status(C.stride_cm_bind(id, d.address(addr)))
	switch {
	case isAny(err, syscall.ENODEV, syscall.EADDRNOTAVAIL, syscall.ENOENT):
		return fmt.Errorf("%s is not an address of %s (%w); %s", addr.Addr(), d.info.Name, err, d.addressesAdvice())
	case err != nil:
		return err
	case id.verbs != nil && !d.owns(id):
		return fmt.Errorf("%s is an address of %s, not of %s; %s",
			addr.Addr(), deviceName(id.verbs.device), d.info.Name, d.addressesAdvice())
	}
	return nil
}

func (d *device) owns(id connectionID) bool { return deviceName(id.verbs.device) == d.info.Name }

// netdevs names the network interfaces of the device's GIDs.
func (d *device) netdevs() (names []string) {
	for _, port := range d.info.Ports {
		for _, gid := range port.GIDs {
			if gid.Netdev != "" && !slices.Contains(names, gid.Netdev) {
				names = append(names, gid.Netdev)
			}
		}
	}
	return names
}

// linkAddresses returns the IP addresses of a network interface, if it is in sight.
func linkAddresses(name string) []netip.Addr {
	link, err := net.InterfaceByName(name)
	if err != nil {
		return nil
	}
	return addressesOf(link)
}

func addressesOf(link *net.Interface) (addresses []netip.Addr) {
	networks, _ := link.Addrs()
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses
}

func (d *device) addressesAdvice() string {
	var addresses []string
	for _, name := range d.netdevs() {
		for _, addr := range linkAddresses(name) {
			addresses = append(addresses, addr.String())
		}
	}
	if len(addresses) == 0 {
		return "rdma_cm needs an IP address on the device's network interface (on InfiniBand, IPoIB)"
	}
	return "it has " + strings.Join(addresses, ", ")
}

// address gives a link-local address the device's own interface unless it names one of this host's:
// a peer's zone means nothing here.
func (d *device) address(addr netip.AddrPort) C.struct_stride_address {
	ip := addr.Addr()
	out := C.struct_stride_address{port: C.uint16_t(addr.Port()), valid: C.bool(ip.IsValid())}
	*(*[16]byte)(unsafe.Pointer(&out.ip)) = ip.As16()
	if !ip.Unmap().Is6() || !ip.IsLinkLocalUnicast() {
		return out
	}
	names := d.netdevs()
	if len(names) == 0 || slices.Contains(names, ip.Zone()) {
		names = []string{ip.Zone()}
	}
	if link, err := net.InterfaceByName(names[0]); err == nil {
		out.scope = C.uint32_t(link.Index)
	}
	return out
}
