package store

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"stride/internal/result"
	"stride/internal/spec"
)

// The files in testdata/v1 are what the first release wrote. They never change: a new format adds a folder.
func TestTheFirstFormatStillOpens(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	fromFile := must(must(ReadFile(filepath.Join(dir, "result.json"), time.Time{}))[0].Run())
	test := fromFile.Test("writes device=soft0 qps=2")
	if test == nil || spec.QPs.Of(test.Spec) != 2 || len(fromFile.Points) != 10 || fromFile.Points[1].Messages != 400 || fromFile.Verdict != result.Pass {
		t.Fatalf("got %+v", fromFile)
	}

	db := must(Create(filepath.Join(dir, "history.db")))
	defer db.Close()
	if _, _, err := db.Import(t.Context(), []Document{documentOf("new", "", "node2", 1)}, ""); err != nil {
		t.Fatal(err)
	}
	if got := idsOf(must(db.List(Filter{Host: "node1", Label: "first", Test: "send lat"}))); got != fromFile.ID {
		t.Errorf("the filter found %q", got)
	}
	if stored := must(must(db.Load(fromFile.ID)).Run()); !reflect.DeepEqual(stored, fromFile) {
		t.Errorf("got %+v", stored)
	}
	var gbps float64
	err := db.sql.QueryRow(`SELECT bandwidth_gbps FROM measurements WHERE test = ? AND repeat = 1`, test.Name).Scan(&gbps)
	if err != nil || gbps != fromFile.Points[1].BandwidthGbps {
		t.Errorf("the view gives %v, %v", gbps, err)
	}
}
