package suite

import (
	"bytes"
	"encoding/json"
	"errors"

	"go.yaml.in/yaml/v4"

	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

// Rendered is the suite as YAML or JSON, without its comments.
func (s *Suite) Rendered(asJSON bool) ([]byte, error) { return encode(plain(s.root), asJSON) }

func encode(root *yaml.Node, asJSON bool) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(root), encoder.Close()); err != nil || !asJSON {
		return text.Bytes(), err
	}
	parsed, err := tree.Parse("the suite", text.Bytes(), textfile.Suite)
	if err != nil {
		return nil, err
	}
	text.Reset()
	err = json.Indent(&text, append(parsed.AppendJSON(nil), '\n'), "", "  ")
	return text.Bytes(), err
}

func plain(node *tree.Node) *yaml.Node {
	switch node.Kind {
	case tree.Map:
		fields := mapOf()
		for _, child := range node.Children {
			fields.Content = append(fields.Content, scalar(child.Key), plain(child))
		}
		return fields
	case tree.List:
		items := &yaml.Node{Kind: yaml.SequenceNode}
		for _, child := range node.Children {
			items.Content = append(items.Content, plain(child))
		}
		return items
	case tree.Scalar:
		return scalar(node.Text)
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
}
