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
	u := upgraded(t)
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
	if rows := bytes.Count(u.stride("history show ./result.json --format csv"), []byte("\n")); rows <= len(run.Points) {
		t.Errorf("%d points gave %d lines of CSV", len(run.Points), rows)
	}
	planned := decode[struct{ Tests []result.Test }](u.stride("history rerun ./result.json --dry-run --format json"))
	if got, want := asked(planned.Tests), asked(run.Tests); got != want {
		t.Errorf("a rerun would do\n%s\nand the run did\n%s", got, want)
	}
}

func asked(tests []result.Test) string {
	var lines []string
	for _, test := range tests {
		lines = append(lines, test.Name+": "+strings.Join(test.Spec.Args(), " "))
	}
	return strings.Join(lines, "\n")
}

// history.jsonl is what the first release exported from history.db.
func TestHistory(t *testing.T) {
	u := upgraded(t)
	var labels []string
	points := 0
	for old := range bytes.Lines(u.read("history.jsonl")) {
		run := decode[result.Run](old)
		labels = append(labels, run.Label)
		points += len(run.Points)
		u.keeps(old, "history show --format json "+run.Label)
		u.keeps(old, "history export "+run.ID[:8])
	}
	want := []string{"suite", "everything", "keysight", "jobs", "scan", "storage", "killed"}
	if !slices.Equal(labels, want) {
		t.Fatalf("got the runs %v", labels)
	}
	u.stride("report --out report.html " + strings.Join(labels, " "))
	if page := string(u.read("report.html")); !strings.Contains(page, "node3/calnic0 is broken") {
		t.Error("the report lacks the scan's fault")
	}
	found := decode[[]struct{ Label string }](
		u.stride("history --test incast --host node2 --device calnic0 --format json"),
	)
	if len(found) != 1 || found[0].Label != "keysight" {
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
}

// linesUp checks that the suite's run in the history is a baseline for the newest run.
func (u *user) linesUp() {
	u.t.Helper()
	var got []string
	for _, point := range decode[compare.Comparison](u.stride("compare suite last --format json")).Points {
		if point.Compared() {
			got = append(
				got,
				fmt.Sprintf("%s at %d, %d/%d",
					point.Test, point.SizeBytes, point.Baseline.Repeats, point.Candidate.Repeats),
			)
		}
	}
	want := []string{
		"writes device=soft0 qps=default at 4096, 3/3", "writes device=soft0 qps=2 at 4096, 3/3",
		"send lat device=soft0 at 2, 1/1", "read lat device=soft0 at 2, 3/3",
		"saved device=soft0 at 1024, 3/3", "saved device=soft0 at 2048, 3/3", "saved device=soft0 at 4096, 3/3",
	}
	if !slices.Equal(got, want) {
		u.t.Errorf("compared %q", got)
	}
}

func TestSuite(t *testing.T) {
	u := upgraded(t)
	old := decode[result.Run](u.stride("history export suite"))
	now := decode[result.Run](u.stride("suite run suite --loopback --format json"))
	got := asked(now.Tests)
	want := asked(old.Tests)
	if got != want || now.Verdict != result.Pass || len(now.Checks) != len(old.Checks) {
		t.Errorf("it ran\n%s\nwith %d checks, and the first release\n%s\nwith %d",
			got, len(now.Checks), want, len(old.Checks))
	}
	u.linesUp()
}

func TestRerun(t *testing.T) {
	u := upgraded(t)
	old := decode[result.Run](u.stride("history export suite"))
	now := decode[result.Run](u.stride("history rerun suite --format json"))
	for i, test := range old.Tests {
		for _, was := range test.Settings {
			if was.Host == "" &&
				!slices.ContainsFunc(
					now.Tests[i].Settings,
					func(is result.Setting) bool { return is.Name == was.Name && is.Value == was.Value },
				) {
				t.Errorf("%s no longer ran with %s %s", test.Name, was.Name, was.Value)
			}
		}
	}
	u.linesUp()
}
