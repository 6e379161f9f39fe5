package hostlist

import (
	"slices"
	"strings"
)

// InOrder is a list that expands to the hosts in their order. It is compressed where that keeps the order.
func InOrder(hosts []string) string {
	short := Compress(hosts)
	if again, err := Expand(short); err == nil && slices.Equal(again, hosts) {
		return short
	}
	return strings.Join(hosts, ",")
}
