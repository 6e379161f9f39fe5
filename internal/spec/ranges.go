package spec

import (
	"strconv"
	"strings"
	"sync"
)

// longRun is the shortest run of consecutive numbers that is written as a range.
const longRun = 256

type span struct{ first, last int }

// ranges is a list of whole numbers, kept as it was written until a test uses it. Seven bytes of a
// file can stand for 65,536 numbers, and a file can hold many such lists.
type ranges struct {
	spans []span
	count int

	once     sync.Once
	expanded []int
}

func (r *ranges) add(first, last int) {
	r.count += last - first + 1
	if end := len(r.spans) - 1; end >= 0 && r.spans[end].last+1 == first {
		r.spans[end].last = last
		return
	}
	r.spans = append(r.spans, span{first, last})
}

func (r *ranges) values() []int {
	r.once.Do(func() {
		r.expanded = make([]int, 0, r.count)
		for _, s := range r.spans {
			for value := s.first; value <= s.last; value++ {
				r.expanded = append(r.expanded, value)
			}
		}
	})
	return r.expanded
}

func (r *ranges) String() string {
	var text []byte
	write := func(value int, after byte) { text = append(strconv.AppendInt(text, int64(value), 10), after) }
	for _, s := range r.spans {
		if s.last-s.first+1 >= longRun {
			write(s.first, '-')
			write(s.last, ',')
			continue
		}
		for value := s.first; value <= s.last; value++ {
			write(value, ',')
		}
	}
	return strings.TrimSuffix(string(text), ",")
}

// integers reads lists such as 2,4-7.
func integers(low, high int) syntax[[]int] {
	return syntax[[]int]{
		parseRanges: func(text string) (*ranges, error) { return parseRanges(text, low, high) },
		format: func(values []int) string {
			var list ranges
			for _, value := range values {
				list.add(value, value)
			}
			return list.String()
		},
	}
}

func parseRanges(text string, low, high int) (*ranges, error) {
	if err := checkZeroGroup(text); err != nil {
		return nil, err
	}
	list := new(ranges)
	for word := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(word, "-")
		first, firstOK := wholeNumber(strings.TrimSpace(from))
		last := first
		lastOK := firstOK
		if isRange {
			last, lastOK = wholeNumber(strings.TrimSpace(to))
		}
		if !firstOK || !lastOK || first < low || first > last || last > high {
			return nil, wrongValue(strings.TrimSpace(word), "a whole number from %d to %d, or a rising range of them",
				low, high)
		}
		list.add(first, last)
		if list.count > MaxQPs {
			return nil, tooLong(MaxQPs)
		}
	}
	return list, nil
}
