package compare

import (
	"cmp"
	"slices"

	"stride/internal/spec"
)

// pair is a point on two sides. One of them is nil where only the other has it.
type pair struct{ base, other *series }

func (p pair) either() *series { return cmp.Or(p.base, p.other) }

// lineUp pairs series with the same identity first. Of those left, it pairs the ones that ran
// alike although they asked differently, and last those that differ only in how they measured,
// so that the refusal can say why.
func lineUp(base, other []*series) []pair {
	var pairs []pair
	taken := map[*series]bool{}
	for _, s := range base {
		pairs = append(pairs, pair{base: s})
	}
	passes := []func(*series) identity{
		func(s *series) identity { return s.identity },
		func(s *series) identity {
			id := s.identity
			id.options = s.asked.Name()
			return id
		},
		func(s *series) identity { return identity{options: s.asked.Name(), shape: s.shape} },
	}
	for _, bucketOf := range passes {
		buckets := map[identity][]*series{}
		for _, s := range other {
			if !taken[s] {
				buckets[bucketOf(s)] = append(buckets[bucketOf(s)], s)
			}
		}
		for i := range pairs {
			p := &pairs[i]
			if p.other != nil {
				continue
			}
			bucket := buckets[bucketOf(p.base)]
			at := slices.IndexFunc(bucket, func(s *series) bool { return !taken[s] && ranAlike(p.base, s) })
			if at >= 0 {
				p.other = bucket[at]
				taken[bucket[at]] = true
			}
		}
	}
	for _, s := range other {
		if !taken[s] {
			pairs = append(pairs, pair{other: s})
		}
	}
	return slices.DeleteFunc(pairs, func(p pair) bool {
		return (p.base == nil || p.base.abandoned) && (p.other == nil || p.other.abandoned)
	})
}

// ranAlike reports whether each option that one asked for had that value in the other too.
func ranAlike(a, b *series) bool {
	if a.options == b.options {
		return true
	}
	asked := slices.Concat(a.asked.Options(), b.asked.Options())
	return !slices.ContainsFunc(asked, func(option *spec.Option) bool { return a.used(option) != b.used(option) })
}

// used is the value that an option had: as asked, or else as resolved, or else by default.
func (s *series) used(option *spec.Option) string {
	resolved, recorded := s.test.Used(option.Key(), s.size)
	if recorded && !option.In(s.asked) {
		return resolved
	}
	return option.Text(s.asked)
}
