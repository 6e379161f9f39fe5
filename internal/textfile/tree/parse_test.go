package tree

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"stride/internal/spec"
	"stride/internal/textfile"
)

func optionsOf(text string) (string, error) {
	decoded, err := textfile.ReadFrom("f", strings.NewReader(text), textfile.Suite)
	if err != nil {
		return "", err
	}
	root, err := Parse("f", decoded, textfile.Suite)
	if err != nil {
		return "", err
	}
	options, _, err := root.Options(spec.Options(), "base")
	encoded, _ := options.MarshalJSON()
	return string(encoded), err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "size: [64K, 1M]\niterations: 1000000\ntx_depth: 10\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":        clean,
		"BOM, CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"web page":     strings.ReplaceAll(clean, " ", "\u00a0"),
		"CR":           strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":       utf16,
		"markers":      "%YAML 1.2\n---\n# note\n\n" + clean + "...\n",
		"spellings":    "SIZE:\n- 64 KiB\n- '1m'\nIterations: 1e6\nTx-Depth: 010",
		"JSON":         `{"size":["64k",1048576],"iterations":"1e6","txDepth":10}`,
		"JSON, tabs":   "{\n\t\"size\": [\n\t\t\"64k\",\n\t\t1048576\n\t],\n\t\"iterations\":\t1e6,\n\t\"tx_depth\": 10\n}\n",
		"JSON escapes": `{"base": "a\/b \ud83d\ude00", "size": "64K,1M", "iterations": 1000000, "tx_depth": 10}`,
		"merged keys":  "base: &b {size: '64K,1M', tx_depth: 5}\n<<: *b\niterations: !!int 1000000\ntx_depth: 10\n",
	} {
		got, err := optionsOf(text)
		if want := `{"iterations":1000000,"size":"64K,1M","tx_depth":10}`; got != want || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestMistakesNameTheirPlace(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s x]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for text, want := range map[string]string{
		"size: 1\n\nqpz: 4":           `f:3: qpz: unknown key; the nearest is "qps"`,
		"qps: 1\nqps: 2":              "f:2: qps: already given on line 1",
		"qps: 1\nQPS: 2":              "f:2: QPS: already given on line 1",
		"size: 1\nqps: many":          `f:2: qps: "many" is not a whole number`,
		"qps:\nsize: 1":               "f:1: qps: needs a value",
		"qps: {a: 1}":                 "f:1: qps: expected a single value",
		"base:\n\tqps: 1":             "f:2: the line is indented with a tab",
		"// note\n{\n  \"qps\": 1\n}": "f:1: // starts no comment",
		"size: 1\nqps: [1":            "f:2: ",
		"qps: &a [*a]":                "limit of 64",
		"qps: 1\n---\nqps: 2":         "f:2: a second document",
		"# nothing\n":                 "f: the file is empty",
		"q\x00p\x00":                  "not a text file",
		"- 1":                         "f:1: expected keys with values, found a list",
		bomb:                          "aliases expand past the limit",
		strings.Repeat("[", 100000):   "limit of 64",
		strings.Repeat("- ", 100000):  "limit of 64",
	} {
		if _, err := optionsOf(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &x {b: [1, \"2\"]}\nc:\n  <<: *x\n  ? d\n  : !!str |\n    e\nf:\n- g: 1\n")
	f.Fuzz(func(t *testing.T, text string) {
		if root, err := Parse("f", []byte(text), textfile.Suite); err == nil && root == nil {
			t.Error("neither a tree nor an error")
		}
	})
}
