package store

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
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
	args := []any{filter.Since.UTC().Format(timeLayout), pastAnyText, cmp.Or(filter.Limit, -1)}
	if !filter.Until.IsZero() {
		args[1] = filter.Until.UTC().Format(timeLayout)
	}
	const during = "started >= ?1 AND started < ?2"
	var parts []string
	add := func(name, query string) {
		if name == "" {
			return
		}
		match := fmt.Sprintf("= ?%d", len(args)+1)
		if strings.Contains(name, "*") {
			match, name = fmt.Sprintf(`LIKE ?%d ESCAPE '\'`, len(args)+1), toLike.Replace(name)
		}
		parts, args = append(parts, query+" "+match+" AND "+during), append(args, name)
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
	return db.summaries("seq IN (SELECT run FROM ("+strings.Join(parts, " INTERSECT ")+" ORDER BY 1 DESC, 2 DESC LIMIT ?3))"+newestFirst, args...)
}

const pastAnyText = "\U0010FFFF"

const newestFirst = " ORDER BY started DESC, seq DESC"

func (db *DB) summaries(where string, args ...any) ([]Summary, error) {
	rows, err := db.sql.Query(`SELECT id, started, label, status, verdict, points, tests, hosts, devices FROM runs WHERE `+where, args...)
	if err != nil {
		return nil, db.explain(err)
	}
	defer func() { _ = rows.Close() }()
	found := []Summary{}
	for rows.Next() {
		var s Summary
		var started, tests, hosts, devices sql.RawBytes
		if err := rows.Scan(&s.ID, &started, &s.Label, &s.Status, &s.Verdict, &s.Points, &tests, &hosts, &devices); err != nil {
			return nil, db.explain(err)
		}
		err := errors.Join(s.Started.UnmarshalText(started),
			json.Unmarshal(tests, &s.Tests), json.Unmarshal(hosts, &s.Hosts), json.Unmarshal(devices, &s.Devices))
		if err != nil {
			return nil, db.explain(fmt.Errorf("run %q: %w", s.ID, err))
		}
		found = append(found, s)
	}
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
		found, err := db.summaries("true"+newestFirst+" LIMIT 1 OFFSET ?", back)
		if err == nil && len(found) == 0 {
			err = db.noSuchRun(name)
		}
		return found, err
	}
	if name == "" {
		return nil, fmt.Errorf("%w has an empty name", ErrNoRun)
	}
	found, err := db.summaries("label = ? ORDER BY started, seq", name)
	if err != nil || len(found) > 0 {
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
		return nil, fmt.Errorf("%w is singled out by %q, which starts both %q and %q; give more of the id", ErrNoRun, name, found[0].ID, found[1].ID)
	}
	return found[:1], nil
}

func (db *DB) noSuchRun(name string) error {
	var count int
	var list []byte
	err := db.sql.QueryRow(`SELECT count(*), (SELECT json_group_array(DISTINCT label) FROM runs WHERE label != '') FROM runs`).Scan(&count, &list)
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

// Load returns the document of the run with the given id. An unfinished run's lists are in pieces.
func (db *DB) Load(id string) (Document, error) {
	var document []byte
	err := db.sql.QueryRow(`SELECT json_patch(document, (
			SELECT json_group_object(list, json(items)) FROM (
				SELECT list, json_group_array(json(document) ORDER BY position) AS items FROM pieces WHERE run = seq GROUP BY list
				UNION ALL SELECT 'points', json_group_array(json(document) ORDER BY position) FROM points WHERE run = seq)))
		FROM runs JOIN documents ON run = seq WHERE id = ?`, id).Scan(&document)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, db.noSuchRun(id)
	}
	return document, db.explain(err)
}
