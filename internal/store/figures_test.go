package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"stride/internal/compare"
)

// richDocument has every field that a comparison reads, among others that it does not.
func richDocument(label string, n int) Document {
	latency := fmt.Sprintf(`{"kind":"round-trip","samples":9,"min":1,"mean":2,"p50":3,"p99":%d,"p999":5,"max":6,
		"histogram":[{"from":1,"to":2,"count":9}]}`, 4+n%3)
	return fmt.Appendf(nil, `{"schema": "stride.result/1", "id": "%[1]s%[2]d", "started": "2025-03-01T12:00:00Z",
		"label": %[1]q, "status": "ok", "later": [{"hosts": "]}\\\"", "x": [[1], {}]}],
		"hosts": [{"name": "n1", "kernel": "6.%[1]s", "cpu": %[1]q, "os": "x", "devices": [
			{"name": "mlx5_%[1]s", "vendor": "v", "model": %[1]q, "function": %[1]q, "firmware": %[1]q, "ports": []}]}],
		"tests": [
			{"name": "bw", "spec": {"verb": "write", "measure": "bw", "novel": 1}, "status": "ok", "loopback": %[3]t,
			 "swept": {"qps": 2}, "flow_list": {"digest": "d"}, "beside": ["incast"],
			 "settings": [{"name": "mtu", "value": %[1]q, "why": "a, \"b\": {"}, {"name": "inline", "value": %[1]q, "sizes": [2]}],
			 "rails": [{"protocol": %[1]q, "client": {"gid_type": %[1]q}, "qps": [{"client_psn": %[2]d}]}]},
			{"name": "lat", "spec": {"verb": "read", "measure": "lat"}, "status": "ok", "unknown_options": "x=1"},
			{"name": "send", "spec": {"verb": "send", "measure": "bw"}, "status": "failed", "error": "it broke"}],
		"points": [
			{"test": "bw", "repeat": 1, "size_bytes": 64, "bandwidth_gbps": %[4]d, "verified": true, "intervals": [{"seconds": 1}],
			 "parts": [{"name": "p", "messages": 1, "bandwidth_gbps": 1.5e1, "latency_ns": %[5]s}]},
			{"test": "bw", "repeat": 2, "size_bytes": 64, "bandwidth_gbps": 1, "verified": true, "partial": true},
			{"test": "bw", "repeat": 1, "size_bytes": 128, "bandwidth_gbps": 1,
			 "fabric": {"ranks": 4, "flows": 3, "failed_flows": 1, "qps": 6}},
			{"test": "lat", "repeat": 1, "size_bytes": 2, "latency_ns": %[5]s}]}`,
		label, n, label == "a", 100+n%7, latency)
}

func TestFiguresCompareAsWholeRunsDo(t *testing.T) {
	var documents []Document
	for n := range figuresBatch + 1 {
		documents = append(documents, richDocument("a", n))
	}
	db := created(t, append(documents, richDocument("b", 1), richDocument("b", 2), richDocument("b", 3))...)
	var whole, figures []compare.Side
	for _, label := range []string{"a", "b"} {
		found := must(db.Find(label))
		side := compare.Side{Name: label}
		for _, summary := range found {
			side.Runs = append(side.Runs, must(must(db.Load(summary.ID)).Run()))
		}
		whole = append(whole, side)
		figures = append(figures, compare.Side{Name: label, Runs: must(db.Figures(t.Context(), found))})
	}
	for _, statistic := range append([]string{""}, compare.LatencyStatistics...) {
		options := compare.Options{ThresholdPercent: 5, Latency: statistic}
		got := compare.Sides(figures, options)
		want := compare.Sides(whole, options)
		if !reflect.DeepEqual(got, want) || len(want.Points) != 4 || len(want.Differences) < 10 {
			t.Errorf("got %+v\n%+v\nwant %+v\n%+v", got.Points, got.Differences, want.Points, want.Differences)
		}
	}
	first := figures[0].Runs[0]
	last := figures[0].Runs[figuresBatch]
	if &first.Tests[0] != &last.Tests[0] || &first.Hosts[0] != &last.Hosts[0] || first.Points[0].Intervals != nil {
		t.Error("the runs keep more than their figures")
	}
	if got, want := first.Points[0].Parts[0], whole[0].Runs[0].Points[0].Parts[0]; got.BandwidthGbps != want.BandwidthGbps {
		t.Errorf("got the part %+v", got)
	}
}

func TestFiguresLeavesUnfinishedAndDamagedRunsToLoad(t *testing.T) {
	for _, change := range []string{
		`INSERT INTO pieces VALUES (1, 'tests', 0, '{}')`,
		`UPDATE documents SET document = substr(document, 1, 300) WHERE run = 1`,
		`DELETE FROM documents WHERE run = 1`,
		`UPDATE points SET document = '{"bandwidth_gbps":"x"}' WHERE run = 1 AND position = 1`,
		`DELETE FROM points WHERE run = 1 AND position = 1`,
		`UPDATE runs SET hosts = '' WHERE seq = 1`,
	} {
		db := created(t, richDocument("a", 1), richDocument("a", 2))
		must(db.sql.Exec(change))
		if got := must(db.Figures(t.Context(), must(db.Find("a")))); got[0] != nil || got[1] == nil {
			t.Errorf("%s: got %v", change, got)
		}
	}
}

func TestFiguresStopsWhenAskedTo(t *testing.T) {
	db := created(t, richDocument("a", 1))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := db.Figures(ctx, must(db.Find("a"))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBytesCountsDocumentsAndPoints(t *testing.T) {
	db := created(t, richDocument("a", 1), richDocument("b", 1))
	const commasBetweenPoints = 3
	got := must(db.Bytes(must(db.Find("a"))))
	want := len(must(db.Load("a1"))) - commasBetweenPoints
	if got != int64(want) {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestPrune(t *testing.T) {
	const document = `{"x":{"a":"\\"},"a":[{"b":"\"}],","c":1},{"c":[{}]},null],"y":[],"d":{"e":[1,2]}}`
	kept := keys{"a": {"b": nil}, "d": nil}
	var p pruner
	if got := string(must(p.prune([]byte(document), kept))); got != `{"a":[{"b":"\"}],"},{},null],"d":{"e":[1,2]}}` {
		t.Errorf("got %s", got)
	}
	for end := range len(document) {
		if got, err := p.prune([]byte(document[:end]), kept); err == nil {
			t.Errorf("%s gave %s", document[:end], got)
		}
	}
	// Spaces must not hide a key.
	if got, err := p.prune([]byte(`{"a" :[],"d":1}`), kept); err == nil && json.Valid(got) {
		t.Errorf("got %s", got)
	}
}
