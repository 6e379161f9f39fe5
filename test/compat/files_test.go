package compat

import (
	"bytes"
	"database/sql"
	"fmt"
	"html"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/internal/compare"
	"stride/internal/result"
)

func TestResultFile(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, u *user) {
		old := u.read("result.json")
		run := decode[result.Run](old)
		u.keeps(old, "history show ./result.json --format json")
		u.stride("history import result.json --db new.db")
		u.keeps(old, "history export --db new.db")

		table := string(u.stride("history show ./result.json"))
		u.stride("report result.json --out report.html")
		page := html.UnescapeString(string(u.read("report.html")))
		for _, test := range run.Tests {
			if !strings.Contains(table, test.Name) || !strings.Contains(page, test.Name) {
				t.Errorf("the table or the report lacks the test %q", test.Name)
			}
		}
		for _, finding := range run.Findings {
			if !strings.Contains(page, finding.Message) {
				t.Errorf("the report lacks the finding %q", finding.Message)
			}
		}
		rows := bytes.Count(u.stride("history show ./result.json --format csv"), []byte("\n"))
		if rows <= len(run.Points) {
			t.Errorf("%d points gave %d lines of CSV", len(run.Points), rows)
		}
		dryRun := u.stride("history rerun ./result.json --dry-run --format json")
		planned := decode[struct{ Tests []result.Test }](dryRun)
		if got, want := asked(planned.Tests), asked(run.Tests); got != want {
			t.Errorf("a rerun would do\n%s\nand the run did\n%s", got, want)
		}
	})
}

func asked(tests []result.Test) string {
	var lines []string
	for _, test := range tests {
		lines = append(lines, test.Name+": "+strings.Join(test.Spec.Args(), " "))
	}
	return strings.Join(lines, "\n")
}

// history.jsonl is what the release exported from history.db.
func TestHistory(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, u *user) {
		var labels []string
		points := 0
		for old := range bytes.Lines(u.read("history.jsonl")) {
			run := decode[result.Run](old)
			labels = append(labels, run.Label)
			points += len(run.Points)
			u.keeps(old, "history show --format json "+run.Label)
			u.keeps(old, "history export "+run.ID[:8])
		}
		if !slices.Equal(labels, u.labels) {
			t.Fatalf("got the runs %v", labels)
		}
		u.stride("report --out report.html " + strings.Join(labels, " "))
		if page := string(u.read("report.html")); !strings.Contains(page, u.fault) {
			t.Error("the report lacks the scan's fault")
		}
		found := decode[[]struct{ Label string }](u.stride("history --format json " + u.filter))
		if len(found) != 1 || found[0].Label != u.filtered {
			t.Errorf("the filters found %v", found)
		}

		// The history takes new runs, and users' own queries still work.
		u.stride("write bw --loopback -d soft0 -n 1 -e --warm-up 0")
		db := must(sql.Open("sqlite", filepath.Join(u.home, "data/stride/history.db")))
		defer func() { _ = db.Close() }()
		var rows int
		err := db.QueryRow(`SELECT count(*) FROM (SELECT id, started, label, test, repeat, size_bytes, bandwidth_gbps, messages_per_second,
		latency_kind, mean_ns, p50_ns, p99_ns FROM measurements)`).
			Scan(&rows)
		if err != nil || rows != points+1 {
			t.Errorf("the view has %d rows for %d points: %v", rows, points+1, err)
		}
	})
}

// linesUp checks that the suite's run in the history is a baseline for the newest run.
func (u *user) linesUp() {
	u.t.Helper()
	var got []string
	for _, point := range decode[compare.Comparison](u.stride("compare suite last --format json")).Points {
		if point.Compared() {
			repeats := fmt.Sprint(point.Baseline.Repeats, "/", point.Candidate.Repeats)
			got = append(got, fmt.Sprintf("%s at %d, %s", point.Test, point.SizeBytes, repeats))
		}
	}
	if !slices.Equal(got, u.suitePoints) {
		u.t.Errorf("compared %q", got)
	}
}

func TestSuite(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, u *user) {
		old := decode[result.Run](u.stride("history export suite"))
		now := decode[result.Run](u.stride("suite run suite --loopback --format json"))
		got := asked(now.Tests)
		want := asked(old.Tests)
		if got != want || now.Verdict != result.Pass || len(now.Checks) != len(old.Checks) {
			t.Errorf("it ran\n%s\nwith %d checks, and the release\n%s\nwith %d",
				got, len(now.Checks), want, len(old.Checks))
		}
		u.linesUp()
	})
}

func TestRerun(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, u *user) {
		old := decode[result.Run](u.stride("history export suite"))
		now := decode[result.Run](u.stride("history rerun suite --format json"))
		for i, test := range old.Tests {
			for _, was := range test.Settings {
				isKept := func(is result.Setting) bool { return is.Name == was.Name && is.Value == was.Value }
				if was.Host == "" && !slices.ContainsFunc(now.Tests[i].Settings, isKept) {
					t.Errorf("%s no longer ran with %s %s", test.Name, was.Name, was.Value)
				}
			}
		}
		u.linesUp()
	})
}
