package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachKindHasItsLimit(t *testing.T) {
	for _, c := range []struct {
		kind  Kind
		bytes int64
		want  string
	}{
		{Token, 16_384, "16 KiB for a token file"},
		{Template, 1_048_576, "1 MiB for a template"},
		{CUFile, 1_048_576, "1 MiB for a cufile.json"},
		{HostFile, 4_194_304, "4 MiB for a host file"},
		{Tunings, 4_194_304, "4 MiB for a file of tunings"},
		{Suite, 16_777_216, "16 MiB for a suite or plan"},
		{Log, 33_554_432, "32 MiB for a log"},
		{Result, 67_108_864, "64 MiB for a file of results"},
	} {
		must(t, c.kind.CheckSize("f", c.bytes))
		path := filepath.Join(t.TempDir(), "large")
		must(t, os.WriteFile(path, nil, 0o600))
		must(t, os.Truncate(path, c.bytes+1))
		_, err := Read(path, c.kind)
		if err == nil || err.Error() != path+": larger than the limit of "+c.want {
			t.Errorf("%s: got %v", c.kind.Name, err)
		}
	}
}

func TestAStreamIsReadOnlyToItsLimit(t *testing.T) {
	text, err := ReadFrom("f", strings.NewReader(strings.Repeat("x", 16_384)), Token)
	if len(text) != 16_384 || err != nil {
		t.Errorf("at the limit: got %d bytes, %v", len(text), err)
	}
	if _, err := Read("/dev/zero", Token); err == nil || !strings.Contains(err.Error(), "16 KiB") {
		t.Errorf("an endless file: got %v", err)
	}
}
