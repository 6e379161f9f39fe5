package store

import (
	"cmp"
	"slices"
	"time"
)

// Runs are in order of their time stamps, except for those that were stamped ahead of the clock.
// Such a stamp says nothing, so the run comes right after the newest that was saved before it.

// aheadKind marks, in the table of names, a run whose stamp lay in the future when it or a later
// run was saved. The mark keeps it in its place once the clock has caught up.
const aheadKind = "ahead"

const isAhead = `(started > ?1 OR seq IN (SELECT run FROM names WHERE kind = '` + aheadKind + `'))`

// stamp is a moment as the database holds it.
func stamp(moment time.Time) string { return moment.UTC().Format(timeLayout) }

// markAhead marks the runs whose stamps lie in the future.
func (w *writer) markAhead() {
	w.query(nil, `INSERT OR IGNORE INTO names SELECT seq, ?, '', started FROM runs WHERE started > ?`,
		aheadKind, stamp(time.Now()))
}

// places holds, by seq, the stamp to order a run by in place of its own, which lay in the future.
type places map[int64]string

func (db *DB) places() (places, error) {
	now := stamp(time.Now())
	var needed bool
	err := db.sql.QueryRow(`SELECT EXISTS (SELECT 1 FROM runs WHERE started > ?)
		OR EXISTS (SELECT 1 FROM names WHERE kind = ?)`, now, aheadKind).Scan(&needed)
	if err != nil || !needed {
		return nil, db.explain(err)
	}
	rows, err := db.sql.Query(`SELECT seq, started, `+isAhead+` FROM runs ORDER BY seq`, now)
	if err != nil {
		return nil, db.explain(err)
	}
	defer func() { _ = rows.Close() }()
	found := places{}
	var newest string
	for rows.Next() {
		var seq int64
		var started string
		var ahead bool
		if err := rows.Scan(&seq, &started, &ahead); err != nil {
			return nil, db.explain(err)
		}
		if ahead {
			found[seq] = newest
		} else {
			newest = max(newest, started)
		}
	}
	return found, db.explain(rows.Err())
}

// sortNewestFirst moves the runs from the future to their places.
func (p places) sortNewestFirst(runs []Summary) {
	if len(p) == 0 {
		return
	}
	placeOf := func(run Summary) string {
		if place, ahead := p[run.seq]; ahead {
			return place
		}
		return run.stamp
	}
	slices.SortFunc(runs, func(a, b Summary) int {
		return cmp.Or(cmp.Compare(placeOf(b), placeOf(a)), cmp.Compare(b.seq, a.seq))
	})
}

// noLimit is SQLite's LIMIT for all rows.
const noLimit = -1

// newest returns the newest runs, so many or with 0 all, of those that query finds. query returns
// its runs in falling order of their stamps, up to a limit that may be noLimit.
func (db *DB) newest(limit int, query func(limit int) ([]Summary, error)) ([]Summary, error) {
	places, err := db.places()
	if err != nil {
		return nil, err
	}
	fetch := noLimit
	if limit > 0 {
		fetch = limit + len(places) // each run from the future may drop out of the newest
	}
	runs, err := query(fetch)
	places.sortNewestFirst(runs)
	if limit > 0 && len(runs) > limit {
		runs = runs[:limit]
	}
	return runs, err
}
