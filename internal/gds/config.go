// Package gds deals with GPUDirect Storage. A Config is a cufile.json, which it checks, writes, or turns
// into the options of a network test. A Job describes a storage benchmark, through cuFile or through host
// memory, and a Bench is one host's share of it. Package storage coordinates the hosts.
package gds

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"stride/internal/result"
	"stride/internal/textfile"
)

// maxBrackets bounds the parser's stack. The stock file has 40.
const maxBrackets = 10_000

// ConfigPath is the file that cuFile reads.
func ConfigPath() string { return cmp.Or(os.Getenv("CUFILE_ENV_PATH_JSON"), "/etc/cufile.json") }

// node is a JSON value and where it stands. A nil node is one that the file leaves out.
type node struct {
	line int
	// name is its key, and path all the keys down to it. A list's items have the list's.
	name, path string
	kind       hujson.Kind
	// text is a scalar, less any quotes.
	text     string
	children []*node
	// commaAfter marks a list or an object that ends with a comma.
	commaAfter bool
}

// Config is a cufile.json.
type Config struct {
	Path string
	root *node
	// syntax is set, and root nil, where the file cannot be parsed.
	syntax *Problem
}

// ReadConfig reads a file. A mistake in its syntax is left for Check to report.
func ReadConfig(path string) (*Config, error) {
	text, err := textfile.Read(path, textfile.CUFile)
	if err != nil {
		return nil, err
	}
	return parseConfig(path, text)
}

func parseConfig(path string, text []byte) (*Config, error) {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return nil, fmt.Errorf("%s: more brackets than the limit of %d for a cufile.json", path, maxBrackets)
	}
	config := &Config{Path: path}
	// The parser wants a last comment to end its line.
	value, err := hujson.Parse(append(text, '\n'))
	if err != nil {
		var line, column int
		// Without a line, the problem is the whole file's.
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column)
		_, reason, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
		message := fmt.Sprintf("not JSON at column %d: %.200s", column, reason)
		config.syntax = &Problem{Line: line, ID: "syntax", Severity: result.Error, Message: message}
		return config, nil
	}
	var ends lineEnds
	for at, b := range text {
		if b == '\n' {
			ends = append(ends, at)
		}
	}
	config.root = ends.convert(value, value.StartOffset, "", "")
	return config, nil
}

// lineEnds holds the offset of each line's end.
type lineEnds []int

func (ends lineEnds) convert(value hujson.Value, offset int, name, path string) *node {
	const longestPath = 200
	before, _ := slices.BinarySearch(ends, offset)
	n := &node{line: before + 1, name: name, path: path[:min(len(path), longestPath)], kind: value.Value.Kind()}
	switch v := value.Value.(type) {
	case hujson.Literal:
		n.text = v.String()
	case *hujson.Array:
		for _, item := range v.Elements {
			n.children = append(n.children, ends.convert(item, item.StartOffset, name, n.path))
			n.commaAfter = item.AfterExtra != nil
		}
	case *hujson.Object:
		for _, member := range v.Members {
			key := ends.convert(member.Name, offset, "", "").text
			child := ends.convert(member.Value, member.Name.StartOffset, key, strings.TrimPrefix(n.path+"."+key, "."))
			n.children = append(n.children, child)
			n.commaAfter = member.Value.AfterExtra != nil
		}
	}
	return n
}

// The kinds of value, beside true, false and null.
const (
	object hujson.Kind = '{'
	array  hujson.Kind = '['
	text   hujson.Kind = '"'
	number hujson.Kind = '0'
)

// at follows keys separated by dots. Of two equal keys the last counts.
func (n *node) at(path string) *node {
	for key := range strings.SplitSeq(path, ".") {
		var found *node
		for _, child := range n.within(object) {
			if child.name == key {
				found = child
			}
		}
		n = found
	}
	return n
}

// within gives the children of a node of that kind.
func (n *node) within(kind hujson.Kind) []*node {
	if n == nil || n.kind != kind {
		return nil
	}
	return n.children
}

func (n *node) isTrue() bool { return n != nil && n.kind == 't' }

func (n *node) isFalse() bool { return n != nil && n.kind == 'f' }

func (n *node) whole() (int64, bool) {
	const exact = 1 << 53 // a float64 holds every whole number up to this
	if n == nil || n.kind != number {
		return 0, false
	}
	value, err := strconv.ParseFloat(n.text, 64)
	return int64(value), err == nil && value >= -exact && value <= exact && value == float64(int64(value))
}

func (n *node) wholeOr(stock int64) int64 {
	if value, ok := n.whole(); ok {
		return value
	}
	return stock
}

func (n *node) hexadecimal() (uint64, bool) {
	if n == nil || n.kind != text {
		return 0, false
	}
	value, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(n.text), "0x"), 16, 32)
	return value, err == nil
}

// shown is a value for a message.
func (n *node) shown() string {
	switch n.kind {
	case object:
		return "an object"
	case array:
		return "a list"
	case text:
		return fmt.Sprintf("%.60q", n.text)
	}
	return fmt.Sprintf("%.60s", n.text)
}
