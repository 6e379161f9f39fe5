package gds

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"stride/internal/result"
)

// Keys that cuFile does not read. New releases add keys, so one is only a warning unless it was
// meant to turn the direct path on.

// vitalKeys are those whose loss leaves some storage without a direct path.
var vitalKeys = []string{addressList, "mount_table", "use_pci_p2pdma", "rdma_write_support", "gds_write_support"}

// printedNames are what gdscheck -p calls some keys, and so what people copy.
var printedNames = map[string]string{"use_compat_mode": "allow_compat_mode", "max_batch_io_size": "io_batchsize"}

const costsDirectPath = ". cuFile ignores it, and the direct path may depend on it"

var wordBreaks = strings.NewReplacer("_", "", "-", "", " ", "")

// closest gives the name that key misspells, or nothing. It allows one edit in four letters, and three at most.
func closest(key string, names []string) string {
	const longest, mostEdits = 64, 3
	if name := printedNames[key]; slices.Contains(names, name) {
		return name
	}
	key = wordBreaks.Replace(strings.ToLower(key[:min(len(key), longest)]))
	found := ""
	fewest := min(len(key)/4, mostEdits) + 1
	for _, name := range names {
		edits := levenshtein.ComputeDistance(key, wordBreaks.Replace(strings.ToLower(name)))
		if edits < fewest {
			found = name
			fewest = edits
		}
	}
	return found
}

// isVital reports whether n, or a key under it, seems to set what the direct path needs.
func isVital(n *node) bool {
	if n.isFalse() {
		return false // as these switches are when left out
	}
	name := n.name[strings.LastIndex(n.name, ".")+1:]
	if closest(name, vitalKeys) != "" || holdsAddresses(n) {
		return true
	}
	return slices.ContainsFunc(n.within(object), isVital)
}

func holdsAddresses(n *node) bool {
	return slices.ContainsFunc(n.within(array), func(entry *node) bool {
		_, err := netip.ParseAddr(entry.text)
		return err == nil || strings.HasPrefix(entry.text, "mlx5_")
	})
}

// unread reports a key that has no effect.
func (c *checker) unread(n *node, id, message string) {
	if isVital(n) {
		c.add(n, result.Error, id, "%s%s", message, costsDirectPath)
		return
	}
	c.add(n, result.Warning, id, "%s", message)
}

// stray reports a key that cuFile does not look for under parent.
func (c *checker) stray(n, parent *node) {
	if home := c.homeOf(n); home != "" {
		message := "cuFile does not read this key here; its place is " + home
		if mistake := c.mistakeAt(home, n); mistake != nil {
			message += ", where " + mistake.Message
		}
		c.unread(n, "misplaced-key", message)
		return
	}
	meant := closest(n.name, c.keysUnder(parent))
	switch meant {
	case "":
		c.unread(n, "unknown-key", "unknown key")
	case "force_compat_mode", "denylist":
		c.unread(n, "unknown-key", "unknown key; the nearest is "+meant+", which turns GPUDirect off")
	default:
		c.unread(n, "unknown-key", "unknown key; the nearest is "+meant)
	}
}

func (c *checker) keysUnder(parent *node) []string {
	var names []string
	for _, path := range c.paths {
		if rest, under := strings.CutPrefix(path, strings.TrimPrefix(parent.path+".", ".")); under {
			name, _, _ := strings.Cut(rest, ".")
			names = append(names, name)
		}
	}
	return slices.Compact(names)
}

// homeOf gives the shallowest place of a known key, or nothing.
func (c *checker) homeOf(n *node) string {
	var homes []string
	for _, path := range c.paths {
		// The denylist's keys are everyday words, and moving one there would turn GPUDirect off.
		if strings.HasPrefix(path, "denylist.") {
			continue
		}
		if at := strings.Index("."+path+".", "."+n.name+"."); at >= 0 {
			homes = append(homes, path[:at+len(n.name)])
		}
	}
	if homes == nil {
		return ""
	}
	return slices.MinFunc(homes, func(a, b string) int { return strings.Count(a, ".") - strings.Count(b, ".") })
}

// mistakeAt gives the error that n would have in that place, or nil.
func (c *checker) mistakeAt(path string, n *node) *Problem {
	scratch := &checker{rules: c.rules, deviceName: c.deviceName}
	if rule := c.rules[path]; rule != nil {
		rule(scratch, n)
	}
	i := slices.IndexFunc(scratch.problems, func(p Problem) bool { return p.Severity == result.Error })
	if i < 0 {
		return nil
	}
	return &scratch.problems[i]
}
