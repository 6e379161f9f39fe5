package logs

import (
	"errors"
	"math"
	"slices"
	"strings"
)

// Tests that write to one file at once leave rows that no reader can give back to their owners.

var errMixed = errors.New("two tests are mixed here, so it is not known whose figures these are; " +
	"give each test its own file, or a prefix such as pdsh's on every line")

// mayStillPrint reports whether a run may have been alive when the next one's title came. One that
// has ended is followed by two rules: its own last, and the next one's first.
func (t *transcript) mayStillPrint() bool {
	ended := len(t.rows) > 0 && t.rulesAfterRows >= 2
	return !ended && t.failure == "" && !t.isSilentServer()
}

// mixedAt returns a line on which the run shows rows of another test, or 0.
func (t *transcript) mixedAt() int {
	if len(t.rows) < 2 {
		return 0
	}
	var mixed bool
	switch {
	case t.ends == 2:
		mixed = t.endsAreOfTwoTests()
	case t.hasBothEnds():
		// The other end of the same test accounts for any further rows.
	case strings.HasSuffix(t.program(), "_lat") && !t.sizesAll(differ):
		mixed = true // only a bandwidth test prints a size again
	case t.beside == nil:
		// No other run was printing.
	case len(t.beside.rows) == 0:
		mixed = !t.sizesAll(double) // anything but a sweep of -a may hold the other run's row
	case t.sizesAll(equal):
		mixed = t.alternatesWith(t.beside.rows[len(t.beside.rows)-1])
	default:
		mixed = !t.sizesAll(rise)
	}
	if !mixed {
		return 0
	}
	return t.rows[0].line
}

func differ(size, next float64) bool { return next != size }
func double(size, next float64) bool { return next == 2*size }
func equal(size, next float64) bool  { return next == size }
func rise(size, next float64) bool   { return next > size }

// sizesAll reports whether each row's size and the next row's are so related.
func (t *transcript) sizesAll(related func(size, next float64) bool) bool {
	for i := 1; i < len(t.rows); i++ {
		if !related(t.rows[i-1].figure(size).value, t.rows[i].figure(size).value) {
			return false
		}
	}
	return true
}

// endsAreOfTwoTests reports whether two banners that came together are those of two connections.
func (t *transcript) endsAreOfTwoTests() bool {
	if len(t.local) >= 2 && len(t.remote) >= 2 {
		return !slices.Contains(t.local, t.remote[0]) && !slices.Contains(t.remote, t.local[0])
	}
	// Without addresses, a server is known by its own words or by its figure.
	first := t.rows[0]
	second := t.rows[1]
	sameSize := first.cell(size) == second.cell(size)
	return !t.waited && sameSize && !first.isNear(second)
}

// alternatesWith reports whether the rows keep going back to the figure of another run.
func (t *transcript) alternatesWith(other row) bool {
	switches := 0
	for i := 1; i < len(t.rows); i++ {
		before := t.rows[i-1]
		after := t.rows[i]
		changesSide := before.isNear(other) != after.isNear(other)
		if changesSide && !before.isNear(after) {
			switches++
		}
	}
	// A rare dip is the link's own.
	return switches > 0 && 2*switches >= len(t.rows)
}

// isNear reports whether two rows' main figures lie within a fifth of the larger.
func (r row) isNear(other row) bool {
	column := average
	if r.table.isOfLatency() {
		column = mean
	}
	a := r.figure(column).value
	b := other.figure(column).value
	return math.Abs(a-b) <= max(a, b)/5
}
