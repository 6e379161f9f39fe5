package gds

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"stride/internal/result"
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

// checker walks a cufile.json, and gathers its problems.
type checker struct {
	root       *node
	rules      map[string]rule
	paths      []string
	deviceName *regexp.Regexp
	problems   []Problem
	// addresses holds the well-formed entries of every list, and mounts those of every mount table.
	addresses, mounts []*node
}

// maxProblems bounds the work on a file that is no cufile.json at all.
const maxProblems = 1000

func (c *checker) full() bool { return len(c.problems) >= maxProblems }

func (c *checker) add(n *node, severity result.Severity, id, format string, args ...any) {
	if c.full() {
		return
	}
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
	check.directPath(host)
	if host != nil {
		check.against(host)
	}
	slices.SortStableFunc(check.problems, func(a, b Problem) int { return a.Line - b.Line })
	if check.full() {
		message := fmt.Sprintf("the check stopped at %d problems; mend these, and check again", maxProblems)
		return append(check.problems, Problem{ID: "too-many", Severity: result.Error, Message: message})
	}
	return check.problems
}

func (c *checker) section(n *node) {
	if !c.is(n, object, "an object in { }") {
		return
	}
	c.duplicates(n)
	for _, child := range n.children {
		if c.full() {
			return
		}
		rule, known := c.rules[child.path]
		switch {
		case strings.Contains(child.name, "."):
			c.unread(child, "unknown-key", "cuFile does not split a key at its dots; nest the objects")
		case known:
			rule(c, child)
		case slices.ContainsFunc(c.paths, func(path string) bool { return strings.HasPrefix(path, child.path+".") }):
			c.section(child)
		default:
			c.stray(child, n)
		}
	}
}

func (c *checker) duplicates(n *node) {
	latest := map[string]*node{}
	for _, child := range n.children {
		if earlier := latest[child.name]; earlier != nil && !c.full() {
			severity := result.Warning
			if isVital(earlier) || isVital(child) {
				severity = result.Error
			}
			c.add(child, severity, "duplicate-key", "line %d has this key too, and only one of them can count",
				earlier.line)
		}
		latest[child.name] = child
	}
}

// faulted reports whether one of the values already has an error, or may have gone unchecked.
func (c *checker) faulted(keys ...string) bool {
	return c.full() || slices.ContainsFunc(c.problems, func(p Problem) bool {
		return p.Severity == result.Error && slices.Contains(keys, p.Key)
	})
}

func (c *checker) sizes() {
	direct := c.root.at(keyDirectSize)
	cache := c.root.at(keyCacheSize)
	buffer := c.root.at(keyBufferSize)
	batch := c.root.at(keyBatchSize)
	bufferKiB := buffer.wholeOr(stockBufferSize)
	batchSize := batch.wholeOr(stockBatchSize)
	if kib := direct.wholeOr(stockDirectSize); kib < bufferKiB && !c.faulted(keyDirectSize, keyBufferSize) {
		c.add(cmp.Or(direct, buffer), result.Error, "range",
			"the largest I/O, %d KiB, is below per_buffer_cache_size_kb, %d", kib, bufferKiB)
	}
	kib := cache.wholeOr(stockCacheSize)
	if kib < bufferKiB*batchSize && !c.faulted(keyCacheSize, keyBufferSize, keyBatchSize) {
		c.add(cmp.Or(cache, batch, buffer), result.Error, "cache-too-small",
			"a cache of %d KiB holds %d buffers of %d KiB, and a batch has %d; "+
				"set max_device_cache_size_kb to %d, or lower io_batchsize",
			kib, kib/bufferKiB, bufferKiB, batchSize, bufferKiB*batchSize)
	}
}

func (c *checker) slabs() {
	sizes := c.root.at(keySlabSizes)
	counts := c.root.at(keySlabCounts)
	if c.faulted(keySlabSizes, keySlabCounts) || sizes == nil {
		return
	}
	if counts != nil && len(counts.children) != len(sizes.children) {
		c.add(counts, result.Error, "slabs", "there are %d counts for %d sizes",
			len(counts.children), len(sizes.children))
	}
	if !slices.IsSortedFunc(sizes.children, func(a, b *node) int { return cmp.Compare(a.wholeOr(0), b.wholeOr(0)) }) {
		c.add(sizes, result.Error, "slabs", "the sizes must rise")
	}
}
