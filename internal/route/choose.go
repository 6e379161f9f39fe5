package route

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// End is one end of a rail.
type End struct {
	Device string `json:"device"`
	Port   int    `json:"port"`
	LID    uint16 `json:"lid,omitempty"`
	// GID is the zero value where packets carry none, as within one InfiniBand subnet.
	GID rdma.GID `json:"gid,omitzero"`
	// Address is for the connection manager.
	Address   netip.Addr `json:"address,omitzero"`
	PKeyIndex int        `json:"pkey_index,omitempty"`
}

func (e End) String() string { return fmt.Sprintf("%s:%d", e.Device, e.Port) }

// Record is the end as a result keeps it.
func (e End) Record(hostName string) result.RailEnd {
	record := result.RailEnd{Host: hostName, Device: e.Device, Port: e.Port, LID: e.LID}
	if e.GID.Addr.IsValid() {
		record.GID, record.GIDIndex, record.GIDType = e.GID.Addr.String(), &e.GID.Index, string(e.GID.Type)
	}
	return record
}

// Rail is a pair of ports that can reach each other.
type Rail struct {
	Protocol rdma.Protocol `json:"protocol"`
	Client   End           `json:"client"`
	Server   End           `json:"server"`
}

// side is a candidate with what is known of it.
type side struct {
	Candidate
	role   string
	offer  *Offer
	device *host.Device
	port   *host.Port
}

func (o *Offer) sides(role string) ([]side, error) {
	sides := make([]side, len(o.Candidates))
	for i, candidate := range o.Candidates {
		device := o.Facts.Device(candidate.Device)
		if device == nil || device.Port(candidate.Port) == nil {
			return nil, fmt.Errorf("%s offered a port that it did not describe", o.Facts.Name)
		}
		sides[i] = side{candidate, role, o, device, device.Port(candidate.Port)}
	}
	return sides, nil
}

func (s side) String() string {
	return fmt.Sprintf("%s port %d on %s %s", s.Device, s.Port, s.role, s.offer.Facts.Name)
}

// address is one way to name a port.
type address struct {
	gid    rdma.GID
	prefix netip.Prefix
}

func (a address) String() string {
	if a.gid.Addr.IsValid() {
		return "GID " + describeGID(a.gid)
	}
	return a.prefix.Addr().String()
}

// addresses lists the ways to name the port that suit the test.
func (s side) addresses(test spec.Spec) []address {
	var all []address
	switch protocol := s.port.Protocol; {
	case protocol == rdma.RoCE:
		for _, gid := range s.GIDs {
			i := slices.IndexFunc(s.Addresses, func(p netip.Prefix) bool { return p.Addr() == gid.Addr.Unmap() })
			if i >= 0 {
				all = append(all, address{gid, s.Addresses[i]})
			}
		}
	case protocol == rdma.IWARP || spec.RDMACM.Of(test):
		for _, prefix := range s.Addresses {
			all = append(all, address{prefix: prefix})
		}
	case len(s.GIDs) > 0:
		return []address{{s.GIDs[0], netip.PrefixFrom(s.GIDs[0].Addr, 64)}}
	}
	return slices.DeleteFunc(all, func(a address) bool {
		addr, wanted := a.prefix.Addr(), s.offer.DataAddress.WithZone("")
		return spec.IPv6.Of(test) && addr.Is4() || wanted.IsValid() && addr != wanted
	})
}

// option is a rail that could work, and how likely it is to be what the user wants.
type option struct {
	client, server side
	ours, theirs   address
	merit          []float64
}

func count(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func newOption(client, server side, ours, theirs address) option {
	a, b := ours.prefix.Addr(), theirs.prefix.Addr()
	routable := client.port.Protocol == rdma.InfiniBand || !a.IsLinkLocalUnicast()
	return option{client, server, ours, theirs, []float64{
		count(routable && ours.prefix.Contains(b) && theirs.prefix.Contains(a)),
		count(routable),
		count(client.device.Kind == rdma.Hardware) + count(server.device.Kind == rdma.Hardware),
		min(client.port.RateGbps, server.port.RateGbps),
		count(ours.gid.Type != rdma.GIDRoCEv1),
		count(b == server.offer.Control) + count(a == client.offer.Control),
		count(a.Is4()),
		count(client.port.Protocol != rdma.IWARP),
		count(client.Device == server.Device) + count(client.Port == server.Port),
		count(a == b),
	}}
}

// bestOption pairs two ports' addresses, or says why they cannot reach each other.
func bestOption(test spec.Spec, client, server side) (option, error) {
	if client.port.Protocol != server.port.Protocol {
		return option{}, protocolMismatch(client, server)
	}
	var options []option
	ours, theirs := client.addresses(test), server.addresses(test)
	for _, a := range ours {
		for _, b := range theirs {
			x, y := a.prefix.Addr(), b.prefix.Addr()
			if a.gid.Type == b.gid.Type && x.Is4() == y.Is4() &&
				(x.IsLinkLocalUnicast() == y.IsLinkLocalUnicast() || client.port.Protocol != rdma.RoCE || client.offer.GIDNamed && server.offer.GIDNamed) {
				options = append(options, newOption(client, server, a, b))
			}
		}
	}
	if len(options) > 0 {
		return slices.MaxFunc(options, byMerit), nil
	}
	describe := func(list []address) string { return cmp.Or(join(list, address.String), "no suitable IP address") }
	return option{}, fmt.Errorf("%s has %s, and %s has %s: the two need the same RoCE version and address family; "+
		"leave out -x and --ipv6, or give both interfaces an address of one family", client, describe(ours), server, describe(theirs))
}

func byMerit(a, b option) int { return slices.Compare(a.merit, b.merit) }

func protocolMismatch(client, server side) error {
	advice := "name devices of one kind with -d; stride probe lists them"
	for _, end := range []side{client, server} {
		if end.device.Kind != rdma.Builtin {
			continue
		}
		advice = "give both ends -d " + end.Device + " to measure TCP, or name an RDMA device on each"
		if end.offer.Fallback {
			advice = fmt.Sprintf("%s shows no RDMA device, so run stride doctor there, or give both ends -d %s to measure TCP",
				end.offer.Facts.Name, end.Device)
		}
	}
	return fmt.Errorf("%s speaks %s, and %s speaks %s, so they cannot connect; %s",
		client, client.port.Protocol, server, server.port.Protocol, advice)
}

// Choice is the rails of a test.
type Choice struct {
	Rails []Rail
	// Alternatives names other pairs of ports that might have served, where the user named none.
	Alternatives string
}

// Choose pairs the ends' ports: one rail, or one for each device that an end named. It prefers
// ports that share a subnet, then hardware, then speed.
func Choose(test spec.Spec, client, server *Offer) (Choice, error) {
	if min(client.Rails, server.Rails) > 1 && client.Rails != server.Rails {
		return Choice{}, spec.Device.Errorf("the client names %d devices and the server %d; name as many on each, or one on either",
			client.Rails, server.Rails)
	}
	clients, clientErr := client.sides("client")
	servers, serverErr := server.sides("server")
	if err := errors.Join(clientErr, serverErr); err != nil {
		return Choice{}, err
	}
	var choice Choice
	for number := range max(1, client.Rails, server.Rails) {
		options, err := optionsOf(test, number, clients, servers)
		if err != nil {
			return Choice{}, err
		}
		// An end that named no device spreads the rails over its own.
		for i := range options {
			o := &options[i]
			o.merit = slices.Insert(o.merit, 2, -count(slices.ContainsFunc(choice.Rails, func(r Rail) bool {
				return client.Rails == 0 && r.Client.String() == o.client.end().String() ||
					server.Rails == 0 && r.Server.String() == o.server.end().String()
			})))
		}
		slices.SortStableFunc(options, func(a, b option) int { return byMerit(b, a) })
		rail, err := options[0].rail(test)
		if err != nil {
			return Choice{}, err
		}
		choice.Rails = append(choice.Rails, rail)
		if max(client.Rails, server.Rails) <= 1 {
			choice.Alternatives = join(options[1:], func(o option) string { return o.client.end().String() + " to " + o.server.end().String() })
		}
	}
	return choice, nil
}

func optionsOf(test spec.Spec, rail int, clients, servers []side) ([]option, error) {
	var options []option
	refusal := errors.New("an end offered no port")
	for _, client := range clients {
		for _, server := range servers {
			if client.offer.Rails > 1 && client.Rail != rail || server.offer.Rails > 1 && server.Rail != rail {
				continue
			}
			if best, err := bestOption(test, client, server); err != nil {
				refusal = err
			} else {
				options = append(options, best)
			}
		}
	}
	if len(options) == 0 {
		return nil, refusal
	}
	return options, nil
}

func (s side) end() End { return End{Device: s.Device, Port: s.Port} }

func (o option) rail(test spec.Spec) (Rail, error) {
	rail := Rail{Protocol: o.client.port.Protocol}
	for _, option := range []*spec.Option{spec.UDPPort.Option, spec.Paths.Option, spec.DSCP.Option} {
		if o.ours.gid.Type == rdma.GIDRoCEv1 && option.Text(test) != option.Text(spec.Spec{}) {
			return rail, option.Errorf("has no effect with %s of %s, since RoCE v1 has no IP or UDP header; use a RoCE v2 GID", o.ours, o.client)
		}
	}
	// Within one InfiniBand subnet a LID is enough, and saves the 40-byte header that holds a class and a label.
	labelled := spec.FlowLabel.In(test) || spec.TrafficClass.Of(test) != 0 || spec.LoadTrafficClass.Of(test) != 0
	global := rail.Protocol != rdma.InfiniBand || !o.ours.prefix.Contains(o.theirs.prefix.Addr()) || spec.Multicast.Of(test) || labelled ||
		o.client.port.GRHRequired || o.server.port.GRHRequired || o.client.offer.GIDNamed || o.server.offer.GIDNamed
	var clientErr, serverErr error
	rail.Client, clientErr = o.client.resolve(test, o.ours, global)
	rail.Server, serverErr = o.server.resolve(test, o.theirs, global)
	return rail, cmp.Or(clientErr, serverErr)
}

func (s side) resolve(test spec.Spec, chosen address, global bool) (End, error) {
	end := s.end()
	if s.port.Protocol == rdma.InfiniBand {
		end.LID = s.port.LID
	}
	if global {
		end.GID = chosen.gid
	}
	if s.port.Protocol == rdma.RoCE || !chosen.gid.Addr.IsValid() {
		end.Address = chosen.prefix.Addr()
	}
	if !spec.PKey.In(test) {
		return end, nil
	}
	// The top bit only tells full members from limited ones.
	const partition = 0x7fff
	wanted := uint16(spec.PKey.Of(test))
	if end.PKeyIndex = slices.Index(s.port.PKeys, wanted|^uint16(partition)); end.PKeyIndex < 0 {
		end.PKeyIndex = slices.Index(s.port.PKeys, wanted&partition)
	}
	if end.PKeyIndex < 0 {
		return end, spec.PKey.Errorf("%s is not in partition %#x; its keys are %s", s, wanted,
			cmp.Or(join(s.port.PKeys, func(key uint16) string { return fmt.Sprintf("%#x", key) }), "none"))
	}
	return end, nil
}
