package store

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// unlikeRuns makes runs whose test has so many bytes of its own under key, and whose point has so many parts.
func unlikeRuns(count int, key string, bytes, parts int) (documents []Document) {
	for n := range count {
		own := map[string]string{key: fmt.Sprint(n, strings.Repeat("x", bytes))}
		documents = append(documents, fmt.Appendf(nil, `{"schema": "stride.result/1", "id": "r%d", "label": "a",
			"started": "2025-03-01T12:00:00Z", "status": "ok", "hosts": [{"name": "n%[1]d"}],
			"tests": [{"name": "t", "status": "ok", "error": %q, "settings": [{"name": "cpus", "value": %q}]}],
			"points": [{"test": "t", "bandwidth_gbps": %[1]d, "parts": [{}%[4]s],
				"fabric": {"hosts": [{"host": "n", "send_flow_gbps": 1, "receive_flow_gbps": 2}]}}]}`,
			n, own["error"], own["setting"], strings.Repeat(",{}", parts-1)))
	}
	return documents
}

func TestFiguresKeepsOnlySoManyDifferentSettings(t *testing.T) {
	db := created(t, unlikeRuns(6, "setting", detailedBytes/2, 1)...)
	runs := must(db.Figures(t.Context(), must(db.Find("a"))))
	if &runs[0].Tests[0] == &runs[1].Tests[0] || runs[1].Hosts[0].Name != "n1" {
		t.Error("the first runs lack their own tests or hosts")
	}
	if &runs[2].Tests[0] != &runs[5].Tests[0] || runs[5].Hosts != nil || runs[5].Tests[0].Settings[0].Value == "" {
		t.Error("the later runs do not share their tests")
	}
	point := runs[5].Points[0]
	if host := point.Fabric.Hosts[0]; point.BandwidthGbps != 5 || host.SendGbps != 1 || host.ReceiveGbps != 2 {
		t.Errorf("got %+v", point)
	}
}

func TestFiguresNeverLosesThatARunWentThroughDataDirect(t *testing.T) {
	documents := unlikeRuns(6, "setting", detailedBytes/2, 1)
	documents[5] = bytes.Replace(documents[5], []byte(`x"}]`), []byte(`x through Data Direct"}]`), 1)
	db := created(t, documents...)
	runs := must(db.Figures(t.Context(), must(db.Find("a"))))
	if !strings.HasSuffix(runs[5].Tests[0].Settings[0].Value, "Data Direct") {
		t.Error("the run has the settings of another")
	}
}

func TestFiguresRefusesWhatItCannotShare(t *testing.T) {
	for name, documents := range map[string][]Document{
		"tests": unlikeRuns(4, "error", mostDistinctBytes/4, 1),
		"parts": unlikeRuns(4, "", 0, mostParts/4),
	} {
		db := created(t, documents...)
		found := must(db.Find("a"))
		if _, err := db.Figures(t.Context(), found[:3]); err != nil {
			t.Errorf("%s within the bound: %v", name, err)
		}
		if _, err := db.Figures(t.Context(), found); !errors.Is(err, ErrTooMuch) {
			t.Errorf("%s past the bound: %v", name, err)
		}
	}
}
