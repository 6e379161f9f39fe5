package tree

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"stride/internal/textfile"
)

const nested = `# a result
---
id: a
points:
  - test: "write: bw"
    note: |
      - no item
      no: key
    intervals:
      - {start: 0, rate: 1.5}
      - start: 1

      # between
      - - 1
        - 2
  - test: b
flows:
- from: 1
  to: 2
- from: 2
empty:
`

func TestPiecesGiveWhatTheWholeDoes(t *testing.T) {
	inList := "- " + strings.ReplaceAll(strings.TrimPrefix(nested, "# a result\n---\n"), "\n", "\n  ")
	for _, text := range []string{nested, inList + "\n" + inList} {
		root, err := Parse("f", []byte(text), textfile.Result)
		if err != nil {
			t.Fatal(err)
		}
		for most := 4; most < 80; most++ {
			c := converter{name: "f", most: most}
			if err := c.block([]byte(text), 1, 0); err != nil || string(c.json) != string(root.AppendJSON(nil)) {
				t.Errorf("in pieces of %d: got %s, %v", most, c.json, err)
			}
		}
	}
}

func TestMistakesInAPieceNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n- 1\n- 2\n- 3\n- b: 1\n  b: 2\n": "f:6: b: already given",
		"a: 1\nb: [1, 2, 3, 4, 5]\n":          "f:2: a value with more lines and list items than the limit of 4",
		"a:\n- 1\n- 2\n- &x [*x]\n":           "f:4: ",
		"a: 1\nb: 2\nc: 3\nd: 4\nword\n":      "f:5: expected keys with values",
	} {
		c := converter{name: "f", most: 4}
		if err := c.block([]byte(text), 1, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestOnlyACloseKeyIsSuggested(t *testing.T) {
	valid := []string{"repeats", "tests"}
	for key, want := range map[string]string{"repeatz": `the nearest is "repeats"`, "remarks": "use one of repeats, tests"} {
		if err := (&Node{Key: key}).Unknown(valid); !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestAFileOfEverNewKeysIsRefusedUnparsed(t *testing.T) {
	var text []byte
	for key := range 100_000 {
		text = fmt.Appendf(text, "k%d: [\n", key)
	}
	if hasTooManyKeys(slices.Concat(text, text)) {
		t.Error("100,000 keys, each given twice, are refused")
	}
	_, err := Convert("f", append(text, "last: 1\n"...), textfile.Result)
	if err == nil || !strings.Contains(err.Error(), "more different keys than the limit of 100000") {
		t.Errorf("got %v", err)
	}
}
