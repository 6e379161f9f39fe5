package flowlist

import (
	"path/filepath"
	"slices"
	"strings"

	"stride/internal/textfile/tree"
)

// FromNode reads the flows of a suite's test: a list of them, lines of CSV, or a file's name. That name
// counts from the suite's folder.
func (f Files) FromNode(node *tree.Node) (*List, error) {
	switch {
	case node.Kind == tree.List || node.Kind == tree.Map:
		return only(fromItems(node))
	case strings.Contains(strings.TrimSpace(node.Text), "\n"):
		// A block's text starts on the line below its key.
		return only(Parse(node.File, []byte(strings.Repeat("\n", node.Line)+node.Text)))
	case strings.TrimSpace(node.Text) == "":
		return nil, node.Errorf("needs a file's name, or a list such as [{from: 0, to: 1, bytes: 1M}]")
	}
	path := strings.TrimSpace(node.Text)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(node.File), path)
	}
	list, err := f.One(path)
	if err != nil {
		return nil, node.Errorf("%w", err)
	}
	return list, nil
}

func only(lists []*List, err error) (*List, error) {
	if err != nil {
		return nil, err
	}
	if len(lists) > 1 {
		return nil, lists[1].Errorf(int(lists[1].Flows[0].Line),
			"another test or job starts here; in a suite, give each its own flows")
	}
	return lists[0], nil
}

func fromItems(node *tree.Node) ([]*List, error) {
	b := newBuilder(node.File)
	for _, item := range node.Items() {
		if item.Kind != tree.Map {
			return nil, item.Errorf("expected a flow such as {from: 0, to: 1, bytes: 1M}, found %v", item.Kind)
		}
		var row Row
		var given [columnCount]bool
		for _, field := range item.Children {
			heading := headingOf(field.Key)
			switch {
			case slices.Contains(remarks, fold(field.Key)):
				continue
			case heading.column == ignored:
				return nil, field.Unknown(flowKeys())
			case given[heading.column]:
				return nil, field.Errorf("the flow's %q is already given", heading.column)
			}
			cell, err := cellOf(field)
			if err != nil {
				return nil, err
			}
			given[heading.column] = true
			row[heading.column] = cell
			b.units[heading.column] = heading.unit
		}
		if err := b.add(item.Line, &row); err != nil {
			return nil, err
		}
	}
	if len(b.lists) == 0 {
		return nil, node.Errorf("the list is empty; add a flow such as {from: 0, to: 1, bytes: 1M}")
	}
	if err := b.checkBareTimes(); err != nil {
		return nil, node.Errorf("%w", err)
	}
	return b.finish()
}

func flowKeys() (keys []string) {
	for column := ID; column <= QPs; column++ {
		keys = append(keys, column.String())
	}
	return keys
}

// cellOf spells a value, or a list of them, as a cell would.
func cellOf(field *tree.Node) (string, error) {
	var words []string
	for _, item := range field.Items() {
		word, err := item.Value()
		if err != nil {
			return "", err
		}
		words = append(words, word)
	}
	if headingOf(field.Key).column == After {
		return strings.Join(words, ";"), nil
	}
	return strings.Join(words, " "), nil
}
