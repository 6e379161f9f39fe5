package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// dateError is for a result whose time cannot be read.
type dateError struct {
	value json.RawMessage
	// end is the offset in the document at which the value ends.
	end int
}

func (e *dateError) Error() string {
	const example = `"2025-03-01T14:00:00Z"`
	return fmt.Sprintf("started: %.60s is not a date and time with its zone; write it as %s", e.value, example)
}

// dateLayouts are the unambiguous ways in which databases, YAML libraries and date(1) write a moment.
var dateLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00",
}

// withStandardDate rewrites the document's time as RFC 3339, and leaves its other bytes alone.
func (d Document) withStandardDate() (Document, error) {
	value, end := d.field("started")
	if value == nil || json.Unmarshal(value, new(time.Time)) == nil {
		return d, nil
	}
	var text string
	_ = json.Unmarshal(value, &text) // what is not text fits no layout
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), "UTC", "Z", 1)
	if !strings.Contains(text, "T") {
		text = strings.Replace(text, " ", "T", 1)
	}
	text = strings.NewReplacer(" ", "", "/", "-").Replace(text)
	for _, layout := range dateLayouts {
		if moment, err := time.Parse(layout, text); err == nil {
			standard := fmt.Appendf(nil, "%q", moment.Format(time.RFC3339Nano))
			return slices.Concat(d[:end-len(value)], standard, d[end:]), nil
		}
	}
	return nil, &dateError{value, end}
}

// field returns the value of one of the document's own keys, and the offset at which it ends.
func (d Document) field(name string) (value json.RawMessage, end int) {
	decoder := json.NewDecoder(bytes.NewReader(d))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil, 0
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			break
		}
		if key, _ := token.(string); strings.EqualFold(key, name) {
			return value, int(decoder.InputOffset())
		}
	}
	return nil, 0
}
