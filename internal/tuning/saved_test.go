package tuning

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesInSavedTuningsAreNamed(t *testing.T) {
	for tunings, want := range map[string]string{
		"{},\n":                            "line 3: invalid character",
		`{"size_bytes": "8"}`:              "line 2: size_bytes cannot be this string",
		`{"found": "2026-01-02 03:04:05"}`: `"2026-01-02 03:04:05" is not a date such as`,
		strings.Repeat("{},", 200_000):     "limit of 200000",
	} {
		path := filepath.Join(t.TempDir(), "tunings.json")
		err := os.WriteFile(path, []byte("{\"schema\": \"stride.tunings/1\",\n\"tunings\": ["+tunings+"]}"), 0o600)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", tunings, err, want)
		}
	}
}
