package gds

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"stride/internal/result"
)

// is reports whether n is of a kind, and says so if it is not.
func (c *checker) is(n *node, kind hujson.Kind, wanted string) bool {
	switch {
	case c.placeholder(n):
		return false
	case n.kind != kind:
		c.add(n, result.Error, "type", "%s is not %s", n.shown(), wanted)
		return false
	case n.commaAfter:
		c.add(n.children[len(n.children)-1], result.Warning, "trailing-comma",
			"the comma after this is not JSON, and cuFile may refuse it")
	}
	return true
}

// placeholder reports whether n is a value that a template left to be filled in, and says so if it is.
func (c *checker) placeholder(n *node) bool {
	hasMarks := strings.ContainsAny(n.text, "<>") || strings.Contains(n.text, "${") || strings.Contains(n.text, "{{")
	isFiller := slices.Contains([]string{"changeme", "x.x.x.x", "..."}, strings.ToLower(n.text))
	found := n.kind == text && (hasMarks || isFiller)
	if found {
		c.add(n, result.Error, "placeholder", "%s is a placeholder; put the real value in", n.shown())
	}
	return found
}

func (c *checker) onOff(n *node) {
	if !n.isTrue() {
		c.is(n, 'f', "true or false, without quotes")
	}
}

func (c *checker) word(n *node) { c.is(n, text, "text in quotes") }

func between(low, high, multiple int64) rule {
	return func(c *checker, n *node) {
		if !c.is(n, number, "a number, without quotes") {
			return
		}
		switch value, whole := n.whole(); {
		case !whole:
			c.add(n, result.Error, "range", "%s is not a whole number in range", n.shown())
		case value < low && high == unbounded:
			c.add(n, result.Error, "range", "%d is below %d", value, low)
		case value < low || value > high:
			c.add(n, result.Error, "range", "%d is outside %d to %d", value, low, high)
		case value%multiple != 0:
			c.add(n, result.Error, "alignment",
				"%d is not a multiple of %d; use %d", value, multiple, (value/multiple+1)*multiple)
		}
	}
}

func oneOf(choices ...string) rule {
	return func(c *checker, n *node) {
		if !c.is(n, text, "text in quotes") || slices.Contains(choices, n.text) {
			return
		}
		sameLetters := func(choice string) bool { return strings.EqualFold(choice, n.text) }
		if i := slices.IndexFunc(choices, sameLetters); i >= 0 {
			c.add(n, result.Warning, "letter-case", "cuFile spells %s as %q", n.shown(), choices[i])
			return
		}
		c.add(n, result.Error, "unknown-value", "%s is not one of %s", n.shown(), strings.Join(choices, ", "))
	}
}

func listOf(item rule) rule {
	return func(c *checker, n *node) {
		if c.is(n, array, "a list in [ ]") {
			for _, child := range n.children {
				item(c, child)
			}
		}
	}
}

func (c *checker) hexadecimal(n *node) (uint64, bool) {
	const wanted = `32 bits of hexadecimal in quotes, such as "0x1f"`
	if !c.is(n, text, wanted) {
		return 0, false
	}
	value, ok := n.hexadecimal()
	if !ok {
		c.add(n, result.Error, "type", "%s is not %s", n.shown(), wanted)
	}
	return value, ok
}

// The bits of rdma_access_mask.
var accessBits = []string{"local write", "remote write", "remote read", "atomics", "relaxed ordering"}

const (
	storageBits        = 0b111
	relaxedOrderingBit = 1 << 4
)

func (c *checker) accessMask(n *node) {
	mask, ok := c.hexadecimal(n)
	if !ok {
		return
	}
	var states []string
	for bit, name := range accessBits {
		states = append(states, fmt.Sprintf("%s %s", name, []string{"off", "on"}[mask>>bit&1]))
	}
	c.add(n, result.Info, "access-mask", "%#x is %s", mask, strings.Join(states, ", "))
	if mask&^stockAccessMask != 0 {
		c.add(n, result.Warning, "access-mask", "the bits %#x mean nothing", mask&^stockAccessMask)
	}
	if mask&storageBits != storageBits {
		c.add(n, result.Error, "access-mask",
			"storage needs local and remote write to fill GPU memory, and remote read to save it; "+
				"use \"%#x\"", mask|storageBits)
	}
}

func (c *checker) address(n *node) {
	if !c.is(n, text, "an address in quotes") {
		return
	}
	addr, err := netip.ParseAddr(n.text)
	// libcufile also takes a list of device names.
	if err == nil && !addr.IsUnspecified() || c.deviceName.MatchString(n.text) {
		c.addresses = append(c.addresses, n)
	} else {
		c.add(n, result.Error, "address", "%s is neither an IP address nor an RDMA device's name", n.shown())
	}
}

func deviceNamePattern() *regexp.Regexp {
	return regexp.MustCompile(`^[a-z][a-z0-9_]*[0-9][a-z0-9_]*$`)
}

func (c *checker) mountTable(n *node) {
	if !c.is(n, object, "an object of mount points") {
		return
	}
	for _, mount := range n.children {
		if !c.placeholder(&node{line: mount.line, path: n.path, kind: text, text: mount.name}) {
			c.mounts = append(c.mounts, mount)
		}
		if !c.is(mount, object, "an object with "+addressList) {
			continue
		}
		c.duplicates(mount)
		for _, entry := range mount.children {
			if entry.name == addressList {
				c.rules[keyAddresses](c, entry)
			} else if !c.full() {
				c.unread(entry, "unknown-key", "unknown key; a mount has only "+addressList)
			}
		}
	}
}
