package inventory

import (
	"fmt"
	"strconv"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
)

// Peer is one of a rail's working ports.
type Peer struct {
	// Name is the port as -d would give it.
	Host, Name string
	Device     *host.Device
	Port       *host.Port
}

// railAttributes are what the ports of one rail should share. An empty value is unknown.
var railAttributes = []struct {
	id, what, fix string
	of            func(Peer) string
}{
	{"model-differs", "NIC model", "expect different rates from this NIC, or scan it separately",
		func(p Peer) string { return p.Device.Model }},
	{"firmware-differs", "firmware", "install the same firmware on all the rail's NICs",
		func(p Peer) string { return p.Device.Firmware }},
	{"link-differs", "link", "check its cable, and the speed that its switch port is set to", Peer.link},
	{"mtu-differs", "MTU", "give every interface on the rail the same MTU", Peer.mtu},
}

func (p Peer) link() string {
	if p.Port.RateGbps == 0 {
		return ""
	}
	return p.Port.Phrase()
}

func (p Peer) mtu() string {
	if netdev := p.Port.Netdev().MTU; netdev != 0 && p.Port.Protocol != rdma.InfiniBand {
		return fmt.Sprintf("%d (%d on its interface)", p.Port.MTU, netdev)
	}
	return strconv.Itoa(p.Port.MTU)
}

// RailDifferences names the ports that are unlike most of their rail, which must have one.
func RailDifferences(rail []Peer) (findings []result.Finding) {
	for _, attribute := range railAttributes {
		expected := Commonest(rail, attribute.of)
		for _, peer := range rail {
			value := attribute.of(peer)
			if value == expected || value == "" || expected == "" {
				continue
			}
			findings = append(findings, result.Finding{
				ID: attribute.id, Severity: result.Warning, Host: peer.Host, Device: peer.Name, Fix: attribute.fix,
				Message: fmt.Sprintf("the %s of %s/%s is %s, but most ports on its rail have %s",
					attribute.what, peer.Host, peer.Name, value, expected),
			})
		}
	}
	return findings
}
