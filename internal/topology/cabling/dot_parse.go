package cabling

import (
	"slices"
	"strings"
)

// dotParser reads the DOT language (graphviz.org/doc/info/lang.html) into a dotGraph. After its first
// error it sees only the end of the text, so that the grammar's functions need not pass errors up.
type dotParser struct {
	tokenizer
	graph *dotGraph
	ahead token
	err   error
	depth int
	// function is the one that a "node [function=...]" statement gives the nodes that follow in its braces.
	function string
}

// attribute is a key in lower case, and its value.
type attribute struct{ key, value string }

const maxDotDepth = 32

func (f *Files) readDot(name string, text []byte) error {
	if f.dot == nil {
		f.dot = newDotGraph()
	}
	f.dot.files = append(f.dot.files, name)
	start := place{File: name, Line: 1}
	p := &dotParser{tokenizer: tokenizer{rest: string(text), at: start}, graph: f.dot}
	p.advance()
	for !p.ended() {
		p.readGraph()
	}
	if p.err == nil && len(f.dot.edges) == 0 {
		return start.Errorf(`the graph has no cables, such as "node1":"eth1" -- "leaf1":"swp1"`)
	}
	return p.err
}

func (p *dotParser) ended() bool { return !p.ahead.isWord && p.ahead.sign == "" }

func (p *dotParser) here() place { return place{File: p.at.File, Line: p.ahead.line} }

func (p *dotParser) stop(err error) {
	if p.err == nil && err != nil {
		p.err = err
		p.ahead = token{}
	}
}

func (p *dotParser) want(what string) {
	p.stop(p.here().Errorf("expected %s, and found %s", what, p.ahead))
}

func (p *dotParser) advance() {
	if p.err == nil {
		next, err := p.next()
		p.ahead = next
		p.stop(err)
	}
}

// accept passes over the next token if it is that sign or keyword.
func (p *dotParser) accept(text string) bool {
	found := p.ahead.sign == text || p.ahead.isKeyword(text)
	if found {
		p.advance()
	}
	return found
}

func (p *dotParser) expect(sign string) {
	if !p.accept(sign) {
		p.want(`"` + sign + `"`)
	}
}

func (p *dotParser) word(what string) string {
	var parts []string
	for more := true; more; more = p.accept("+") {
		if !p.ahead.isWord {
			p.want(what)
		}
		parts = append(parts, p.ahead.word)
		p.advance()
	}
	return strings.Join(parts, "")
}

func (p *dotParser) readGraph() {
	p.accept("strict")
	if !p.accept("graph") && !p.accept("digraph") {
		p.want(`"graph"`)
	}
	p.readBraces()
	p.accept(";")
}

// readBraces reads a graph's or subgraph's name, if it has one, and its statements. It lists the nodes in them.
func (p *dotParser) readBraces() (nodes []dotEnd) {
	if p.ahead.isWord {
		p.word("a name")
	}
	p.depth++
	if p.depth > maxDotDepth {
		p.stop(p.here().Errorf("subgraphs are nested deeper than the limit of %d", maxDotDepth))
	}
	outer := p.function
	p.expect("{")
	for !p.ended() && p.ahead.sign != "}" {
		if !p.accept(";") {
			nodes = append(nodes, p.readStatement()...)
		}
	}
	p.expect("}")
	p.function = outer
	p.depth--
	return nodes
}

func (p *dotParser) readStatement() []dotEnd {
	switch {
	case p.accept("node"):
		for _, a := range p.readAttributes() {
			if a.key == "function" {
				p.function = a.value
			}
		}
		return nil
	case p.accept("graph"), p.accept("edge"):
		p.readAttributes()
		return nil
	}
	at := p.here()
	chain := [][]dotEnd{p.readOperand()}
	for p.accept("--") {
		chain = append(chain, p.readOperand())
	}
	attributes := p.readAttributes()
	ends := slices.Concat(chain...)
	p.stop(p.graph.countAttributes(max(len(ends), len(chain)), attributes, at))
	if len(chain) == 1 && p.err == nil {
		for _, end := range chain[0] {
			end.node.describe(attributes)
		}
	}
	for i := 1; i < len(chain) && p.err == nil; i++ {
		p.stop(p.graph.addEdges(chain[i-1], chain[i], attributes, at))
	}
	return ends
}

// readOperand reads a subgraph or a list of nodes. A graph's key=value starts alike, and has no nodes.
func (p *dotParser) readOperand() (ends []dotEnd) {
	if p.accept("subgraph") || p.ahead.sign == "{" {
		return p.readBraces()
	}
	for more := true; more; more = p.accept(",") && p.ahead.isWord {
		at := p.here()
		parts := []string{p.word("a node's name")}
		if p.accept("=") {
			p.word("a value")
			p.accept(",")
			return ends
		}
		if strings.Contains(parts[0], "\n") {
			p.stop(at.Errorf("a name runs over the end of this line; is a quote missing?"))
		}
		for p.accept(":") {
			parts = append(parts, p.word("a port's name"))
		}
		if len(parts) == 1 {
			parts = strings.SplitN(parts[0], ":", 2) // "leaf1:swp1" is often quoted as one
		}
		end := dotEnd{node: p.graph.node(parts[0], p.function, at)}
		if len(parts) > 1 {
			end.port = portName(parts[1])
		}
		ends = append(ends, end)
	}
	return ends
}

// portName is empty for a compass point, which only says where a line is drawn.
func portName(text string) string {
	if slices.Contains([]string{"n", "ne", "e", "se", "s", "sw", "w", "nw", "c", "_"}, text) {
		return ""
	}
	return strings.TrimSpace(text)
}

func (p *dotParser) readAttributes() (attributes []attribute) {
	for p.accept("[") {
		for p.ahead.isWord {
			a := attribute{key: strings.ToLower(p.word("a key"))}
			if p.accept("=") {
				a.value = p.word("a value")
			}
			attributes = append(attributes, a)
			if !p.accept(",") {
				p.accept(";")
			}
		}
		p.expect("]")
	}
	return attributes
}
