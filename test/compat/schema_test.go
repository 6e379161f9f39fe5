package compat

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"stride/schema"
)

type shape struct {
	Defs       map[string]*shape `json:"$defs"`
	Ref        string            `json:"$ref"`
	Type       any
	Enum       []string
	Items      *shape
	Properties map[string]*shape
}

// promises lists each field under s with its type, and each value that it may have.
func (root *shape) promises(path string, s *shape) []string {
	if s.Ref != "" {
		s = root.Defs[strings.TrimPrefix(s.Ref, "#/$defs/")]
	}
	all := []string{fmt.Sprint(path, " is ", s.Type)}
	for _, value := range s.Enum {
		all = append(all, path+" may be "+value)
	}
	if s.Items != nil {
		all = append(all, root.promises(path+"[]", s.Items)...)
	}
	for name, field := range s.Properties {
		all = append(all, root.promises(path+"."+name, field)...)
	}
	return all
}

// No run holds every field: some need a PCI device, or a switch that pauses. The schema lists them all.
func TestEveryFieldOfAResultRemains(t *testing.T) {
	current := decode[*shape](must(schema.Of("result")))
	now := current.promises("", current)
	for _, from := range releases {
		shipped := decode[*shape](must(fs.ReadFile(from.files(), "result.schema.json")))
		old := shipped.promises("", shipped)
		if !slices.Contains(old, ".hosts[].devices[].pci_address is string") {
			t.Fatalf("the schema of %s was read as %q", from.folder, old)
		}
		for _, promise := range old {
			if !slices.Contains(now, promise) {
				t.Errorf("%s promised that %s", from.folder, promise)
			}
		}
	}
}
