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
	for _, p := range m.match() {
		o, works := m.option(p.client, p.server)
		if !works {
			continue
		}
		rail, err := o.rail(test)
		if err != nil {
			return Matching{}, err
		}
		rail.Why.Ports = p.why
		matching.Rails = append(matching.Rails, rail)
	}
	for at, rest := range [2][]member{m.clients, m.servers} {
		for _, port := range rest {
			if port.works {
				matching.Unmatched[at] = append(matching.Unmatched[at], port.End)
			}
		}
	}
	return matching, nil
}

// OwnSubnet is the reason for a rail whose two ports are the only ones in their subnet.
const OwnSubnet = "same subnet"

// member is a port that is, or should be, part of the fabric. One that does not work still holds
// its rail's place.
type member struct {
	End
	place int
	slot  string
	works bool
}

// members lists an offer's rails in the order of the inventory. Unless number is 0, it takes only
// the ports of that number.
func (o *Offer) members(number int) []member {
	ports := o.Inventory.With(inventory.Fabric, inventory.Missing)
	if len(o.Inventory) == 0 {
		for _, candidate := range o.Candidates {
			ports = append(ports, o.Inventory.Find(candidate.Device, candidate.Port))
		}
	}
	var members []member
	for _, port := range ports {
		m := member{End: End{Device: port.Device, Port: port.Number}, slot: o.Slots[port.Device]}
		m.works = port.Role == inventory.Fabric && o.offers(port.Device, port.Number)
		broken := port.Role == inventory.Missing || o.Unusable[port.String()] != ""
		wanted := number == 0 || port.Number == number
		if !wanted || !m.works && !broken {
			continue
		}
		place := len(members)
		if port.Number == 0 { // a NIC with no device, which the inventory lists last, by its PCI address
			m.slot = port.Device
			later := slices.IndexFunc(members, func(other member) bool { return other.slot > m.slot })
			if later >= 0 {
				place = later
			}
		}
		members = slices.Insert(members, place, m)
	}
	for i := range members {
		members[i].place = i
	}
	return members
}

type counterparts struct {
	client, server member
	why            string
}

// matcher takes pairs out of two lists of ports, by the strongest evidence first.
type matcher struct {
	clients, servers []member
	options          map[[2]End]option
	pairs            []counterparts
}

func newMatcher(client, server *Offer, options []option) *matcher {
	m := &matcher{
		clients: client.members(cmp.Or(client.Port, server.Port)),
		servers: server.members(cmp.Or(server.Port, client.Port)),
		options: map[[2]End]option{},
	}
	for _, o := range options {
		m.options[[2]End{o.client.end(), o.server.end()}] = o
	}
	return m
}

func (m *matcher) option(client, server member) (option, bool) {
	o, found := m.options[[2]End{client.End, server.End}]
	return o, found && client.works && server.works
}

func (m *matcher) match() []counterparts {
	// One address in common may be chance on hosts of different makes.
	likeHosts := 2*m.countClients(sameSlot) > min(len(m.clients), len(m.servers))
	m.take(OwnSubnet, m.aloneInSubnet())
	if likeHosts {
		m.take("same PCI address", sameSlot)
	}
	// With a NIC gone, the order shifts. Names that the longer list has too show where.
	fewer := min(len(m.clients), len(m.servers))
	if len(m.clients) != len(m.servers) && m.countClients(sameName) == fewer {
		m.take("same device name", sameName)
	}
	m.take("same place among the fabric ports", func(member, member) bool { return true })
	slices.SortFunc(m.pairs, func(a, b counterparts) int { return a.client.place - b.client.place })
	return m.pairs
}

func sameSlot(client, server member) bool {
	samePort := client.Port == server.Port || client.Port == 0 || server.Port == 0
	return client.slot != "" && client.slot == server.slot && samePort
}

func sameName(client, server member) bool { return client.End == server.End }

// countClients counts the client's ports for which the server has a like one.
func (m *matcher) countClients(like func(client, server member) bool) int {
	total := 0
	for _, client := range m.clients {
		if slices.ContainsFunc(m.servers, func(server member) bool { return like(client, server) }) {
			total++
		}
	}
	return total
}

func (m *matcher) shareSubnet(client, server member) bool {
	o, works := m.option(client, server)
	return works && o.sameIPSubnet()
}

// neighbours counts, for each port that is left, the other host's ports in its subnet.
func (m *matcher) neighbours() (ofClient, ofServer map[End]int) {
	ofClient = map[End]int{}
	ofServer = map[End]int{}
	for _, client := range m.clients {
		for _, server := range m.servers {
			if m.shareSubnet(client, server) {
				ofClient[client.End]++
				ofServer[server.End]++
			}
		}
	}
	return ofClient, ofServer
}

func (m *matcher) aloneInSubnet() func(client, server member) bool {
	ofClient, ofServer := m.neighbours()
	return func(client, server member) bool {
		return m.shareSubnet(client, server) && ofClient[client.End] == 1 && ofServer[server.End] == 1
	}
}

// take pairs each of the client's ports with the first of the server's that belongs with it. A port
// is never paired out of a subnet in which the other host has a port.
func (m *matcher) take(why string, belong func(client, server member) bool) {
	ofClient, ofServer := m.neighbours()
	suit := func(client, server member) bool {
		if !client.works || !server.works {
			return true
		}
		_, reachable := m.option(client, server)
		routed := reachable && ofClient[client.End] == 0 && ofServer[server.End] == 0
		return routed || m.shareSubnet(client, server)
	}
	var rest []member
	for _, client := range m.clients {
		i := slices.IndexFunc(m.servers, func(server member) bool {
			return belong(client, server) && suit(client, server)
		})
		if i < 0 {
			rest = append(rest, client)
			continue
		}
		m.pairs = append(m.pairs, counterparts{client, m.servers[i], why})
		m.servers = slices.Delete(m.servers, i, i+1)
	}
	m.clients = rest
}

// markSameRail marks the options whose ports are each other's counterparts.
func markSameRail(client, server *Offer, options []option) {
	matched := map[[2]End]bool{}
	for _, p := range newMatcher(client, server, options).match() {
		matched[[2]End{p.client.End, p.server.End}] = true
	}
	for i, o := range options {
		options[i].sameRail = matched[[2]End{o.client.end(), o.server.end()}]
	}
}
