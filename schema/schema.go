// Package schema ships a JSON Schema for each kind of JSON that stride writes. Its tests generate the
// files from the types.
package schema

import (
	"embed"
	"fmt"
	"strings"
)

//go:embed *.schema.json
var files embed.FS

const suffix = ".schema.json"

// Names lists the schemas.
func Names() []string {
	entries, _ := files.ReadDir(".") // an embedded folder always reads
	var names []string
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), suffix))
	}
	return names
}

// Of returns the schema of that name.
func Of(name string) ([]byte, error) {
	text, err := files.ReadFile(name + suffix)
	if err != nil {
		return nil, fmt.Errorf("there is no schema of %.40q; use one of %s", name, strings.Join(Names(), ", "))
	}
	return text, nil
}
