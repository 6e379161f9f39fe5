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
		used := p.Key == "" || slices.Contains([]string{"properties", "execution", keyDirectSize, keyQueueDepth, keyAccessMask}, p.Key) ||
			h != nil && strings.HasSuffix(p.Key, "rdma_dev_addr_list")
		if used && p.Severity == result.Error {
			return test, &textfile.Error{File: c.Path, Line: p.Line, Err: errors.New(strings.TrimPrefix(p.Key+": "+p.Message, ": "))}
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

// addresses gives the general list or, where that is empty, those of all file systems and mounts.
func (c *Config) addresses() []*node {
	const key = "rdma_dev_addr_list"
	entries := c.root.at(keyAddresses).within(array)
	if len(entries) > 0 {
		return entries
	}
	for _, fs := range c.root.at("fs").within(object) {
		entries = append(entries, fs.at(key).within(array)...)
		for _, mount := range fs.at("mount_table").within(object) {
			entries = append(entries, mount.at(key).within(array)...)
		}
	}
	return entries
}
