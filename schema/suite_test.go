package schema

import (
	"slices"

	"github.com/invopop/jsonschema"

	"stride/internal/spec"
)

// suiteFile describes a suite with its keys in their usual spelling. It has no Go type, since the
// loader also takes other spellings and keeps each key's line.
func suiteFile() *jsonschema.Schema {
	refer := func(name string) *jsonschema.Schema { return &jsonschema.Schema{Ref: "#/$defs/" + name} }
	either := func(choices ...*jsonschema.Schema) *jsonschema.Schema { return &jsonschema.Schema{AnyOf: choices} }
	text := &jsonschema.Schema{Type: "string"}

	options := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties()}
	for _, option := range slices.Concat(spec.Options(), spec.FabricOptions(), spec.StorageOptions()) {
		described := refer("value")
		described.Description = option.Help
		described.Examples = among(option.Choices...).Enum
		options.Properties.Set(option.Key(), described)
	}

	test := refer("options")
	test.Properties = jsonschema.NewProperties()
	test.Properties.Set("name", refer("value"))
	test.Properties.Set("test", refer("value"))
	test.Properties.Set("repeats", refer("value"))
	test.Properties.Set("limits", refer("options"))
	test.Properties.Set("matrix", refer("options"))
	test.Properties.Set("flows", either(text, &jsonschema.Schema{Type: "array"}, &jsonschema.Schema{Type: "object"}))
	test.Properties.Set("jobs", &jsonschema.Schema{Type: "array", Items: refer("test")})

	entry := either(text, refer("test"))
	file := refer("test")
	file.Version = jsonschema.Version
	file.Required = []string{"tests"}
	file.Properties = jsonschema.NewProperties()
	file.Properties.Set("version", &jsonschema.Schema{Enum: []any{1, "1"}})
	file.Properties.Set("description", text)
	file.Properties.Set("defaults", refer("test"))
	file.Properties.Set("side_by_side", text)
	file.Properties.Set("first", either(text, &jsonschema.Schema{Type: "array", Items: among("fit", "link", "verify")}))
	file.Properties.Set("tests", either(
		&jsonschema.Schema{Type: "array", Items: entry},
		&jsonschema.Schema{Type: "object", AdditionalProperties: entry},
	))
	file.Definitions = jsonschema.Definitions{
		"options": options,
		"test":    test,
		"value": either(text, &jsonschema.Schema{Type: "number"}, &jsonschema.Schema{Type: "boolean"},
			&jsonschema.Schema{Type: "array"}),
	}
	return file
}
