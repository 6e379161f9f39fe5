package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"stride/internal/textfile"
)

// keepOnly does to decoded JSON what the pruner does to its text.
func keepOnly(value any, kept keys) any {
	if kept == nil {
		return value
	}
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = keepOnly(value[i], kept)
		}
	case map[string]any:
		for key := range value {
			if inner, wanted := kept[key]; wanted {
				value[key] = keepOnly(value[key], inner)
			} else {
				delete(value, key)
			}
		}
	}
	return value
}

// checkPruner holds the pruner to encoding/json. It may refuse a document, which is then loaded whole.
func checkPruner(t *testing.T, document Document) {
	var whole, got any
	if json.Unmarshal(document, &whole) != nil {
		return // an unknown field holds a number that is too large
	}
	text, err := new(pruner).prune(must(json.Marshal(whole)), testKeys)
	if err != nil {
		return
	}
	if err := json.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, keepOnly(whole, testKeys)) {
		t.Errorf("%s was pruned to %s: %v", document, text, err)
	}
}

func FuzzResults(f *testing.F) {
	const head = `{"schema": "stride.result/1", "id": "a", `
	f.Add([]byte(richDocument("a", 1)))
	f.Add([]byte(`[` + head + `"started": "2025/03/01 14:00:00 UTC", "status": "running"}]`))
	f.Add([]byte(head + `"started": "2025-03-01T14:00+01:00", "tests": [{"name": "\"}", "spec": {"qps": "x"}}]}`))
	f.Add([]byte("schema: stride.result/1\nid: a\nstarted: 2025-03-01 14:00:00+00\npoints: [{test: t}]\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = new(pruner).prune(text, testKeys) // a damaged history may hold any bytes
		if !resultMark.Match(text) {
			return
		}
		documents, err := readResults("file", text)
		if _, namesFile := errors.AsType[*textfile.Error](err); err != nil && !namesFile {
			t.Fatalf("the error names no file: %v", err)
		}
		for _, document := range documents {
			again, err := readResults("file", document)
			if err != nil || len(again) != 1 || !bytes.Equal(again[0], document) {
				t.Fatalf("%s was read again as %s: %v", document, again, err)
			}
			run := must(document.Run())
			summary := must(document.Summary())
			if run.ID != summary.ID || !run.Started.Equal(summary.Started) || len(run.Points) != summary.Points {
				t.Errorf("%s is listed as %+v", document, summary)
			}
			checkPruner(t, document)
		}
	})
}
