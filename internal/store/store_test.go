package store

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func created(t *testing.T, documents ...Document) *DB {
	t.Helper()
	db := must(Create(t.Context(), filepath.Join(t.TempDir(), "a ?#%b", "history.db")))
	t.Cleanup(db.Close)
	if _, _, err := db.Import(t.Context(), documents, ""); err != nil {
		t.Fatal(err)
	}
	return db
}

func documentOf(id, label, host string, day int) Document {
	return fmt.Appendf(
		nil,
		`{"schema":"stride.result/1","id":%q,"started":"2025-03-%02dT12:00:00Z","label":%q,"status":"ok",`+
			`"hosts":[{"name":%q,"devices":[{"name":"mlx5_0"}]}],"tests":[{"name":"big","spec":{"verb":"write","measure":"bw","novel":1}}],`+
			`"points":[{"test":"big","messages":18446744073709551615,"later":{"x":1.50}},{"test":"big"}],"later":[null,"\u003c"]}`,
		id,
		day,
		label,
		host,
	)
}

func idsOf(runs []Summary) string {
	var ids []string
	for _, run := range runs {
		ids = append(ids, run.ID)
	}
	return strings.Join(ids, " ")
}

func TestADocumentComesBackWhole(t *testing.T) {
	document := documentOf("a1", `'); DROP TABLE runs; --`, "n1", 1)
	db := created(t, document)
	if got := must(db.Load("a1")); !bytes.Equal(got, document) {
		t.Errorf("got  %s\nwant %s", got, document)
	}
	added, skipped, err := db.Import(t.Context(), []Document{document}, "again")
	if len(added) != 0 || len(skipped) != 1 || err != nil {
		t.Errorf("a second import added %v and skipped %v: %v", added, skipped, err)
	}
}

func TestALaterReleasesOptionIsSetAside(t *testing.T) {
	test := must(documentOf("a1", "", "n1", 1).Run()).Tests[0]
	if test.Spec.Name() != "write bw" || test.UnknownOptions != "novel=1" {
		t.Errorf("got %+v", test)
	}
}

func TestFindListLabelAndRemove(t *testing.T) {
	db := created(
		t,
		documentOf("ab1", "old", "gpu1", 1),
		documentOf("cd3", "ab", "n_1", 3),
		documentOf("ab2", "old", "gpu10", 2),
	)
	for name, want := range map[string]string{"last": "cd3", "last~2": "ab1", "old": "ab1 ab2", "ab": "cd3", "ab2": "ab2"} {
		if got := idsOf(must(db.Find(name))); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	for _, name := range []string{"last~3", "a", "c", "%", "", "odl"} {
		if _, err := db.Find(name); !errors.Is(err, ErrNoRun) {
			t.Errorf("%q: got %v", name, err)
		}
	}
	second := time.Date(2025, 3, 2, 12, 0, 0, 0, time.UTC)
	for filter, want := range map[Filter]string{
		{}: "cd3 ab2 ab1", {Limit: 1}: "cd3", {Host: "GPU1"}: "ab1", {Host: "gpu*"}: "ab2 ab1", {Host: "gpu_"}: "", {Test: "*", Limit: 2}: "cd3 ab2", {Host: "n_1"}: "cd3",
		{Test: "write bw", Label: "old"}: "ab2 ab1", {Test: "big", Device: "mlx5_0", Since: second}: "cd3 ab2", {Until: second}: "ab1", {Test: "read bw"}: "",
	} {
		if got := idsOf(must(db.List(filter))); got != want {
			t.Errorf("%+v: got %q, want %q", filter, got, want)
		}
	}
	err := errors.Join(db.Label(t.Context(), []string{"ab1"}, "new"), db.Remove(t.Context(), []string{"ab2", "cd3"}))
	if err != nil {
		t.Fatal(err)
	}
	var points int
	if err := db.sql.QueryRow(`SELECT count(*) FROM points`).Scan(&points); err != nil || points != 2 {
		t.Errorf("%d points are left: %v", points, err)
	}
	id := idsOf(must(db.Find("new")))
	label := must(must(db.Load("ab1")).Summary()).Label
	if id != "ab1" || label != "new" {
		t.Errorf("got %s with the label %q", id, label)
	}
}

func TestFindByTheStartOfAnID(t *testing.T) {
	db := created(
		t,
		documentOf("abcd11", "", "n", 1),
		documentOf("abcd22", "", "n", 2),
		documentOf("ef0123", "", "n", 3),
	)
	for name, want := range map[string]string{"abcd1": "abcd11", "ef01": "ef0123", "abcd": "", "ef0": ""} {
		if found, err := db.Find(name); idsOf(found) != want || errors.Is(err, ErrNoRun) != (want == "") {
			t.Errorf("%s: got %v, %v", name, found, err)
		}
	}
}

func TestOtherFilesAreLeftUntouched(t *testing.T) {
	newer := created(t)
	must(newer.sql.Exec(`PRAGMA user_version = 2`))
	foreign := filepath.Join(t.TempDir(), "foreign")
	junk := filepath.Join(t.TempDir(), "junk")
	other := must(sql.Open("sqlite", foreign))
	must(other.Exec(`CREATE TABLE recipes (name)`))
	if err := errors.Join(other.Close(), os.WriteFile(junk, bytes.Repeat([]byte("notes\n"), 200), 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{newer.path, foreign, junk} {
		before := must(os.ReadFile(path))
		_, readErr := Open(path)
		_, writeErr := Create(t.Context(), path)
		if !errors.Is(readErr, ErrRefused) || !errors.Is(writeErr, ErrRefused) ||
			!bytes.Equal(before, must(os.ReadFile(path))) {
			t.Errorf("%s: got %v and %v", path, readErr, writeErr)
		}
	}
}

func TestReadFile(t *testing.T) {
	one := string(documentOf("a", "", "n", 1))
	two := string(documentOf("b", "", "n", 2))
	read := func(text string) ([]Document, error) {
		path := filepath.Join(t.TempDir(), "f")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadFile(path, time.Time{})
	}
	for text, want := range map[string]int{"\ufeff" + one + "\r\n": 1, one + "\n" + two: 2, "[" + one + ",\n" + two + "]": 2, "---\n" + one: 1} {
		documents, err := read(text)
		if err != nil || len(documents) != want || !json.Valid(documents[0]) || string(documents[0]) != one {
			t.Errorf("%.20q: got %s, %v", text, documents, err)
		}
	}
	for text, want := range map[string]string{
		one + "\n" + two[:80]:                     "f:2: the file ends in the middle",
		"[" + one:                                 "f:1: ",
		strings.Replace(one, "lt/1", "lt/2", 1):   "a newer stride",
		strings.Replace(one, `"id"`, `"name"`, 1): "needs an id",
		"# schema: stride.result/1\n[]":           "holds no result",
		`{"event":"test"}`:                        "a run's events",
		"{}":                                      "neither a stride result",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", text, err, want)
		}
	}
}

func BenchmarkListAmong100000(b *testing.B) {
	db := must(Create(b.Context(), filepath.Join(b.TempDir(), "history.db")))
	defer db.Close()
	must(db.sql.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
		INSERT INTO runs SELECT i, hex(randomblob(8)), strftime('%Y-%m-%dT%H:%M:%fZ', 1700000000 + i, 'unixepoch'), 'label' || (i % 50),
			'ok', '', 5, '["write bw"]', '["mlx5_0"]', json_array('gpu' || (i % 100), 'gpu100') FROM n;
		INSERT INTO names SELECT seq, 'host', value, started FROM runs, json_each(hosts)
			UNION ALL SELECT seq, 'test', iif(seq % 2, 'write bw', 'read bw'), started FROM runs
			UNION ALL SELECT seq, 'device', iif(seq % 2, 'mlx5_0', 'mlx5_1'), started FROM runs`))
	for name, filter := range map[string]Filter{
		"newest": {}, "common host": {Host: "gpu100"}, "no such host": {Host: "other"}, "wildcard": {Host: "gpu*"},
		"never together": {Test: "read bw", Device: "mlx5_0", Host: "gpu100"}, "label": {Label: "label7", Test: "write bw"},
	} {
		filter.Limit = 20
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(db.List(filter))
			}
		})
	}
}
