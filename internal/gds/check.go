package gds

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// Problem is something to know about one line of a cufile.json.
type Problem struct {
	// Line is absent where the matter is something that the file leaves out.
	Line     int             `json:"line,omitempty"`
	ID       string          `json:"id"`
	Severity result.Severity `json:"severity"`
	Key      string          `json:"key,omitempty"`
	Message  string          `json:"message"`
}

type checker struct {
	root       *node
	rules      map[string]rule
	paths      []string
	deviceName *regexp.Regexp
	problems   []Problem
	// addresses holds the well-formed entries of every list, and mounts those of every mount table.
	addresses, mounts []*node
}

func (c *checker) add(n *node, severity result.Severity, id, format string, args ...any) {
	c.problems = append(c.problems, Problem{n.line, id, severity, n.path, fmt.Sprintf(format, args...)})
}

// Check lists the file's problems by line. With a nil host, it judges the file alone.
func (c *Config) Check(host *Host) []Problem {
	if c.syntax != nil {
		return []Problem{*c.syntax}
	}
	check := &checker{root: c.root, rules: rules(), deviceName: deviceNamePattern(), problems: []Problem{}}
	check.paths = slices.Sorted(maps.Keys(check.rules))
	check.section(c.root)
	check.sizes()
	check.slabs()
	check.modes(host)
	if host != nil {
		check.against(host)
	}
	slices.SortStableFunc(check.problems, func(a, b Problem) int { return a.Line - b.Line })
	return check.problems
}

func (c *checker) section(n *node) {
	if !c.is(n, object, "an object in { }") {
		return
	}
	lines := map[string]int{}
	for _, child := range n.children {
		if line, twice := lines[child.name]; twice {
			c.add(child, result.Warning, "duplicate-key", "line %d has this key too, and only one of them can count", line)
		}
		lines[child.name] = child.line
		rule, known := c.rules[child.path]
		switch {
		case strings.Contains(child.name, "."):
			c.add(child, result.Warning, "unknown-key", "cuFile does not split a key at its dots; nest the objects")
		case known:
			rule(c, child)
		case slices.ContainsFunc(c.paths, func(path string) bool { return strings.HasPrefix(path, child.path+".") }):
			c.section(child)
		default:
			c.stray(child, n)
		}
	}
}

// stray reports a key that cuFile does not look for. New releases add keys, so it is no error.
func (c *checker) stray(n, parent *node) {
	var siblings, homes []string
	for _, path := range c.paths {
		if rest, under := strings.CutPrefix(path, strings.TrimPrefix(parent.path+".", ".")); under {
			name, _, _ := strings.Cut(rest, ".")
			siblings = append(siblings, name)
		}
		if at := strings.Index("."+path+".", "."+n.name+"."); at >= 0 {
			homes = append(homes, path[:at+len(n.name)])
		}
	}
	if len(homes) == 0 {
		c.add(n, result.Warning, "unknown-key", "unknown key; the nearest is %s", spec.Nearest(n.name, slices.Compact(siblings)))
		return
	}
	home := slices.MinFunc(homes, func(a, b string) int { return strings.Count(a, ".") - strings.Count(b, ".") })
	message := "cuFile does not read this key here; its place is " + home
	if rule := c.rules[home]; rule != nil {
		trial := &checker{rules: c.rules, deviceName: c.deviceName}
		if rule(trial, n); len(trial.problems) > 0 && trial.problems[0].Severity == result.Error {
			message += ", where " + trial.problems[0].Message
		}
	}
	c.add(n, result.Warning, "misplaced-key", "%s", message)
}

// faulted reports whether one of the values already has an error.
func (c *checker) faulted(keys ...string) bool {
	return slices.ContainsFunc(c.problems, func(p Problem) bool { return p.Severity == result.Error && slices.Contains(keys, p.Key) })
}

func (c *checker) sizes() {
	direct, cache, buffer, batch := c.root.at(keyDirectSize), c.root.at(keyCacheSize), c.root.at(keyBufferSize), c.root.at(keyBatchSize)
	bufferKiB, batchSize := buffer.wholeOr(stockBufferSize), batch.wholeOr(stockBatchSize)
	if kib := direct.wholeOr(stockDirectSize); kib < bufferKiB && !c.faulted(keyDirectSize, keyBufferSize) {
		c.add(cmp.Or(direct, buffer), result.Error, "range", "the largest I/O, %d KiB, is below per_buffer_cache_size_kb, %d", kib, bufferKiB)
	}
	if kib := cache.wholeOr(stockCacheSize); kib < bufferKiB*batchSize && !c.faulted(keyCacheSize, keyBufferSize, keyBatchSize) {
		c.add(cmp.Or(cache, batch, buffer), result.Error, "cache-too-small",
			"a cache of %d KiB holds %d buffers of %d KiB, and a batch has %d; set max_device_cache_size_kb to %d, or lower io_batchsize",
			kib, kib/bufferKiB, bufferKiB, batchSize, bufferKiB*batchSize)
	}
}

func (c *checker) slabs() {
	sizes, counts := c.root.at(keySlabSizes), c.root.at(keySlabCounts)
	if c.faulted(keySlabSizes, keySlabCounts) || sizes == nil {
		return
	}
	if counts != nil && len(counts.children) != len(sizes.children) {
		c.add(counts, result.Error, "slabs", "there are %d counts for %d sizes", len(counts.children), len(sizes.children))
	}
	if !slices.IsSortedFunc(sizes.children, func(a, b *node) int { return cmp.Compare(a.wholeOr(0), b.wholeOr(0)) }) {
		c.add(sizes, result.Error, "slabs", "the sizes must rise")
	}
}

func (c *checker) modes(host *Host) {
	// A list that holds only mistakes has had its errors.
	listed := len(c.addresses) > 0 || slices.ContainsFunc(c.problems, func(p Problem) bool {
		return p.Severity == result.Error && strings.HasSuffix(p.Key, "rdma_dev_addr_list")
	})
	if routing := c.root.at(keyRouting); routing.isTrue() && !listed {
		c.add(routing, result.Error, "routing-without-addresses", "dynamic routing needs the storage NICs in rdma_dev_addr_list or a mount_table")
	}
	const slow = "through host memory, without GPUDirect"
	allow, force := c.root.at(keyAllowCompat), c.root.at(keyForceCompat)
	switch {
	case force.isTrue():
		c.add(force, result.Warning, "compat-mode", "all I/O goes %s", slow)
	case host != nil && host.CompatForced:
		c.add(&node{}, result.Warning, "compat-mode", "CUFILE_FORCE_COMPAT_MODE is set here, so all I/O goes %s", slow)
	case allow.isTrue() && host != nil && !host.NvidiaFS && !c.root.at(keyP2PDMA).isTrue():
		c.add(allow, result.Warning, "compat-mode", "nvidia-fs is not loaded here, so I/O that needs it will succeed %s; set this to false to see it fail", slow)
	case allow.isTrue():
		c.add(allow, result.Warning, "compat-mode", "where the direct path is broken, I/O will succeed %s; set this to false to see it fail", slow)
	}
}
