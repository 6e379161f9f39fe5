package cluster

import (
	"cmp"
	"maps"
	"slices"
)

// Rails groups the ranks that should reach each other. Ports of different protocols never do.
func (c *Cluster) Rails() [][]int {
	var rails [][]int
	done := map[string]bool{}
	for _, first := range c.Ranks {
		protocol := string(first.Port.Protocol)
		if done[protocol] {
			continue
		}
		done[protocol] = true
		var ports []place
		var numbers []int
		for number, r := range c.Ranks {
			if r.Port.Protocol == first.Port.Protocol {
				ports, numbers = append(ports, place{Host: r.Node.Name, Device: r.Name().String(), Subnet: r.subnet()}), append(numbers, number)
			}
		}
		for _, rail := range groupRails(ports) {
			for i, port := range rail {
				rail[i] = numbers[port]
			}
			rails = append(rails, rail)
		}
	}
	return rails
}

// place is what tells which rail a port is on.
type place struct {
	Host   string
	Device string
	// Subnet is empty where it is not known.
	Subnet string
}

// groupRails sorts ports, which must come in slot order within each host, into the sets that can be
// expected to reach each other. Names differ between hosts, so they come last: a rail is a subnet
// that most hosts have one port in; else a position, on hosts with the usual number of ports.
func groupRails(ports []place) [][]int {
	byHost := map[string][]int{}
	var hosts []string
	for i, port := range ports {
		if byHost[port.Host] == nil {
			hosts = append(hosts, port.Host)
		}
		byHost[port.Host] = append(byHost[port.Host], i)
	}
	rails := railsBySubnet(ports, byHost, hosts)

	usual := commonest(hosts, func(host string) int { return len(byHost[host]) })
	positions := make([][]int, usual)
	positionOfName := map[string]int{}
	for _, host := range hosts {
		if left := byHost[host]; len(left) == usual {
			for position, port := range left {
				positions[position] = append(positions[position], port)
				positionOfName[ports[port].Device] = position
			}
		}
	}
	for _, host := range hosts {
		if left := byHost[host]; len(left) != usual {
			positions = placeByName(positions, left, func(port int) (int, bool) {
				position, known := positionOfName[ports[port].Device]
				return position, known
			})
		}
	}
	rails = append(rails, positions...)
	for _, rail := range rails {
		slices.Sort(rail)
	}
	slices.SortFunc(rails, func(a, b []int) int { return a[0] - b[0] })
	return rails
}

// railsBySubnet takes the ports that it places out of byHost.
func railsBySubnet(ports []place, byHost map[string][]int, hosts []string) [][]int {
	members, shared := map[string][]int{}, map[string]bool{"": true}
	for _, host := range hosts {
		seen := map[string]bool{}
		for _, port := range byHost[host] {
			subnet := ports[port].Subnet
			shared[subnet], seen[subnet] = shared[subnet] || seen[subnet], true
			members[subnet] = append(members[subnet], port)
		}
	}
	maps.DeleteFunc(members, func(subnet string, rail []int) bool { return shared[subnet] || 2*len(rail) <= len(hosts) })
	// A few strays beside one such subnet are a routed network, and belong with the rest.
	if !slices.ContainsFunc(hosts, func(host string) bool { return len(byHost[host]) > 1 }) {
		return nil
	}
	for host, own := range byHost {
		byHost[host] = slices.DeleteFunc(own, func(port int) bool { return members[ports[port].Subnet] != nil })
	}
	rails := slices.Collect(maps.Values(members))
	// A host's ports in other subnets fill the rails that it lacks, in order.
	slices.SortFunc(rails, func(a, b []int) int { return cmp.Compare(ports[a[0]].Subnet, ports[b[0]].Subnet) })
	for i, rail := range rails {
		present := map[string]bool{}
		for _, port := range rail {
			present[ports[port].Host] = true
		}
		for _, host := range hosts {
			if left := byHost[host]; !present[host] && len(left) > 0 {
				rails[i], byHost[host] = append(rails[i], left[0]), left[1:]
			}
		}
	}
	return rails
}

// placeByName puts an unusual host's ports where their names suggest, and the rest in the first free positions.
func placeByName(positions [][]int, own []int, suggested func(port int) (int, bool)) [][]int {
	taken := map[int]bool{}
	var rest []int
	for _, port := range own {
		if position, known := suggested(port); known && !taken[position] {
			positions[position], taken[position] = append(positions[position], port), true
		} else {
			rest = append(rest, port)
		}
	}
	for position := 0; len(rest) > 0; position++ {
		if position == len(positions) {
			positions = append(positions, nil)
		}
		if !taken[position] {
			positions[position], rest = append(positions[position], rest[0]), rest[1:]
		}
	}
	return positions
}
