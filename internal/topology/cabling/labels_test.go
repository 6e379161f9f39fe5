package cabling

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"stride/internal/topology"
)

// labelled gives a port to each set of labels, which is written as PREFIX and then NAME=VALUE words.
func labelled(prefix string, sets ...string) (ports []Port) {
	for i, set := range sets {
		port := Port{Hosts: []string{fmt.Sprint("n", i)}, Name: "soft0", Labels: map[string]string{"pool": "a"}}
		for word := range strings.FieldsSeq(set) {
			name, value, _ := strings.Cut(word, "=")
			port.Labels[prefix+name] = value
		}
		ports = append(ports, port)
	}
	return ports
}

// above names what each port hangs on, with a star for a group of switches.
func above(l *Layout) string {
	var names []string
	for _, port := range l.Ports {
		if port == topology.NoNode {
			names = append(names, "-")
			continue
		}
		leaf := l.Nodes[l.To(l.Leaving(port)[0]).Node]
		names = append(names, leaf.Name+map[bool]string{true: "*"}[leaf.Group])
	}
	return strings.Join(names, " ")
}

func TestNodeLabelsPlaceHosts(t *testing.T) {
	for _, c := range []struct {
		ports []Port
		want  string
	}{
		{labelled("fabric.topograph.run/tier-", "0=a 1=s", "0=a 1=s", "0=b 1=s"), "a a b"},
		{labelled("network.topology.nvidia.com/", "leaf=a spine=s", "", "leaf=b spine=s"), "a - b"},
		{labelled("topology.k8s.aws/network-node-layer-", "1=c 2=s 3=a", "1=c 2=t 3=u 4=b"), "a b"},
		{labelled("cloud.google.com/gce-topology-", "block=x subblock=a host=1", "block=y subblock=a host=2"), "a* a (2)*"},
		{labelled("oci.oraclecloud.com/rdma.", "local_block_id=a network_block_id=n", "network_block_id=n"), "a* n*"},
	} {
		if l := lay(t, c.ports); above(l) != c.want || !slices.Equal(l.Sources, []string{"node labels"}) {
			t.Errorf("%v gives %q from %v, and not %q", c.ports[0].Labels, above(l), l.Sources, c.want)
		}
	}
	if l := lay(t, labelled("", "", "")); l.Sources != nil {
		t.Errorf("nodes with no such labels have the sources %v", l.Sources)
	}
}

func TestLeavesWithOneParentAreJoinedThroughIt(t *testing.T) {
	l := lay(t, labelled("fabric.topograph.run/tier-", "0=a 1=s", "0=b 1=s"))
	if got := cables(l.Graph); got != "a - s; b - s; n0/soft0 - a; n1/soft0 - b" {
		t.Error(got)
	}
}

func TestAFileOutranksLabels(t *testing.T) {
	l := lay(t, labelled("fabric.topograph.run/tier-", "0=a", "0=b"), "SwitchName=filed Nodes=n[0-1]")
	if above(l) != "filed filed" || len(l.Sources) != 1 {
		t.Errorf("%s, from %v", above(l), l.Sources)
	}
}
