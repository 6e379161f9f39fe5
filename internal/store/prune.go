package store

import (
	"bytes"
	"errors"
)

// keys names the members to keep of a JSON object, or of each object in an array, and what to keep
// of each of them. A nil value keeps all.
type keys map[string]keys

// pruner cuts compact JSON, as SQLite writes it, down to some keys in one pass. It skips the rest
// unchecked, which is many times faster than encoding/json; what it keeps is checked when it is decoded.
type pruner struct {
	// rest is what is still to read.
	rest, out []byte
}

var errNotCompact = errors.New("not compact JSON")

// prune returns what kept keeps of a document. The result lasts until the next call.
func (p *pruner) prune(document []byte, kept keys) ([]byte, error) {
	p.rest = document
	p.out = p.out[:0]
	if !p.value(kept) || len(p.rest) > 0 {
		return nil, errNotCompact
	}
	return p.out, nil
}

func (p *pruner) value(kept keys) (ok bool) {
	switch {
	case kept != nil && p.take('{'):
		return p.list('{', '}', func() bool { return p.member(kept) })
	case kept != nil && p.take('['):
		return p.list('[', ']', func() bool { return p.element(kept) })
	}
	value := p.skip()
	p.out = append(p.out, value...)
	return len(value) > 0
}

// list reads the items of an object or array. Each that is kept leaves a comma behind it.
func (p *pruner) list(opening, closing byte, item func() bool) (ok bool) {
	p.out = append(p.out, opening)
	for first := true; !p.take(closing); first = false {
		separated := first || p.take(',')
		if !separated || !item() {
			return false
		}
	}
	p.out = append(bytes.TrimSuffix(p.out, []byte(",")), closing)
	return true
}

// element takes no array for an element, so that only the keys decide how deep the pruner goes.
func (p *pruner) element(kept keys) (ok bool) {
	ok = !p.take('[') && p.value(kept)
	p.out = append(p.out, ',')
	return ok
}

func (p *pruner) member(kept keys) (ok bool) {
	quoted := p.skip()
	isString := len(quoted) >= 2 && quoted[0] == '"' && quoted[len(quoted)-1] == '"'
	if !isString || !p.take(':') {
		return false
	}
	inner, wanted := kept[string(quoted[1:len(quoted)-1])]
	if !wanted {
		return len(p.skip()) > 0
	}
	p.out = append(p.out, quoted...)
	p.out = append(p.out, ':')
	ok = p.value(inner)
	p.out = append(p.out, ',')
	return ok
}

func (p *pruner) take(c byte) bool {
	if len(p.rest) == 0 || p.rest[0] != c {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

// skip returns the next key or value, or nothing where the text ends within it.
func (p *pruner) skip() []byte {
	text := p.rest
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']', ',', ':':
			if depth == 0 {
				p.rest = text[i:]
				return text[:i]
			}
			if text[i] == '}' || text[i] == ']' {
				depth--
			}
		}
	}
	return nil
}
