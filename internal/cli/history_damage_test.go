package cli

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCommandsGoOnPastADamagedRunAndFail(t *testing.T) {
	t.Chdir(t.TempDir())
	stride := func(line string) (code int, stdout, stderr string) {
		var out, errs strings.Builder
		code = Main(t.Context(), strings.Fields("stride "+line+" --db h.db"), &out, &errs)
		return code, out.String(), strings.Join(strings.Fields(errs.String()), " ")
	}
	var runs []byte
	for day, label := range []string{"a", "a", "a", "a", "b", "b", "b"} {
		runs = fmt.Appendf(
			runs,
			`{"schema":"stride.result/1","id":"run%d","started":"2025-03-0%dT12:00:00Z","label":%q,`+
				`"status":"ok","tests":[{"name":"t","status":"ok","spec":{"verb":"write","measure":"bw"}}],`+
				`"points":[{"test":"t","repeat":1,"size_bytes":8,"bandwidth_gbps":1}]}`,
			day+1,
			day+1,
			label,
		)
	}
	if err := os.WriteFile("runs.jsonl", runs, 0o600); err != nil {
		t.Fatal(err)
	}
	stride("history import runs.jsonl")
	db, err := sql.Open("sqlite", "h.db")
	if err == nil {
		defer func() { _ = db.Close() }()
		_, err = db.Exec(`UPDATE points SET document = '{' WHERE run = 1; UPDATE runs SET hosts = '[' WHERE seq = 1`)
	}
	if err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"history export": `"id":"run7"`, "history export --format jsonl": `"id":"run2"`, "history": "run7",
		"history export --out all.json": "", "history export --out each/": "", "history export run1 --out none.json": "",
		"history show run1": "", "compare a b": "3/3", "report a --format json": "run4", "report run4 --trend 9 --out a.html": "Wrote",
	} {
		code, stdout, stderr := stride(line)
		if code != exitFailed || !strings.Contains(stdout, want) ||
			!strings.Contains(stderr, "run run1 in the history") {
			t.Errorf("%s: exit %d\n%s\n%s", line, code, stdout, stderr)
		}
	}
	var exported []json.RawMessage
	all, _ := os.ReadFile("all.json")
	each, _ := filepath.Glob("each/*")
	if err := json.Unmarshal(all, &exported); err != nil || len(exported) != 6 || len(each) != 6 {
		t.Errorf("exported %d runs and %d files: %v", len(exported), len(each), err)
	}
	if _, err := os.Stat("none.json"); err == nil {
		t.Error("an export of nothing wrote its file")
	}
	stride("history rm run1")
	if code, _, stderr := stride("history export"); code != exitDone {
		t.Errorf("without the damaged run: exit %d, %s", code, stderr)
	}
}
