package inventory

import (
	"fmt"
	"strings"
	"testing"

	"stride/internal/rdma"
)

// A port is written device@subnet@slot@protocol, and with a leading ! if it does not work.
func TestGroupRails(t *testing.T) {
	for name, c := range map[string]struct {
		hosts []string
		want  string
	}{
		"subnets outrank names and order": {[]string{"x@A y@B", "p@B q@A", "x@A y@B"}, "[[0 3 4] [1 2 5]]"},
		"one subnet, and a NIC gone": {
			[]string{"m0@A m1@A", "r1@A r2@A", "m0@A m1@A", "m1@A"}, "[[0 2 4] [1 3 5 6]]"},
		"a subnet for each leaf": {[]string{"a@A b@B", "a@A b@B", "a@C b@D", "a@C b@D"}, "[[0 2 4 6] [1 3 5 7]]"},
		"one port each":          {[]string{"a@A", "b@A", "c@B"}, "[[0 1 2]]"},
		"a stray address":        {[]string{"a@A b@X", "a@A b@A", "a@A b@A"}, "[[0 2 4] [1 3 5]]"},
		"the first host strays":  {[]string{"a@X b@Y", "a@A b@B", "a@B b@A"}, "[[0 2 5] [1 3 4]]"},
		"a dead port holds its place": {
			[]string{"!p q r", "a b c", "a b c"}, "[[0 3 6] [1 4 7] [2 5 8]]"},
		"names shift where a NIC is gone": {
			[]string{"a@@2 b@@3", "a@@1 b@@2 c@@3", "a@@1 b@@2 c@@3"}, "[[2 5] [0 3 6] [1 4 7]]"},
		"an extra port comes first": {
			[]string{"a@@0 b@@1 c@@2", "a@@1 b@@2", "a@@1 b@@2"}, "[[1 3 5] [2 4 6] [0]]"},
		"protocols never mix": {[]string{"a@@@ib b@@@roce", "a@@@roce b@@@ib"}, "[[0 3] [1 2]]"},
	} {
		var ports []RailPort
		for host, words := range c.hosts {
			for word := range strings.FieldsSeq(words) {
				word, dead := strings.CutPrefix(word, "!")
				parts := strings.Split(word+"@@@", "@")
				ports = append(ports, RailPort{
					FabricPort: FabricPort{Device: parts[0], Port: 1, Slot: parts[2], Works: !dead},
					Host:       fmt.Sprint(host), Subnet: parts[1], Protocol: rdma.Protocol(parts[3]),
				})
			}
		}
		if got := fmt.Sprint(GroupRails(ports)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestATieGoesToTheHigherCount(t *testing.T) {
	own := func(count int) int { return count }
	if tie, most := Commonest([]int{8, 7}, own), Commonest([]int{8, 7, 7}, own); tie != 8 || most != 7 {
		t.Errorf("got %d and %d", tie, most)
	}
}
