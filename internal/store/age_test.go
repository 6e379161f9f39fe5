package store

import (
	"strings"
	"testing"
	"time"
)

func TestAges(t *testing.T) {
	now := time.Date(2024, 8, 31, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"90s": "2024-08-31 11:58:30", "6min": "2024-08-31 11:54:00", "1h30m": "2024-08-31 10:30:00",
		"1.5H": "2024-08-31 10:30:00", "7d": "2024-08-24 12:00:00", "2 weeks ago": "2024-08-17 12:00:00",
		"1mo": "2024-07-31 12:00:00", "6MO": "2024-02-29 12:00:00", "6 months": "2024-02-29 12:00:00",
		"1y": "2023-08-31 12:00:00", "1y6mo": "2023-02-28 12:00:00", "1.5y": "2023-02-28 12:00:00",
		"200y": "1824-08-31 12:00:00", "Yesterday": "2024-08-30 00:00:00", "2024/3/1 14:05": "2024-03-01 14:05:00",
	} {
		if got, _, err := ParseDate(text, now); err != nil || got.Format(time.DateTime) != want {
			t.Errorf("%s: got %v, %v; want %s", text, got, err, want)
		}
	}
	const ambiguous, neither = "write 6min or 6mo", "give a date"
	for text, want := range map[string]string{
		"6M": ambiguous, "6m": ambiguous, "6 m": ambiguous, "1y6m": ambiguous, "6m2d": ambiguous, "6Ms": ambiguous,
		"6": neither, "": neither, "-7d": neither, "1,000d": neither, "6us": neither, "01/02/2024": neither,
		"0d": "above zero", "201y": "at most 200", strings.Repeat("9", 400) + "d": "at most 200", "1.5mo": "whole months",
	} {
		if _, _, err := ParseDate(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %q", text, err, want)
		}
	}
}
