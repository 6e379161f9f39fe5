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
	// Netdev is the interface that has Address.
	Netdev string `json:"netdev,omitempty"`
}

func (e End) String() string { return fmt.Sprintf("%s:%d", e.Device, e.Port) }

// SamePort reports whether two ends of one host are the same port, whatever their addresses.
func (e End) SamePort(other End) bool { return e.Device == other.Device && e.Port == other.Port }

// Record is the end as a result keeps it.
func (e End) Record(hostName string) result.RailEnd {
	record := result.RailEnd{Host: hostName, Device: e.Device, Port: e.Port, LID: e.LID}
	record.Netdev = cmp.Or(e.GID.Netdev, e.Netdev)
	if e.GID.Addr.IsValid() {
		record.GID = e.GID.Addr.String()
		record.GIDIndex = &e.GID.Index
		record.GIDType = string(e.GID.Type)
	}
	return record
}

// Rail is a pair of ports that can reach each other.
type Rail struct {
	Protocol rdma.Protocol `json:"protocol"`
	Client   End           `json:"client"`
	Server   End           `json:"server"`
	Why      Reasons       `json:"-"`
}

// Reasons names the preferences that chose a rail's ports, and their GIDs or IP addresses.
type Reasons struct{ Ports, Addresses string }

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

// Choice is the rails of a test.
type Choice struct {
	Rails []Rail
	// Pairs lists every pair of ports that could carry a test of one rail, the best first.
	Pairs []Rail
	// Alternatives names other pairs of ports that might have served, where the user named none.
	Alternatives string
	// Faster names a pair with faster links, which was passed over because it shares no subnet.
	Faster string
}

// Between finds the pair of two ports.
func (c Choice) Between(client, server End) (Rail, bool) {
	for _, rail := range c.Pairs {
		if rail.Client.SamePort(client) && rail.Server.SamePort(server) {
			return rail, true
		}
	}
	return Rail{}, false
}

// Choose pairs the ends' ports by the preferences: one rail, or one for each device that an end named.
func Choose(test spec.Spec, client, server *Offer) (Choice, error) {
	if min(client.Rails, server.Rails) > 1 && client.Rails != server.Rails {
		return Choice{}, spec.Device.Errorf("the client names %d devices and the server %d; "+
			"name as many on each, or one on either", client.Rails, server.Rails)
	}
	clients, servers, err := sidesOf(client, server)
	if err != nil {
		return Choice{}, err
	}
	var choice Choice
	rails := max(1, client.Rails, server.Rails)
	for number := range rails {
		options, err := optionsOf(test, number, clients, servers)
		if err != nil {
			return Choice{}, err
		}
		if client.Rails == 0 && server.Rails == 0 {
			markSameRail(client, server, options)
		}
		for i := range options {
			options[i].reusesPort = slices.ContainsFunc(choice.Rails, options[i].sharesUnnamedPort)
		}
		why := rank(options)
		rail, err := options[0].rail(test)
		if err != nil {
			return Choice{}, err
		}
		rail.Why.Ports = why
		choice.Rails = append(choice.Rails, rail)
		if rails == 1 {
			choice.noteOthers(test, options)
		}
	}
	return choice, nil
}

func sidesOf(client, server *Offer) (clients, servers []side, err error) {
	clients, clientErr := client.sides("client")
	servers, serverErr := server.sides("server")
	return clients, servers, errors.Join(clientErr, serverErr)
}

// sharesUnnamedPort lets an end that named no device spread the rails over its own.
func (o option) sharesUnnamedPort(rail Rail) bool {
	return o.client.offer.Rails == 0 && rail.Client.SamePort(o.client.end()) ||
		o.server.offer.Rails == 0 && rail.Server.SamePort(o.server.end())
}

// noteOthers takes ranked options, of which the first was chosen.
func (c *Choice) noteOthers(test spec.Spec, options []option) {
	for _, o := range options {
		// A pair that cannot take the test's options, such as its partition, is no way out.
		if rail, err := o.rail(test); err == nil {
			c.Pairs = append(c.Pairs, rail)
		}
	}
	c.Alternatives = join(options[1:], option.String)
	fastest := slices.MaxFunc(options, func(a, b option) int { return cmp.Compare(a.gbps(), b.gbps()) })
	if fastest.gbps() > options[0].gbps() {
		c.Faster = fmt.Sprintf("%s at %g Gb/s", fastest, fastest.gbps())
	}
}

// optionsOf gives the best option of each pair of ports that may serve a rail, or says why there is none.
func optionsOf(test spec.Spec, rail int, clients, servers []side) ([]option, error) {
	var options []option
	refusal := errors.New("an end offered no port")
	for _, client := range clients {
		for _, server := range servers {
			if !client.mayServe(rail) || !server.mayServe(rail) {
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

// mayServe ties a port to its own rail where the user named several devices.
func (s side) mayServe(rail int) bool { return s.offer.Rails <= 1 || s.Rail == rail }

func (s side) end() End { return End{Device: s.Device, Port: s.Port} }

func (o option) rail(test spec.Spec) (Rail, error) {
	rail := Rail{Protocol: o.client.port.Protocol, Why: Reasons{Addresses: o.whyAddresses}}
	for _, option := range []*spec.Option{spec.UDPPort.Option, spec.Paths.Option, spec.DSCP.Option} {
		if o.ours.gid.Type == rdma.GIDRoCEv1 && option.Changed(test) {
			return rail, option.Errorf("has no effect with %s of %s, since RoCE v1 has no IP or UDP header; "+
				"use a RoCE v2 GID", o.ours, o.client)
		}
	}
	global := o.needsGRH(test)
	var clientErr, serverErr error
	rail.Client, clientErr = o.client.resolve(test, o.ours, global)
	rail.Server, serverErr = o.server.resolve(test, o.theirs, global)
	return rail, cmp.Or(clientErr, serverErr)
}

// needsGRH reports whether packets must carry GIDs. Within one InfiniBand subnet a LID is enough, and
// saves the 40-byte header that holds a class and a label.
func (o option) needsGRH(test spec.Spec) bool {
	oneSubnet := o.client.port.Protocol == rdma.InfiniBand && o.ours.prefix.Contains(o.theirs.prefix.Addr())
	labelled := spec.FlowLabel.In(test) || spec.TrafficClass.Of(test) != 0 || spec.LoadTrafficClass.Of(test) != 0
	required := o.client.port.GRHRequired || o.server.port.GRHRequired
	named := o.client.offer.GIDNamed || o.server.offer.GIDNamed
	return !oneSubnet || spec.Multicast.Of(test) || labelled || required || named
}

// resolve makes an End of the port at the chosen address, with the index of the test's partition key.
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
		end.Netdev = s.Netdevs[end.Address]
		if end.Netdev == "" && len(s.port.Netdevs) == 1 {
			end.Netdev = s.port.Netdevs[0].Name
		}
	}
	if !spec.PKey.In(test) {
		return end, nil
	}
	// The top bit only tells full members from limited ones.
	const partition = 0x7fff
	wanted := uint16(spec.PKey.Of(test))
	end.PKeyIndex = slices.Index(s.port.PKeys, wanted|^uint16(partition))
	if end.PKeyIndex < 0 {
		end.PKeyIndex = slices.Index(s.port.PKeys, wanted&partition)
	}
	if end.PKeyIndex < 0 {
		return end, spec.PKey.Errorf("%s is not in partition %#x; its keys are %s", s, wanted,
			cmp.Or(join(s.port.PKeys, func(key uint16) string { return fmt.Sprintf("%#x", key) }), "none"))
	}
	return end, nil
}
