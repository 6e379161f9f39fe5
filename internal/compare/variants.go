package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// traits describes, in a fixed order, all that can keep two series of one name and size apart.
func (s *series) traits() []string {
	memory := "host memory"
	if s.onGPU {
		memory = "GPU memory"
	}
	verified := "not verified"
	if s.verified {
		verified = "verified"
	}
	layout := ""
	if s.mixesRails {
		layout = "not by rail"
	}
	return []string{
		layout,
		s.traffic,
		memory,
		s.dataDirect,
		verified,
		s.latencyKind,
		cmp.Or(s.unknown, "no unknown options"),
		fmt.Sprintf("%d ranks", s.ranks),
		fmt.Sprintf("%d flows", s.flows),
		fmt.Sprintf("%d QPs", s.qps),
		fmt.Sprintf("measurement %d", s.nth+1),
	}
}

// variants says for each pair what sets it apart from the others of its name and size.
func variants(pairs []pair) []string {
	type row struct {
		test string
		size uint64
	}
	sameName := map[row][]int{}
	for i, p := range pairs {
		key := row{p.either().test.Name, p.either().size}
		sameName[key] = append(sameName[key], i)
	}
	found := make([]string, len(pairs))
	for _, indexes := range sameName {
		if len(indexes) < 2 {
			continue
		}
		group := make([]*series, len(indexes))
		for n, i := range indexes {
			group[n] = pairs[i].either()
		}
		for n, variant := range tellApart(group) {
			found[indexes[n]] = variant
		}
	}
	return found
}

// tellApart describes each series by the options and traits that not all of them have.
func tellApart(group []*series) []string {
	descriptions := make([][]string, len(group))
	holders := map[string]int{}
	for i, s := range group {
		for _, option := range s.asked.Options() {
			descriptions[i] = append(descriptions[i], option.Key()+"="+option.Text(s.asked))
		}
		descriptions[i] = append(descriptions[i], s.traits()...)
		for _, word := range descriptions[i] {
			holders[word]++
		}
	}
	names := make([]string, len(group))
	for i, words := range descriptions {
		words = slices.DeleteFunc(words, func(word string) bool { return word == "" || holders[word] == len(group) })
		names[i] = cmp.Or(strings.Join(words, ", "), "default options")
	}
	return names
}
