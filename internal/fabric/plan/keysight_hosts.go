package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"stride/internal/fabric/pattern"
	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// endpoint is one entry of a host's rocev2 list.
type endpoint struct {
	pattern.Flow
	// numbers has an item for each QP, or none for one automatic QP.
	numbers     []int
	ports, dscp values
}

// values is a scalar that holds for all of a flow's QPs, or a list with an item for each.
type values struct {
	items  []int
	scalar bool
}

// of gives a QP's value. Lists hold only where the plan's own QPs are used.
func (v values) of(qp int, listed bool) (value int, given bool) {
	switch {
	case v.scalar:
		return v.items[0], true
	case listed && v.items != nil:
		return v.items[qp], true
	}
	return 0, false
}

func (r *keysightReader) readHosts() {
	nodes := r.hostsNode.Items()
	all := make([]map[string]*tree.Node, len(nodes))
	for i, node := range nodes {
		fields := r.fields(node,
			"name", "address", "prefix", "gateway", "location", "incast", "rocev2", "queue_pair_ids")
		r.ignore(generatorOnly, fields, "location")
		r.ignore(olderPath, fields, "queue_pair_ids")
		r.anyWithoutList = r.anyWithoutList || node.Get("rocev2") == nil
		r.anyWithRole = r.anyWithRole || node.Get("incast") != nil
		name := r.required(node, fields, "name")
		host := Host{Name: r.name(name), Gateway: r.address(fields["gateway"]), PFCPriority: -1}
		if address := r.address(fields["address"]); address.IsValid() {
			bits := uint64(address.BitLen())
			host.Address = netip.PrefixFrom(address, int(r.number(fields["prefix"], 0, bits, bits)))
		}
		if _, taken := r.numbers[strings.ToLower(host.Name)]; taken {
			r.fail(name, "a second host is called %.60q", host.Name)
		}
		r.numbers[strings.ToLower(host.Name)] = i
		r.Hosts = append(r.Hosts, host)
		all[i] = fields
	}
	// An endpoint may name a later host, so all must be known first.
	r.readEndpoints(all)
}

// readEndpoints reads the rocev2 list among each host's fields.
func (r *keysightReader) readEndpoints(hosts []map[string]*tree.Node) {
	var firstList *tree.Node
	for i, fields := range hosts {
		seen := map[int]bool{}
		for _, node := range fields["rocev2"].Items() {
			e, list := r.readEndpoint(i, node)
			if e.To == i || seen[e.To] {
				r.fail(node, "%s sends to %s, which is itself or already listed", r.Hosts[i].Name, r.Hosts[e.To].Name)
			}
			if firstList == nil {
				firstList = list
			} else if list != nil && len(e.numbers) != len(firstList.Items()) {
				r.fail(list, "uneven lists: %d QPs here, and %d on line %d; every endpoint needs as many",
					len(e.numbers), len(firstList.Items()), firstList.Line)
			}
			seen[e.To] = true
			r.endpoints = append(r.endpoints, e)
		}
		role := fields["incast"]
		if role == nil {
			continue
		}
		calledSender := r.choice(role, "tx", "rx") == "tx"
		sends := len(seen) > 0
		if calledSender != sends {
			mismatch := role.Errorf("%s does not match the host's rocev2 list, which decides what it sends", role.Text)
			r.Notes = append(r.Notes, Note{Text: mismatch.Error(), Suspect: true})
		}
	}
}

func (r *keysightReader) readEndpoint(from int, node *tree.Node) (e endpoint, numbers *tree.Node) {
	fields := r.fields(node, "remoteEndpoint", "queuePairValues", "udpSourcePort", "dscp")
	e.Flow = pattern.Flow{From: from, To: r.host(r.required(node, fields, "remoteEndpoint"))}
	e.numbers = r.values(fields["queuePairValues"], 1, maxQPNumber).items
	e.ports = r.values(fields["udpSourcePort"], 1, maxUDPPort)
	e.dscp = r.values(fields["dscp"], 0, maxDSCP)
	qps := max(1, len(e.numbers))
	r.checkLength(fields["udpSourcePort"], e.ports, qps)
	r.checkLength(fields["dscp"], e.dscp, qps)
	if e.numbers == nil {
		return e, nil
	}
	return e, fields["queuePairValues"]
}

func (r *keysightReader) checkLength(node *tree.Node, list values, qps int) {
	if !list.scalar && list.items != nil && len(list.items) != qps {
		r.fail(node, "uneven lists: %d values for %d QPs; give one for each, or a single value without brackets",
			len(list.items), qps)
	}
}

func (r *keysightReader) values(node *tree.Node, low, high uint64) values {
	read := values{scalar: node != nil && node.Kind == tree.Scalar}
	for _, item := range node.Items() {
		read.items = append(read.items, int(r.number(item, low, high, low)))
	}
	return read
}

func (r *keysightReader) address(node *tree.Node) netip.Addr {
	if node == nil {
		return netip.Addr{}
	}
	address, err := netip.ParseAddr(r.text(node))
	if err != nil {
		r.fail(node, "%.60q is not an IPv4 or IPv6 address", node.Text)
	}
	return address.Unmap().WithZone("")
}

// Place gives the rank of each host of a Keysight plan. mappings, such as Host0.1=gpu01/mlx5_0,
// come first. The other hosts take the free hosts in order, and then their further ports.
func (k *Keysight) Place(ranks []Rank, mappings []string) ([]int, error) {
	if len(ranks) < len(k.Hosts) {
		return nil, k.hostsNode.Errorf("the plan has %d hosts, and the run only %d ports; launch more",
			len(k.Hosts), len(ranks))
	}
	byHost := ranksByHost(ranks)
	places := slices.Repeat([]int{-1}, len(k.Hosts))
	used := map[int]bool{}
	load := map[string]int{}
	take := func(host, rank int) {
		places[host] = rank
		used[rank] = true
		load[ranks[rank].Host]++
	}
	for _, mapping := range mappings {
		name, target, _ := strings.Cut(mapping, "=")
		host, known := k.numbers[strings.ToLower(strings.TrimSpace(name))]
		machine, device, _ := strings.Cut(strings.TrimSpace(target), "/")
		own := byHost[strings.ToLower(machine)]
		free := slices.IndexFunc(own, func(rank int) bool { return !used[rank] && ranks[rank].mayBe(device) })
		reason := ""
		switch {
		case machine == "":
			reason = "is not of the form Host0.1=gpu01/mlx5_0"
		case !known:
			reason = "names no host of the plan" + nearest(name, k.names())
		case places[host] >= 0:
			reason = "maps a host of the plan for the second time"
		case own == nil:
			reason = "names no launched host" + nearest(machine, hostsOf(ranks))
		case free < 0:
			reason = "names no active port that is still free; stride probe lists them"
		}
		if reason != "" {
			return nil, &spec.Error{Option: "map", Reason: fmt.Sprintf("%.80q %s", mapping, reason)}
		}
		take(host, own[free])
	}
	// Each pass lets a machine stand for one more of the plan's hosts.
	next := slices.Index(places, -1)
	for share := 1; next >= 0; share++ {
		for rank := 0; rank < len(ranks) && next >= 0; rank++ {
			if !used[rank] && load[ranks[rank].Host] < share {
				take(next, rank)
				next = slices.Index(places, -1)
			}
		}
	}
	return places, nil
}
