// Package route decides which ports and addresses carry a test. Each end makes an Offer of what it
// could use, from its own devices and options. The offers meet in one process, where Choose pairs them
// into rails by a list of preferences, or Match pairs every fabric port with its counterpart. Paths then
// turns a rail into the attributes that connect its QPs. Nothing here sends traffic.
package route

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Offer is what one end could use for a test.
type Offer struct {
	// Facts holds the devices of the candidates.
	Facts      host.Facts  `json:"facts"`
	Candidates []Candidate `json:"candidates"`
	// Inventory has the role of every port of the host, be it a candidate or not. Where the user named
	// devices it has those alone.
	Inventory inventory.Inventory `json:"inventory,omitempty"`
	// Rails is how many devices the user named, or 0.
	Rails int `json:"rails,omitempty"`
	// All is set where the user asked for every fabric port.
	All bool `json:"all,omitempty"`
	// Port is the number of the port that the user chose on each device, or 0.
	Port int `json:"port,omitempty"`
	// Slots gives each device's PCI address.
	Slots map[string]string `json:"slots,omitempty"`
	// Unusable says, by port, why one that is active, or should be, is no candidate.
	Unusable map[string]string `json:"unusable,omitempty"`
	// Fallback is set where the built-in device stands in because the host shows no other.
	Fallback bool `json:"fallback,omitempty"`
	// Control is this end's address on the control connection.
	Control netip.Addr `json:"control,omitzero"`
	// DataAddress is set where the user chose the address for the connection manager.
	DataAddress netip.Addr `json:"data_address,omitzero"`
	// NetworkNamed is set where the user chose an address, a subnet or an interface. The inventory
	// then has only the ports that are on it.
	NetworkNamed bool `json:"network_named,omitempty"`
	// GIDNamed is set where the user chose the GID.
	GIDNamed bool `json:"gid_named,omitempty"`
}

// Candidate is an active port.
type Candidate struct {
	Device string `json:"device"`
	Port   int    `json:"port"`
	// Rail is the place of the device among those that the user named.
	Rail int        `json:"rail,omitempty"`
	GIDs []rdma.GID `json:"gids,omitempty"`
	// Addresses are those of the port's network interfaces.
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	// Netdevs names the interface that has each address.
	Netdevs map[netip.Addr]string `json:"netdevs,omitempty"`
}

// NewOffer applies an end's own choices (device, port, GID, address) to its devices. control is
// its address on the control connection, which the built-in device also uses.
func NewOffer(system host.System, devices []rdma.Info, choices spec.Spec, control netip.Addr) (Offer, error) {
	network := spec.DataAddress.Of(choices)
	offer := Offer{
		Rails:        len(spec.NamedDevices(choices)),
		All:          spec.IsAll(spec.Device.Of(choices)),
		Port:         spec.Port.Of(choices),
		Slots:        map[string]string{},
		Unusable:     map[string]string{},
		Control:      control.Unmap(),
		DataAddress:  network.Address,
		NetworkNamed: network.IsValid(),
		GIDNamed:     spec.GIDIndex.In(choices),
	}
	maker := offerMaker{offer: &offer, choices: choices, system: system, interfaces: listInterfaces()}
	var err error
	if offer.Rails > 0 {
		err = maker.addNamed(devices)
	} else {
		err = maker.addAny(devices)
	}
	if err != nil {
		return Offer{}, err
	}
	offer.describe(system, devices)
	if offer.NetworkNamed && offer.Rails == 0 {
		maker.keepOnNetwork(devices)
	}
	return offer, nil
}

// describe gives the offer its facts and its inventory.
func (o *Offer) describe(system host.System, devices []rdma.Info) {
	unoffered := func(device string) bool {
		return !slices.ContainsFunc(o.Candidates, func(c Candidate) bool { return c.Device == device })
	}
	if o.Rails > 0 {
		named := slices.DeleteFunc(slices.Clone(devices), func(info rdma.Info) bool { return unoffered(info.Name) })
		o.Facts = system.Facts(named...)
		o.Inventory = slices.DeleteFunc(inventory.Named(&o.Facts), func(port inventory.Port) bool {
			return !o.offers(port.Device, port.Number)
		})
		return
	}
	// soft0 is no port that a test has left out.
	o.Facts = system.Census(slices.DeleteFunc(slices.Clone(devices), func(info rdma.Info) bool {
		return info.Kind == rdma.Builtin && !o.Fallback
	})...)
	o.Inventory = inventory.Of(&o.Facts)
	o.noteInactive()
	for _, device := range o.Facts.Devices {
		if device.PCI != nil {
			o.Slots[device.Name] = device.PCI.Address
		}
	}
	o.Facts.Setup = nil
	o.Facts.Devices = slices.DeleteFunc(o.Facts.Devices, func(d host.Device) bool { return unoffered(d.Name) })
}

// noteInactive gives the state of each missing port. The reason for its role only says why it is no spare.
func (o *Offer) noteInactive() {
	for _, device := range o.Facts.Devices {
		for _, port := range device.Ports {
			role := o.Inventory.Find(device.Name, port.Number)
			if role.Role == inventory.Missing && port.State != rdma.PortActive {
				const format = "its state is %s, and it is not a spare, because %s"
				o.Unusable[role.String()] = fmt.Sprintf(format, port.State, role.Reason)
			}
		}
	}
}

func (o *Offer) offers(device string, port int) bool {
	return slices.ContainsFunc(o.Candidates, func(c Candidate) bool { return c.Device == device && c.Port == port })
}

// Named reports whether the user chose this end's ports, by their names or by an address.
func (o *Offer) Named() bool { return o.Rails > 0 || o.DataAddress.IsValid() || o.NetworkNamed }

// Role is a candidate's role on its host.
func (o *Offer) Role(c Candidate) inventory.Role { return o.Inventory.Find(c.Device, c.Port).Role }

// offerMaker fills in an Offer's candidates.
type offerMaker struct {
	offer      *Offer
	choices    spec.Spec
	system     host.System
	interfaces []netInterface
}

func (m offerMaker) addNamed(devices []rdma.Info) error {
	for rail, name := range spec.Device.Of(m.choices) {
		i := slices.IndexFunc(devices, func(info rdma.Info) bool { return info.Name == name.Name })
		if i < 0 {
			return spec.Device.Errorf("there is no device %q; use one of %s", name.Name,
				join(devices, func(info rdma.Info) string { return info.Name }))
		}
		if err := m.add(&devices[i], cmp.Or(name.Port, spec.Port.Of(m.choices)), rail); err != nil {
			return err
		}
	}
	return nil
}

// addAny offers every usable port. The built-in device is offered only where there is no other.
func (m offerMaker) addAny(devices []rdma.Info) error {
	usual := slices.DeleteFunc(slices.Clone(devices), func(info rdma.Info) bool { return info.Kind == rdma.Builtin })
	m.offer.Fallback = len(usual) == 0
	if m.offer.Fallback {
		usual = devices
	}
	var refusals []error
	for i := range usual {
		if err := m.add(&usual[i], spec.Port.Of(m.choices), 0); err != nil {
			refusals = append(refusals, err)
		}
	}
	switch {
	case len(m.offer.Candidates) > 0:
		return nil
	case len(refusals) == 1:
		return refusals[0]
	}
	return fmt.Errorf("no RDMA device can be used: %s", join(refusals, error.Error))
}

// add offers the device's usable ports, or only the wanted one, and says why if there is none.
func (m offerMaker) add(device *rdma.Info, wanted, rail int) error {
	if device.Problem != "" {
		return fmt.Errorf("%s cannot be opened: %s", device.Name, device.Problem)
	}
	chosenBy := spec.Port.Option
	if wanted != spec.Port.Of(m.choices) {
		chosenBy = spec.Device.Option // as NAME:PORT
	}
	refusal := chosenBy.Errorf("%s has no port %d; use one of %s", device.Name, wanted,
		join(device.Ports, func(port rdma.Port) string { return strconv.Itoa(port.Number) }))
	before := len(m.offer.Candidates)
	for _, port := range device.Ports {
		if wanted != 0 && port.Number != wanted {
			continue
		}
		candidate, err := m.candidate(device, port)
		if err != nil {
			refusal = err
			if port.State == rdma.PortActive {
				m.offer.Unusable[host.PortSource(device.Name, port.Number)] = err.Error()
			}
			continue
		}
		candidate.Rail = rail
		candidate.Netdevs = netdevsOf(m.interfaces, candidate.Addresses)
		m.offer.Candidates = append(m.offer.Candidates, candidate)
	}
	if len(m.offer.Candidates) == before {
		return refusal
	}
	return nil
}

// candidate gives a port with the GIDs and addresses that the user's choices leave, or says why it is unusable.
func (m offerMaker) candidate(device *rdma.Info, port rdma.Port) (Candidate, error) {
	candidate := Candidate{Device: device.Name, Port: port.Number, GIDs: port.GIDs}
	name := fmt.Sprintf("%s port %d", device.Name, port.Number)
	switch {
	case port.State == "INIT" || port.State == "ARMED":
		return candidate, fmt.Errorf("%s is %s: the link is up but no subnet manager has activated it; "+
			"start one (opensm)", name, port.State)
	case port.State != rdma.PortActive:
		return candidate, fmt.Errorf("%s is %s: check its cable and that its interface is up (ip link), "+
			"or name another with -d", name, port.State)
	case device.Kind == rdma.Builtin && m.offer.NetworkNamed && !m.offer.DataAddress.IsValid():
		var err error
		candidate.GIDs = nil
		candidate.Addresses, err = m.hostAddresses()
		return candidate, err
	case device.Kind == rdma.Builtin:
		own := cmp.Or(m.offer.DataAddress, m.offer.Control)
		candidate.GIDs = nil
		candidate.Addresses = []netip.Prefix{prefixOf(m.interfaces, own)}
		if m.offer.DataAddress.IsValid() || !own.IsLoopback() {
			return candidate, nil
		}
		candidate.Addresses = append(candidate.Addresses, netip.PrefixFrom(netip.IPv6Loopback(), 128))
		return candidate, nil
	case len(port.GIDs) == 0 && port.Protocol != rdma.IWARP:
		return candidate, fmt.Errorf("the GID table of %s is empty: give its interface an IP address; "+
			"in a pod, attach that interface (SR-IOV or macvlan) or use the host's network", name)
	}
	if m.offer.GIDNamed && port.Protocol != rdma.IWARP {
		index := spec.GIDIndex.Of(m.choices)
		i := slices.IndexFunc(port.GIDs, func(gid rdma.GID) bool { return gid.Index == index })
		if i < 0 {
			return candidate, spec.GIDIndex.Errorf("slot %d of %s is empty; use one of %s",
				index, name, join(port.GIDs, describeGID))
		}
		candidate.GIDs = port.GIDs[i : i+1]
	}
	port.GIDs = candidate.GIDs
	candidate.Addresses = addressesOf(m.system, m.interfaces, port)
	if !m.offer.NetworkNamed {
		return candidate, nil
	}
	chosen := m.onNetwork(candidate.Addresses)
	if chosen == nil {
		return candidate, m.notOnNetwork(name, candidate.Addresses)
	}
	candidate.Addresses = chosen
	return candidate, nil
}

func describeGID(gid rdma.GID) string {
	return fmt.Sprintf("%d (%s %s)", gid.Index, gid.Type, gid.Addr.Unmap())
}

// join lists items, and cuts a long list short.
func join[T any](items []T, describe func(T) string) string {
	const most = 8
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, describe(item))
	}
	if len(items) > most {
		words = append(words, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(words, ", ")
}
