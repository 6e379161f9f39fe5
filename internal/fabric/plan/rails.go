package plan

import (
	"maps"
	"slices"

	"stride/internal/fabric/pattern"
	"stride/internal/spec"
)

// shapes gives the workload's pattern at each of its sizes. It puts a collective's ranks in the order of
// their rails, and those that are alone on theirs last.
func (w *Workload) shapes(ranks []Rank) ([]pattern.Shape, error) {
	if !spec.IsCollective(w.Pattern) {
		return pattern.Shapes(w.Spec, len(w.Ranks))
	}
	byRail := map[int][]int{}
	for _, member := range w.Ranks {
		rail := ranks[member].Rail
		byRail[rail] = append(byRail[rail], member)
	}
	var paired, alone, rails []int
	for _, rail := range slices.Sorted(maps.Keys(byRail)) {
		members := byRail[rail]
		if len(members) == 1 {
			alone = append(alone, members...)
			continue
		}
		paired = append(paired, members...)
		rails = append(rails, len(members))
		w.Rails = append(w.Rails, rail)
	}
	if rails == nil {
		return nil, w.noRail(ranks)
	}
	w.Ranks = slices.Concat(paired, alone)
	return pattern.OnRails(w.Spec, len(w.Ranks), rails)
}

// noRail explains a collective in which no rank has a peer.
func (w *Workload) noRail(ranks []Rank) error {
	first := ranks[w.Ranks[0]]
	elsewhere := slices.IndexFunc(w.Ranks, func(member int) bool { return ranks[member].Host != first.Host })
	if elsewhere < 0 {
		return spec.Pattern.Errorf("%s runs between hosts, and all of the job's ranks are on %s; "+
			"it needs at least 2 hosts, or --launch local for ranks on this machine", w.Pattern, first.Host)
	}
	return spec.Pattern.Errorf("%s keeps to each rail, and no two of the job's ranks share one: "+
		"%s and %s are on different rails; pick ports of one rail, or cross rails with fft3d",
		w.Pattern, first, ranks[w.Ranks[elsewhere]])
}
