package topology

import "stride/internal/flow"

// Map is what a source knows of the fabric between the ports of a scan. Its node, cable and link
// numbers mean nothing in another Map, and a source that learns more gives a new one.
type Map struct {
	*Graph
	// Ports holds the node of each port, by its index in a flow.Key.
	Ports []NodeID
	// Router is nil where only the cabling is known.
	Router Router
	// Varies is set where one flow's packets take several paths, as under adaptive routing or spraying.
	Varies bool
}

// Router knows which cables the packets with a header take: from traces, or from forwarding tables.
type Router interface {
	Route(from, to NodeID, header flow.Header) Route
}

// Path gives both ways of a flow.
func (m *Map) Path(key flow.Key, header flow.Header) Path {
	from := m.Ports[key.From]
	to := m.Ports[key.To]
	if m.Router == nil {
		return Path{There: m.Route(from, to), Back: m.Route(to, from)}
	}
	return Path{There: m.Router.Route(from, to, header), Back: m.Router.Route(to, from, header.Back())}
}
