package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// rawControls are the characters that steer a terminal and that encoding/json leaves as they are.
var rawControls = regexp.MustCompile(
	`[\x{7f}-\x{9f}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}\x{fffe}\x{ffff}]`,
)

func writeJSON(w io.Writer, data any, indent string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(data); err != nil {
		return err
	}
	return writeEscaped(w, text.Bytes())
}

// writeEscaped spells out rawControls, which in JSON and in our YAML stand only within double quotes.
func writeEscaped(w io.Writer, encoded []byte) error {
	if bytes.ContainsFunc(encoded, func(r rune) bool { return r > '~' }) {
		encoded = rawControls.ReplaceAllFunc(encoded, func(control []byte) []byte {
			return fmt.Appendf(nil, `\u%04x`, bytes.Runes(control)[0])
		})
	}
	_, err := w.Write(encoded)
	return err
}

// writeYAML restyles the JSON, so that both have the same keys, order and digits.
func writeYAML(w io.Writer, data any) error {
	var text bytes.Buffer
	if err := writeJSON(&text, data, ""); err != nil {
		return err
	}
	return writeInPieces(w, text.Bytes(), "", "")
}

// largestPiece is how much JSON the YAML library gets at once. It needs a hundred times that in memory.
const largestPiece = 16 << 10

// writeInPieces writes a JSON value as YAML, with lead before its first line and indent before the others.
func writeInPieces(w io.Writer, value []byte, lead, indent string) error {
	if !needsPieces(value) {
		return writePiece(w, value, lead, indent, "")
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	_, err := decoder.Token()
	for ; err == nil && decoder.More(); lead = indent {
		var key, item json.RawMessage
		if value[0] == '{' {
			name, _ := decoder.Token() // the JSON is our own
			key, _ = json.Marshal(name)
		}
		err = decoder.Decode(&item)
		switch {
		case err != nil:
		case key == nil:
			err = writeInPieces(w, item, lead+"- ", indent+"  ")
		case needsPieces(item):
			err = errors.Join(
				writePiece(w, fmt.Appendf(nil, "{%s:{}}", key), lead, indent, " {}"),
				writeInPieces(w, item, indent+"  ", indent+"  "),
			)
		default:
			err = writePiece(w, fmt.Appendf(nil, "{%s:%s}", key, item), lead, indent, "")
		}
	}
	return err
}

func needsPieces(value []byte) bool { return len(value) > largestPiece && value[0] != '"' }

// writePiece leaves out the end that is given as omit.
func writePiece(w io.Writer, value []byte, lead, indent, omit string) error {
	var root yaml.Node
	if err := yaml.Unmarshal(value, &root); err != nil {
		return err
	}
	toBlockStyle(&root)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(&root), encoder.Close()); err != nil {
		return err
	}
	lines := strings.TrimSuffix(text.String(), omit+"\n")
	return writeEscaped(w, []byte(lead+strings.ReplaceAll(lines, "\n", "\n"+indent)+"\n"))
}

// YAML 1.1 readers take off for false and 1:20 for 80, so only plain words lose their quotes.
var (
	plainWords  = regexp.MustCompile(`^[A-Za-z][\w ./-]*$`)
	yamlBoolean = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off)$`)
)

func toBlockStyle(node *yaml.Node) {
	isPlain := plainWords.MatchString(node.Value) && !yamlBoolean.MatchString(node.Value)
	if node.Kind != yaml.ScalarNode || isPlain {
		node.Style = 0
	}
	for _, child := range node.Content {
		toBlockStyle(child)
	}
}
