package locate

import "iter"

// FewRounds is the length of a scan that is not full. Each port then meets three peers, which
// tells a bad port from a bad partner.
const FewRounds = 3

// Pair is two ports that test each other, one way and then the other.
type Pair struct{ A, B int }

// roundRobin is one round of a tournament among members, by the circle method: an even
// number leaves the last member fixed, and an odd number leaves one out.
func roundRobin(members []int, round int) []Pair {
	circle := roundsToMeet(len(members))
	pairs := make([]Pair, 0, len(members)/2)
	if len(members)%2 == 0 {
		pairs = append(pairs, Pair{members[round], members[circle]})
	}
	for i := 1; i <= circle/2; i++ {
		pairs = append(pairs, Pair{members[(round+i)%circle], members[(round-i+circle)%circle]})
	}
	return pairs
}

// roundsToMeet is the number of rounds in which n members all meet.
func roundsToMeet(n int) int { return n - 1 + n%2 }

// spread picks the i-th of wanted rounds out of all, far apart so that near and distant ports meet.
func spread(i, wanted, all int) (round int, ok bool) {
	wanted = min(wanted, all)
	if i >= wanted {
		return 0, false
	}
	return i * all / wanted, true
}

// Schedule yields the sweep's rounds. No port is in two pairs of a round, and all rails run at once.
func Schedule(rails [][]int, config Config) iter.Seq[[]Pair] {
	return func(yield func([]Pair) bool) {
		for i := 0; ; i++ {
			var pairs []Pair
			for _, rail := range rails {
				round, ok := spread(i, config.Rounds, roundsToMeet(len(rail)))
				if ok && len(rail) > 1 {
					pairs = append(pairs, roundRobin(rail, round)...)
				}
			}
			if len(pairs) == 0 {
				break
			}
			if !yield(pairs) {
				return
			}
		}
		if config.CrossRail && len(rails) > 1 {
			crossRail(rails, config.Rounds, yield)
		}
	}
}

// crossRail pairs the rails themselves, and slides each along the other.
func crossRail(rails [][]int, rounds int, yield func([]Pair) bool) {
	numbers := make([]int, len(rails))
	for i := range numbers {
		numbers[i] = i
	}
	for turn := range roundsToMeet(len(rails)) {
		for i := 0; ; i++ {
			var pairs []Pair
			for _, couple := range roundRobin(numbers, turn) {
				short := rails[couple.A]
				long := rails[couple.B]
				if len(short) > len(long) {
					short, long = long, short
				}
				shift, ok := spread(i, rounds, len(long))
				for k := 0; ok && k < len(short); k++ {
					pairs = append(pairs, Pair{short[k], long[(k+shift+1)%len(long)]})
				}
			}
			if len(pairs) == 0 {
				break
			}
			if !yield(pairs) {
				return
			}
		}
	}
}
