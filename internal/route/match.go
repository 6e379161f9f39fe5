package route

import (
	"cmp"
	"slices"

	"stride/internal/inventory"
	"stride/internal/spec"
)

// Matching pairs two hosts' fabric ports rail to rail. It is a guess until messages have arrived.
type Matching struct {
	// Rails is in the order of the client's ports.
	Rails []Rail
	// Unmatched holds the client's and the server's working ports that have no counterpart. A port
	// whose counterpart is missing is not among them.
	Unmatched [2][]End
}

// Match pairs every fabric port of the client with its counterpart on the server.
func Match(test spec.Spec, client, server *Offer) (Matching, error) {
	clients, servers, err := sidesOf(client, server)
	if err != nil {
		return Matching{}, err
	}
	// Where no ports suit each other, all are unmatched.
	options, _ := optionsOf(test, 0, clients, servers)
	m := newMatcher(client, server, options)
	var matching Matching
	matched := [2]map[int]bool{{}, {}}
	for _, p := range m.match() {
		matched[0][p.Ours] = true
		matched[1][p.Theirs] = true
		o, works := m.option(p.Ours, p.Theirs)
		if !works {
			continue
		}
		rail, err := o.rail(test)
		if err != nil {
			return Matching{}, err
		}
		rail.Why.Ports = p.Why
		matching.Rails = append(matching.Rails, rail)
	}
	for at, members := range [2][]inventory.FabricPort{m.clients, m.servers} {
		for i, port := range members {
			if port.Works && !matched[at][i] {
				matching.Unmatched[at] = append(matching.Unmatched[at], endOf(port))
			}
		}
	}
	return matching, nil
}

// OwnSubnet is the reason for a rail whose two ports are the only ones in their subnet.
const OwnSubnet = inventory.OwnSubnet

func endOf(m inventory.FabricPort) End { return End{Device: m.Device, Port: m.Port} }

// Members lists an offer's rails in the order of the inventory. Unless number is 0, it takes only
// the ports of that number.
func (o *Offer) Members(number int) []inventory.FabricPort {
	ports := o.Inventory.With(inventory.Fabric, inventory.Missing)
	if len(o.Inventory) == 0 {
		for _, candidate := range o.Candidates {
			ports = append(ports, o.Inventory.Find(candidate.Device, candidate.Port))
		}
	}
	var members []inventory.FabricPort
	for _, port := range ports {
		m := inventory.FabricPort{Device: port.Device, Port: port.Number, Slot: o.Slots[port.Device]}
		m.Works = port.Role == inventory.Fabric && o.offers(port.Device, port.Number)
		broken := port.Role == inventory.Missing || o.Unusable[port.String()] != ""
		wanted := number == 0 || port.Number == number
		if !wanted || !m.Works && !broken {
			continue
		}
		place := len(members)
		if port.Number == 0 { // a NIC with no device, which the inventory lists last, by its PCI address
			m.Slot = port.Device
			later := slices.IndexFunc(members, func(other inventory.FabricPort) bool { return other.Slot > m.Slot })
			if later >= 0 {
				place = later
			}
		}
		members = slices.Insert(members, place, m)
	}
	return members
}

// matcher tells the inventory which of two hosts' ports could connect.
type matcher struct {
	clients, servers []inventory.FabricPort
	options          map[[2]End]option
}

func newMatcher(client, server *Offer, options []option) *matcher {
	m := &matcher{
		clients: client.Members(cmp.Or(client.Port, server.Port)),
		servers: server.Members(cmp.Or(server.Port, client.Port)),
		options: map[[2]End]option{},
	}
	for _, o := range options {
		m.options[[2]End{o.client.end(), o.server.end()}] = o
	}
	return m
}

func (m *matcher) ends(client, server int) [2]End {
	return [2]End{endOf(m.clients[client]), endOf(m.servers[server])}
}

func (m *matcher) option(client, server int) (option, bool) {
	o, found := m.options[m.ends(client, server)]
	return o, found && m.clients[client].Works && m.servers[server].Works
}

func (m *matcher) match() []inventory.Counterparts {
	return inventory.Match(m.clients, m.servers, func(client, server int) inventory.Reach {
		switch o, works := m.option(client, server); {
		case !works:
			return inventory.Apart
		case o.sameIPSubnet():
			return inventory.SameSubnet
		}
		return inventory.Routed
	})
}

// markSameRail marks the options whose ports are each other's counterparts.
func markSameRail(client, server *Offer, options []option) {
	m := newMatcher(client, server, options)
	matched := map[[2]End]bool{}
	for _, p := range m.match() {
		matched[m.ends(p.Ours, p.Theirs)] = true
	}
	for i, o := range options {
		options[i].sameRail = matched[[2]End{o.client.end(), o.server.end()}]
	}
}
