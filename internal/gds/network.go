package gds

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/textfile"
)

// NetworkTest gives the options with which a bandwidth test moves data as cuFile would: the NICs,
// the message size, the depth and relaxed ordering. With a nil host, it leaves the NICs out.
func (c *Config) NetworkTest(h *Host) (spec.Spec, error) {
	var test spec.Spec
	for _, p := range c.Check(nil) {
		if p.Severity == result.Error && spoilsNetworkTest(p, h != nil) {
			message := strings.TrimPrefix(p.Key+": "+p.Message, ": ")
			return test, &textfile.Error{File: c.Path, Line: p.Line, Err: errors.New(message)}
		}
	}
	mask, set := c.root.at(keyAccessMask).hexadecimal()
	test = spec.RelaxedOrdering.Set(test, !set || mask&relaxedOrderingBit != 0)
	test = spec.Size.Set(test, []uint64{uint64(c.root.at(keyDirectSize).wholeOr(stockDirectSize)) << 10})
	test = spec.TxDepth.Set(test, int(c.root.at(keyQueueDepth).wholeOr(stockQueueDepth)))
	if h == nil {
		return test, nil
	}
	var names []spec.DeviceName
	for _, entry := range c.addresses() {
		port, err := h.portOf(entry.text)
		if err != nil {
			return test, &textfile.Error{File: c.Path, Line: entry.line, Err: fmt.Errorf("%s: %w", entry.path, err)}
		}
		if name := (spec.DeviceName{Name: port.Device, Port: port.Number}); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if names != nil {
		test = spec.Device.Set(test, names)
	}
	return test, nil
}

// spoilsNetworkTest reports whether a problem concerns what NetworkTest reads.
func spoilsNetworkTest(p Problem, withNICs bool) bool {
	switch p.ID {
	case "access-mask":
		return false // a test has access rights of its own
	case "unknown-key", "misplaced-key":
		return withNICs
	}
	used := []string{"", "properties", "execution", keyDirectSize, keyQueueDepth, keyAccessMask}
	return slices.Contains(used, p.Key) || withNICs && strings.HasSuffix(p.Key, addressList)
}

// addresses gives the general list or, where that is empty, those of all file systems and mounts.
func (c *Config) addresses() []*node {
	entries := c.root.at(keyAddresses).within(array)
	if len(entries) > 0 {
		return entries
	}
	for _, fs := range c.root.at("fs").within(object) {
		entries = append(entries, addressesOf(fs)...)
	}
	return entries
}

// addressesOf gives those of a file system's section and of its mounts.
func addressesOf(fs *node) []*node {
	entries := slices.Clone(fs.at(addressList).within(array))
	for _, mount := range fs.at("mount_table").within(object) {
		entries = append(entries, mount.at(addressList).within(array)...)
	}
	return entries
}
