package main

import (
	"fmt"
	"math"
	"os"
	"time"
)

// row is one comparison. Each round gives one ratio, of the subject's figure to the reference's.
type row struct {
	name, title, unit  string
	subject, reference side
	// against names the reference.
	against string
	// perftest, if set, is measured once and shown beside a reference that is not perftest.
	perftest side
	target   target
	// inLab rows are measured inside a guest, where rxe0 is.
	inLab bool
	// scan, if set, makes it a row of the scan's table, which needs only a name and a title besides.
	scan *scanRow
	// monitor does the same for the monitor's table.
	monitor *monitorRow
}

// side makes one run and gives its figure.
type side func(*rig) (float64, error)

// exactly is a reference that needs no run, such as a modelled rate.
func exactly(value float64) side { return func(*rig) (float64, error) { return value, nil } }

// times converts a side's unit.
func (s side) times(factor float64) side {
	return func(b *rig) (float64, error) {
		value, err := s(b)
		return value * factor, err
	}
}

// target bounds the ratio.
type target struct {
	low, high float64
	text      string
}

func atLeast(ratio float64) target { return target{ratio, math.Inf(1), fmt.Sprintf("≥ %gx", ratio)} }
func atMost(ratio float64) target  { return target{0, ratio, fmt.Sprintf("≤ %gx", ratio)} }
func within(percent float64) target {
	return target{1 - percent/100, 1 + percent/100, fmt.Sprintf("± %g%%", percent)}
}

var rows []row

// register is called from each comparison's init.
func register(more ...row) { rows = append(rows, more...) }

// samples holds a row's figures, by round. It crosses from the guest as JSON.
type samples struct {
	Subject, Reference []float64
	Perftest           float64
	Failure            string
}

// measure goes through all rows once a round, so that a busy minute spoils one pair of each rather
// than every pair of one. The two sides take turns to go first.
func (b *rig) measure(rows []row, rounds int) []samples {
	results := make([]samples, len(rows))
	for round := 0; round < rounds && len(rows) > 0; round++ {
		b.outcomes = nil
		for i, r := range rows {
			if results[i].Failure != "" {
				continue
			}
			started := time.Now()
			if err := b.measureOnce(r, round, &results[i]); err != nil {
				results[i].Failure = err.Error()
			}
			fmt.Fprintf(os.Stderr,
				"round %d of %d: %s took %.1f s\n", round+1, rounds, r.name, time.Since(started).Seconds())
		}
	}
	return results
}

func (b *rig) measureOnce(r row, round int, into *samples) (err error) {
	sides := [2]side{r.subject, r.reference}
	var figures [2]float64
	for _, i := range []int{round % 2, 1 - round%2} {
		if figures[i], err = sides[i](b); err != nil {
			return err
		}
		if !(figures[i] > 0) {
			return fmt.Errorf("a run gave the figure %g", figures[i])
		}
	}
	into.Subject = append(into.Subject, figures[0])
	into.Reference = append(into.Reference, figures[1])
	if round == 0 && r.perftest != nil {
		into.Perftest, err = r.perftest(b)
	}
	return err
}
