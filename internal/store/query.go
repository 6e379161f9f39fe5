package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/internal/spec"
)

// Filter picks runs. Test, Host, Device and Label are whole names, in which * stands for any text.
// An empty field picks every run.
type Filter struct {
	// Test is a test's name, or its kind, such as "write bw", "write" or "incast".
	Test, Host, Device, Label string
	// Since is the first moment to include, and Until the first to leave out.
	Since, Until time.Time
	// Limit keeps only so many of the newest.
	Limit int
}

var toLike = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`, `*`, `%`)

// List returns the runs that filter picks, newest first. Each part of the filter reads an index
// that is in order of time, so SQLite merges them and stops at the limit.
func (db *DB) List(filter Filter) ([]Summary, error) {
	return db.newest(filter.Limit, func(limit int) ([]Summary, error) { return db.byStamp(filter, limit) })
}

func (db *DB) byStamp(filter Filter, limit int) ([]Summary, error) {
	args := []any{stamp(filter.Since), stamp(filter.Until), limit}
	during := "true"
	if !filter.Since.IsZero() {
		during += " AND started >= ?1"
	}
	if !filter.Until.IsZero() {
		during += " AND started < ?2"
	}
	var parts []string
	add := func(name, query string) {
		if name == "" {
			return
		}
		match := fmt.Sprintf("= ?%d", len(args)+1)
		if strings.Contains(name, "*") {
			match = fmt.Sprintf(`LIKE ?%d ESCAPE '\'`, len(args)+1)
			name = toLike.Replace(name)
		}
		parts = append(parts, query+" "+match+" AND "+during)
		args = append(args, name)
	}
	const named = "SELECT started, run FROM names WHERE kind = "
	add(filter.Test, named+"'test' AND name")
	add(filter.Host, named+"'host' AND name")
	add(filter.Device, named+"'device' AND name")
	add(filter.Label, "SELECT started, seq AS run FROM runs WHERE label != '' AND label")
	if len(parts) == 0 {
		return db.summaries(during+newestFirst+" LIMIT ?3", args...)
	}
	parts[0] = strings.Replace(parts[0], "SELECT", "SELECT DISTINCT", 1) // a * may match several of a run's names
	matching := strings.Join(parts, " INTERSECT ") + " ORDER BY 1 DESC, 2 DESC LIMIT ?3"
	return db.summaries("seq IN (SELECT run FROM ("+matching+"))"+newestFirst, args...)
}

// pastAnyText is the last code point. A prefix followed by it sorts after all that start with the prefix.
const pastAnyText = "\U0010FFFF"

const newestFirst = " ORDER BY started DESC, seq DESC"

func (db *DB) summaries(where string, args ...any) ([]Summary, error) {
	const columns = `seq, id, started, label, status, verdict, points, tests, hosts, devices`
	rows, err := db.sql.Query(`SELECT `+columns+` FROM runs WHERE `+where, args...)
	if err != nil {
		return nil, db.explain(err)
	}
	defer func() { _ = rows.Close() }()
	found := []Summary{}
	for rows.Next() {
		var s Summary
		var points, tests, hosts, devices sql.RawBytes
		err := rows.Scan(&s.seq, &s.ID, &s.stamp, &s.Label, &s.Status, &s.Verdict, &points, &tests, &hosts, &devices)
		if err != nil {
			return nil, db.explain(err)
		}
		err = errors.Join(
			s.Started.UnmarshalText([]byte(s.stamp)),
			json.Unmarshal(points, &s.Points),
			json.Unmarshal(tests, &s.Tests),
			json.Unmarshal(hosts, &s.Hosts),
			json.Unmarshal(devices, &s.Devices),
		)
		if err != nil {
			s.Damage = db.damaged(s.ID, errors.New("its row in the list of runs cannot be read"))
		}
		found = append(found, s)
	}
	db.noteRunning(found)
	return found, db.explain(rows.Err())
}

// ErrNoRun is wrapped by the error for a name that picks no run, or that could mean several things.
var ErrNoRun = errors.New("no run")

var lastName = regexp.MustCompile(`^(?i:last)(?:~(\d{1,9}))?$`)

// shortestPrefix keeps a label that no run bears, such as "a" or "2", from picking a run by its id.
const shortestPrefix = 4

// IsPosition reports whether name is last or last~N, which Find never reads as a label.
func IsPosition(name string) bool { return lastName.MatchString(name) }

// Find returns the runs that name stands for, oldest first: last or last~N, every run that bears
// it as a label, or else the one run whose id starts with it.
func (db *DB) Find(name string) ([]Summary, error) {
	if match := lastName.FindStringSubmatch(name); match != nil {
		back, _ := strconv.Atoi(match[1])
		found, err := db.List(Filter{Limit: back + 1})
		if err != nil {
			return nil, err
		}
		if len(found) <= back {
			return nil, db.noSuchRun(name)
		}
		return found[back:], nil
	}
	if name == "" {
		return nil, fmt.Errorf("%w has an empty name", ErrNoRun)
	}
	found, err := db.newest(0, func(int) ([]Summary, error) { return db.summaries("label = ?"+newestFirst, name) })
	if err != nil || len(found) > 0 {
		slices.Reverse(found)
		return found, err
	}
	past := name + pastAnyText
	if len(name) < shortestPrefix {
		past = name
	}
	found, err = db.summaries("id BETWEEN ? AND ? ORDER BY id LIMIT 2", name, past)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, db.noSuchRun(name)
	case len(found) > 1 && found[0].ID != name:
		return nil, fmt.Errorf("%w is singled out by %q, which starts both %q and %q; give more of the id",
			ErrNoRun, name, found[0].ID, found[1].ID)
	}
	return found[:1], nil
}

func (db *DB) noSuchRun(name string) error {
	var count int
	var list []byte
	const query = `SELECT count(*), (SELECT json_group_array(DISTINCT label) FROM runs WHERE label != '') FROM runs`
	err := db.sql.QueryRow(query).Scan(&count, &list)
	if err != nil {
		return db.explain(err)
	}
	var labels []string
	hint := "stride history lists them"
	if json.Unmarshal(list, &labels) == nil && len(labels) > 0 && !IsPosition(name) {
		hint = fmt.Sprintf("the nearest label is %q", spec.Nearest(name, labels))
	}
	if count == 0 {
		return fmt.Errorf("%w or file is called %q, and the history in %s is empty", ErrNoRun, name, db.path)
	}
	return fmt.Errorf("%w or file is called %q among the %d in the history; %s", ErrNoRun, name, count, hint)
}
