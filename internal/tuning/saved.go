package tuning

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"stride/internal/spec"
	"stride/internal/textfile"
)

const savedSchema = "stride.tunings/1"

// Key says what a tuning holds for. The device is the one that posts the requests.
type Key struct {
	Vendor     string `json:"vendor"`
	Model      string `json:"model"`
	Firmware   string `json:"firmware"`
	Test       string `json:"test"`
	Connection string `json:"connection"`
	SizeBytes  uint64 `json:"size_bytes"`
}

// Saved is the settings that a search found.
type Saved struct {
	Key
	Settings    spec.Spec `json:"settings"`
	GainPercent float64   `json:"gain_percent"`
	Found       time.Time `json:"found"`
}

// SavedFile is the file of tunings.
type SavedFile struct {
	Schema  string  `json:"schema"`
	Tunings []Saved `json:"tunings"`
}

// SavedPath is the file that holds the user's tunings.
func SavedPath() (string, error) {
	folder, err := textfile.DataDir()
	return filepath.Join(folder, "tunings.json"), err
}

// CheckSavable gives SavedPath, or says before a search why its result could not be kept there.
func CheckSavable() (string, error) {
	path, err := SavedPath()
	if err != nil {
		return "", err
	}
	if _, err := Load(path); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", fmt.Errorf("cannot save a tuning: %w; set XDG_DATA_HOME, or give --no-save", err)
	}
	return path, textfile.CheckWritable(path)
}

// Load reads the tunings in a file, which need not exist.
func Load(path string) ([]Saved, error) {
	content, err := textfile.Read(path, textfile.Tunings)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	file, err := decodeSaved(content)
	if file.Schema != savedSchema && (err == nil || file.Schema != "") {
		err = fmt.Errorf("its schema is %q, and this release reads %q", file.Schema, savedSchema)
	}
	allowed := tunable()
	for _, saved := range file.Tunings {
		if others := saved.Settings.Without(allowed...).Options(); len(others) > 0 {
			err = cmp.Or(err, fmt.Errorf("a tuning may not set %s", others[0].Key()))
		}
	}
	if err != nil {
		//nolint:errorlint // %v, so that a bad value in the file is not taken for a bad flag
		return nil, fmt.Errorf("cannot read the saved tunings in %s: %v; correct or remove the file", path, err)
	}
	return file.Tunings, nil
}

// decodeSaved words the mistakes of a file that was edited by hand.
func decodeSaved(content []byte) (file SavedFile, err error) {
	if most := textfile.Tunings.MaxItems; bytes.Count(content, []byte(",")) > most {
		return file, fmt.Errorf("it has more keys and list items than the limit of %d", most)
	}
	lineAt := func(offset int64) int { return 1 + bytes.Count(content[:min(int(offset), len(content))], []byte("\n")) }
	err = json.Unmarshal(content, &file)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return file, fmt.Errorf("line %d: %w", lineAt(syntax.Offset), err)
	}
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		key := mistyped.Field[strings.LastIndex(mistyped.Field, ".")+1:]
		return file, fmt.Errorf("line %d: %s cannot be this %s",
			lineAt(mistyped.Offset), cmp.Or(key, "the file"), mistyped.Value)
	}
	if date, ok := errors.AsType[*time.ParseError](err); ok {
		return file, fmt.Errorf("%.40q is not a date such as 2026-01-31T14:00:00Z", date.Value)
	}
	return file, err
}

// Wanted reads the user's tunings for a test that asks for them.
func Wanted(asked spec.Spec) ([]Saved, error) {
	if !spec.Tuned.Of(asked) {
		return nil, nil
	}
	path, err := SavedPath()
	if err != nil {
		return nil, err
	}
	saved, err := Load(path)
	if err != nil {
		return nil, spec.Tuned.Errorf("%v", err)
	}
	return saved, nil
}

// Save adds a tuning to a file, in place of any with the same key.
func Save(path string, saved Saved) error {
	// Two searches may end at once.
	unlock, err := textfile.LockFolder(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer unlock()
	tunings, err := Load(path)
	if err != nil {
		return err
	}
	tunings = append(slices.DeleteFunc(tunings, func(old Saved) bool { return old.Key == saved.Key }), saved)
	content, err := json.MarshalIndent(SavedFile{savedSchema, tunings}, "", "  ")
	if err != nil {
		return err
	}
	return textfile.Replace(path, append(content, '\n'))
}
