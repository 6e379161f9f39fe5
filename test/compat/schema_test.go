package compat

import (
	"fmt"
	"os"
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
func TestEveryFieldOfTheFirstResultRemains(t *testing.T) {
	first := decode[*shape](must(os.ReadFile("testdata/v1/result.schema.json")))
	text, err := schema.Of("result")
	if err != nil {
		t.Fatal(err)
	}
	current := decode[*shape](text)
	old := first.promises("", first)
	now := current.promises("", current)
	if !slices.Contains(old, ".hosts[].devices[].pci_address is string") {
		t.Fatalf("the schema was read as %q", old)
	}
	for _, promise := range old {
		if !slices.Contains(now, promise) {
			t.Errorf("it no longer holds that %s", promise)
		}
	}
}
