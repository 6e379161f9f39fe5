package inventory

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"stride/internal/host"
	"stride/internal/rdma"
)

// Baseline is what a host should have. It is plain data, and crosses the control connection.
type Baseline struct {
	Ports []Group `json:"ports"`
	// GPUs is nil where the baseline says nothing of them, and empty where the host should have none.
	GPUs []Group `json:"gpus"`
}

// Group is ports, or GPUs, of which the same is expected.
type Group struct {
	// Role is empty for GPUs.
	Role    Role     `json:"role,omitempty"`
	Members []Member `json:"members"`
	// Values gives, by an attribute's key, the values that will do. Other attributes are not compared.
	Values map[string][]string `json:"values,omitempty"`
}

// Member is one port or GPU. Either Device or Address may be empty.
type Member struct {
	Device  string `json:"device,omitempty"`
	Port    int    `json:"port,omitempty"`
	Address string `json:"address,omitempty"`
}

// The keys of the attributes.
const (
	ModelKey     = "model"
	ProtocolKey  = "protocol"
	RateKey      = "rate"
	PCIeKey      = "pcie"
	UplinkKey    = "pcie-uplink"
	FirmwareKey  = "firmware"
	MTUKey       = "mtu"
	NetdevMTUKey = "netdev-mtu"
	BondKey      = "bond-members"
	QoSKey       = "qos"
)

// attribute is something that a baseline may hold of a port or a GPU.
type attribute struct {
	key, what string
	// parse respells a value as it is recorded. It is nil for free text.
	parse func(string) (string, error)
	// ofLink marks what only a port that is in use has to show.
	ofLink bool
}

var attributes = []attribute{
	{key: ModelKey, what: "model", parse: parseName},
	{key: ProtocolKey, what: "protocol", parse: parseProtocol},
	{key: RateKey, what: "rate", parse: parseRate, ofLink: true},
	{key: PCIeKey, what: "PCIe link", parse: parsePCIe},
	{key: UplinkKey, what: "slowest PCIe link on the way to the CPU", parse: parsePCIe},
	{key: FirmwareKey, what: "firmware", parse: parseName},
	{key: MTUKey, what: "MTU", parse: parseCount, ofLink: true},
	{key: NetdevMTUKey, what: "interface's MTU", parse: parseCount, ofLink: true},
	{key: BondKey, what: "number of bond members", parse: parseCount, ofLink: true},
	{key: QoSKey, what: "QoS", ofLink: true},
}

// item is a port or a GPU of a real host, in a baseline's terms.
type item struct {
	Member
	// judged is a port's entry in the inventory.
	judged Port
	active bool
	// transient marks what comes and goes on a good host, and so is not recorded.
	transient bool
	// values lacks what is not known.
	values map[string]string
}

func (i *item) set(key, value string) {
	if value != "" && value != "0" {
		i.values[key] = value
	}
}

func portItems(facts *host.Facts, roles Inventory) []item {
	var items []item
	for _, judged := range roles {
		it := item{judged: judged, values: map[string]string{}}
		it.Member = Member{Device: judged.Device, Port: judged.Number}
		device := facts.Device(judged.Device)
		switch {
		case device == nil:
			it.Member = Member{Address: judged.Device}
			it.transient = judged.Role != Missing
		case device.Kind == rdma.Builtin:
			continue
		default:
			it.describe(device, device.Port(judged.Number))
			it.transient = judged.Role == NotOurs || judged.Role == Spare && device.Parent != ""
		}
		items = append(items, it)
	}
	return items
}

func (i *item) describe(device *host.Device, port *host.Port) {
	i.active = port.State == rdma.PortActive
	i.set(ModelKey, device.Model)
	i.set(ProtocolKey, string(port.Protocol))
	i.set(FirmwareKey, device.Firmware)
	if device.PCI != nil {
		i.Address = device.PCI.Address
		i.set(PCIeKey, linkText(device.PCI.Link()))
		i.set(UplinkKey, linkText(slowestUplink(device.PCI.Chain)))
	}
	if port.RateGbps > 0 {
		i.set(RateKey, rateText(port.RateGbps))
	}
	i.set(MTUKey, strconv.Itoa(port.MTU))
	i.set(NetdevMTUKey, strconv.Itoa(port.Netdev().MTU))
	i.set(BondKey, strconv.Itoa(len(port.BondMembers())))
	i.set(QoSKey, qosText(port.QoS))
}

func gpuItems(facts *host.Facts) []item {
	var items []item
	for _, gpu := range facts.GPUs {
		if gpu.PCI == nil {
			continue
		}
		it := item{Member: Member{Address: gpu.PCI.Address}, active: true, values: map[string]string{}}
		it.set(ModelKey, gpu.PCI.ID)
		it.set(PCIeKey, linkText(gpu.BusyLink()))
		it.set(UplinkKey, linkText(slowestUplink(gpu.BusyChain())))
		items = append(items, it)
	}
	return items
}

func rateText(gbps float64) string { return fmt.Sprintf("%g Gb/s", gbps) }

func linkText(link host.PCIeLink) string { return strings.TrimPrefix(link.String(), "PCIe ") }

// slowestUplink is the slowest link past the device's own, or the zero value.
func slowestUplink(chain []host.Hop) (slowest host.PCIeLink) {
	// The first two hops are the two ends of the device's own link.
	for _, hop := range chain[min(2, len(chain)):] {
		if hop.Link.Lanes > 0 && (slowest.Lanes == 0 || hop.Link.Slower(slowest)) {
			slowest = hop.Link
		}
	}
	return slowest
}

// qosText adds to a port's summary what must also be equal on a lossless fabric: the DSCPs that get
// PFC, and the classes' shares.
func qosText(qos host.QoS) string {
	parts := []string{qos.Text()}
	if dcb := qos.DCB; dcb != nil {
		var lossless, shares []string
		const dscps = 64
		for dscp := range dscps {
			priority, mapped := dcb.PriorityOfDSCP[dscp]
			if mapped && slices.Contains(dcb.PFC, priority) {
				lossless = append(lossless, strconv.Itoa(dscp))
			}
		}
		for _, class := range dcb.ETS {
			if class.Selection == "ets" {
				shares = append(shares, fmt.Sprintf("%d%% %s", class.Percent, host.PriorityText(class.Priorities)))
			}
		}
		if lossless != nil {
			parts = append(parts, "lossless DSCP "+strings.Join(lossless, ","))
		}
		if shares != nil {
			parts = append(parts, "ETS "+strings.Join(shares, " and "))
		}
	}
	return strings.Join(parts, "; ")
}

// Record gives the baseline of a host's Survey. Where -d has narrowed that, it has the named ports alone.
func Record(survey *host.Facts) *Baseline { return record(survey, Of(survey)) }

// Renew is Record that keeps the roles which people gave to ports in this baseline, if it is not nil.
func (b *Baseline) Renew(survey *host.Facts) *Baseline {
	if b == nil || survey.Whole() != survey {
		return Record(survey)
	}
	return record(survey, b.Compare(survey).Inventory)
}

func record(survey *host.Facts, roles Inventory) *Baseline {
	baseline := &Baseline{GPUs: []Group{}}
	for _, it := range portItems(survey, roles) {
		if it.transient {
			continue
		}
		role := it.judged.Role
		if !it.active {
			role = Spare
		}
		switch role {
		case Management:
			it.values = only(it.values, ModelKey, ProtocolKey, FirmwareKey, RateKey)
		case Spare:
			it.values = only(it.values, ModelKey, ProtocolKey, FirmwareKey)
		case Fabric, NotOurs, Missing:
		}
		baseline.Ports = addToGroup(baseline.Ports, role, it)
	}
	slices.SortStableFunc(baseline.Ports, func(a, b Group) int {
		return slices.Index(Roles, a.Role) - slices.Index(Roles, b.Role)
	})
	for _, it := range gpuItems(survey) {
		baseline.GPUs = addToGroup(baseline.GPUs, "", it)
	}
	return baseline
}

func only(values map[string]string, keys ...string) map[string]string {
	kept := map[string]string{}
	for _, key := range keys {
		if value, known := values[key]; known {
			kept[key] = value
		}
	}
	return kept
}

func addToGroup(groups []Group, role Role, it item) []Group {
	i := slices.IndexFunc(groups, func(group Group) bool {
		return group.Role == role && len(group.Values) == len(it.values) && len(group.mismatches(it)) == 0
	})
	if i < 0 {
		group := Group{Role: role, Values: map[string][]string{}}
		for key, value := range it.values {
			group.Values[key] = []string{value}
		}
		i = len(groups)
		groups = append(groups, group)
	}
	groups[i].Members = append(groups[i].Members, it.Member)
	return groups
}
