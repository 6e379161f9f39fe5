package schema

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"testing"

	"github.com/invopop/jsonschema"

	"stride/internal/result"
	"stride/internal/spec"
)

var update = flag.Bool("update", false, "write result.schema.json from the types")

func among[T ~string](values ...T) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, string(value))
	}
	return schema
}

func generate() ([]byte, error) {
	special := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[result.Status]():   among(result.OK, result.Failed, result.Interrupted, result.Running),
		reflect.TypeFor[result.Verdict]():  among(result.Pass, result.Fail, result.Inconclusive),
		reflect.TypeFor[result.Severity](): among(result.Info, result.Warning, result.Error),
		reflect.TypeFor[result.Source](): among(result.FromFlag, result.FromTuned, result.FromProfile,
			result.FromDefault),
		reflect.TypeFor[result.Scope](): among(result.PortScope, result.HostScope, result.PairScope,
			result.LinkScope, result.SwitchScope, result.RailScope),
		reflect.TypeFor[result.PortVerdict](): among(result.PortPassed, result.PortAtFault, result.PortNotMeasured),
		reflect.TypeFor[uint64]():             {Type: "integer", Minimum: "0"},
		reflect.TypeFor[spec.Spec](): {
			Type:        "object",
			Description: "The options that were set, each under its flag's name with _ for -.",
			AdditionalProperties: &jsonschema.Schema{
				AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "integer"}, {Type: "boolean"}},
			},
		},
	}
	reflector := jsonschema.Reflector{
		Anonymous: true, ExpandedStruct: true,
		AllowAdditionalProperties: true, // later releases add fields
		Mapper: func(t reflect.Type) *jsonschema.Schema {
			if schema := special[t]; schema != nil {
				return new(*schema)
			}
			return nil
		},
	}
	schema := reflector.Reflect(result.Run{})
	schema.Title = result.Schema
	schema.Description = "One run of stride. What was not measured is absent, never 0. docs/results.md explains the fields."
	schema.Properties.Value("schema").Const = result.Schema
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

func TestSchemaMatchesTheTypes(t *testing.T) {
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile("result.schema.json", want, 0o644); err != nil {
			t.Fatal(err)
		}
	} else if !bytes.Equal(Result, want) {
		t.Error("result.schema.json and internal/result differ; run: go test ./schema -update")
	}
}
