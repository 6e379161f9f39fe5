package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func fromTheFuture(id, label string) Document {
	return bytes.Replace(documentOf(id, label, "n", 1), []byte("2025"), []byte("2999"), 1)
}

func TestARunFromTheFutureStandsWhereItWasSaved(t *testing.T) {
	db := created(t, documentOf("a", "x", "n", 2), fromTheFuture("f", "x"))
	if got := idsOf(must(db.Find("last"))); got != "f" {
		t.Errorf("right after it was saved, the last is %s", got)
	}
	later := []Document{documentOf("b", "x", "n", 4), documentOf("old", "", "n", 1)}
	if _, _, err := db.Import(t.Context(), later, ""); err != nil {
		t.Fatal(err)
	}
	check := func(when string) {
		t.Helper()
		for name, want := range map[string]string{"last": "b", "last~1": "f", "last~2": "a", "last~3": "old", "x": "a f b"} {
			if got := idsOf(must(db.Find(name))); got != want {
				t.Errorf("%s: %s is %q, want %q", when, name, got, want)
			}
		}
		for filter, want := range map[Filter]string{{}: "b f a old", {Host: "n", Limit: 1}: "b", {Label: "x", Limit: 2}: "b f"} {
			if got := idsOf(must(db.List(filter))); got != want {
				t.Errorf("%s: %+v lists %q, want %q", when, filter, got, want)
			}
		}
	}
	check("marked")
	restamp := func(year int) {
		must(db.sql.Exec(`UPDATE runs SET started = ? WHERE id = 'f'`, fmt.Sprint(year, "-03-09T12:00:00.000Z")))
	}
	restamp(2025)
	check("once the clock has passed its stamp")
	restamp(2999)
	must(db.sql.Exec(`DELETE FROM names WHERE kind = ?`, aheadKind))
	check("unmarked, as the first release saved it")
}

func TestDamageStaysWithItsRun(t *testing.T) {
	for _, damage := range []string{
		`UPDATE documents SET document = substr(document, 1, 40) WHERE run = 2`,
		`UPDATE documents SET document = '{}' WHERE run = 2`,
		`UPDATE documents SET document = '42' WHERE run = 2`,
		`UPDATE documents SET document = '' WHERE run = 2`,
		`UPDATE documents SET document = x'fffe00' WHERE run = 2`,
		`DELETE FROM documents WHERE run = 2`,
		`UPDATE points SET document = '{"test":' WHERE run = 2 AND position = 1`,
		`UPDATE points SET document = 'null' WHERE run = 2 AND position = 1`,
		`UPDATE points SET document = '{"bandwidth_gbps":"x"}' WHERE run = 2 AND position = 1`,
		`DELETE FROM points WHERE run = 2 AND position = 0`,
		`INSERT INTO pieces VALUES (2, 'tests', 0, '{')`,
		`UPDATE runs SET tests = '[' WHERE seq = 2`,
		`UPDATE runs SET points = 'two' WHERE seq = 2`,
		`UPDATE runs SET started = '' WHERE seq = 2`,
		`UPDATE runs SET started = x'ff' WHERE seq = 2`,
	} {
		db := created(t, documentOf("a", "", "n", 1), documentOf("b", "", "n", 2), documentOf("c", "", "n", 3))
		must(db.sql.Exec(damage))
		runs := must(db.List(Filter{}))
		if len(runs) != 3 || runs[0].ID != "c" {
			t.Errorf("%s: lists %s", damage, idsOf(runs))
		}
		for _, run := range runs {
			_, _, err := db.LoadRun(run.ID)
			err = errors.Join(err, run.Damage)
			named := errors.Is(err, ErrDamaged) && strings.Contains(err.Error(), "run b ")
			if run.ID == "b" && !named || run.ID != "b" && err != nil {
				t.Errorf("%s: run %s gives %v", damage, run.ID, err)
			}
		}
		if err := db.Remove(t.Context(), []string{"b"}); err != nil {
			t.Errorf("%s: %v", damage, err)
		}
	}
}

func TestACorruptPageCostsOnlyItsRun(t *testing.T) {
	marker := bytes.Repeat([]byte("X"), 20000)
	large := bytes.Replace(documentOf("b", "", "n", 2), []byte(`"x":1.50`), fmt.Appendf(nil, `"x":%q`, marker), 1)
	db := created(t, documentOf("a", "", "n", 1), large)
	db.Close()
	const page = 4096
	file := must(os.ReadFile(db.path))
	first := bytes.Index(file, marker[:page-4]) / page * page // the first page that the point overflows into
	clear(file[first : first+page])
	if err := os.WriteFile(db.path, file, 0o600); err != nil {
		t.Fatal(err)
	}
	db = must(Open(db.path))
	defer db.Close()
	_, figuresErr := db.Figures(t.Context(), must(db.List(Filter{})))
	_, _, wholeErr := db.LoadRun("a")
	if _, _, err := db.LoadRun("b"); !errors.Is(err, ErrDamaged) || wholeErr != nil || figuresErr != nil {
		t.Errorf("the damaged run gives %v, the whole one %v, and their figures %v", err, wholeErr, figuresErr)
	}
}
