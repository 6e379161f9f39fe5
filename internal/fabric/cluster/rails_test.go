package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestRails(t *testing.T) {
	for want, hosts := range map[string][]string{
		// Subnets outrank names and order.
		"[[0 3 4] [1 2 5]]": {"x@A y@B", "p@B q@A", "x@A y@B"},
		// One flat subnet, other names on one host, and a NIC missing from another.
		"[[0 2 4] [1 3 5 6]]": {"m0@A m1@A", "r1@A r2@A", "m0@A m1@A", "m1@A"},
		// A subnet for each leaf.
		"[[0 2 4 6] [1 3 5 7]]": {"a@A b@B", "a@A b@B", "a@C b@D", "a@C b@D"},
		"[[0 1 2]]":             {"a@A", "b@A", "c@B"},
		"[[0 2 4] [1 3 5]]":     {"a@A b@B", "a@A b@B", "a@C b@D"},
	} {
		var ports []place
		for host, words := range hosts {
			for word := range strings.FieldsSeq(words) {
				device, subnet, _ := strings.Cut(word, "@")
				ports = append(ports, place{fmt.Sprint(host), device, subnet})
			}
		}
		if got := fmt.Sprint(groupRails(ports)); got != want {
			t.Errorf("%q: got %s, want %s", hosts, got, want)
		}
	}
}
