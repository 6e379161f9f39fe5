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

// Record is the end as a result keeps it.
func (e End) Record(hostName string) result.RailEnd {
	record := result.RailEnd{Host: hostName, Device: e.Device, Port: e.Port, LID: e.LID}
	record.Netdev = cmp.Or(e.GID.Netdev, e.Netdev)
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

// Choice is the rails of a test.
type Choice struct {
	Rails []Rail
	// Alternatives names other pairs of ports that might have served, where the user named none.
	Alternatives string
	// Faster names a pair with faster links, which was passed over because it shares no subnet.
	Faster string
}

// Choose pairs the ends' ports: one rail, or one for each device that an end named. It prefers
// fabric ports, then those that share a subnet, then hardware, then speed: only a subnet shows that ports reach
// each other, where fast ones may sit on fabrics that no router joins.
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
			o.merit = slices.Insert(o.merit, 3, -count(slices.ContainsFunc(choice.Rails, func(r Rail) bool {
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
			choice.Alternatives = join(options[1:], option.String)
			if fastest := slices.MaxFunc(options, func(a, b option) int { return cmp.Compare(a.gbps(), b.gbps()) }); fastest.gbps() > options[0].gbps() {
				choice.Faster = fmt.Sprintf("%s at %g Gb/s", fastest, fastest.gbps())
			}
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
		if o.ours.gid.Type == rdma.GIDRoCEv1 && option.Changed(test) {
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
		end.Netdev = s.Netdevs[end.Address]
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
