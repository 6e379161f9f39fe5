package schema

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/invopop/jsonschema"

	"stride/internal/compare"
	"stride/internal/host"
	"stride/internal/libenv"
	"stride/internal/monitor"
	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/suite"
	"stride/internal/tuning"
	"stride/internal/version"
)

var update = flag.Bool("update", false, "write the schemas from the types")

// document is one kind of JSON output.
type document struct {
	name string
	// id is the value of its field schema, if it has one.
	id          string
	description string
	schema      *jsonschema.Schema
}

func documents() []document {
	return []document{
		{
			"result", result.Schema,
			"One run of stride. What was not measured is absent, never 0. docs/results.md explains the fields.",
			reflected(result.Run{}),
		},
		{"results", "", "Several runs, from stride report or stride history export.", reflected([]result.Run{})},
		{"event", "", "One line of a run in --format jsonl.", events()},
		{"comparison", compare.Schema, "What stride compare found.", reflected(compare.Comparison{})},
		{"doctor", "stride.doctor/1", "The checks of stride doctor.", reflected(view.Doctor{})},
		{"selftest", "stride.selftest/1", "The report of stride selftest.", reflected(view.Selftest{})},
		{"probe", "stride.probe/1", "What stride probe read.", reflected(view.Probe(host.Facts{}, false).Data)},
		{"environment", "", "The variables of stride probe --env.", reflected([]libenv.Variable{})},
		{"history", "", "The runs that stride history lists.", reflected(view.History{})},
		{"suites", "", "The suites that stride suite list shows.", reflected([]view.SuiteEntry{})},
		{"suite", "", "A suite, as stride suite save and export write it.", suiteFile()},
		{"suite-plan", "", "What a suite's --dry-run shows.", reflected(view.SuitePlan(&suite.Set{}).Data)},
		{
			"fabric-plan", "stride.fabric-plan/1", "What stride fabric run --dry-run shows.",
			reflected(view.FabricPlan(nil, nil, nil, nil).Data),
		},
		{"tune", "stride.tune/1", "What stride tune found.", reflected(view.Tuning{})},
		{"tunings", "stride.tunings/1", "The file in which stride tune saves.", reflected(tuning.SavedFile{})},
		{"monitor", monitor.EventSchema, "One line of stride fabric monitor.", reflected(monitor.Event{})},
		{"gds-check", "stride.gds-check/1", "What stride gds check found.", reflected(view.GDSCheck{})},
		{"version", "stride.version/1", "What stride version shows.", reflected(view.Version(version.Build{}).Data)},
	}
}

// reflected describes the JSON of a Go value.
func reflected(value any) *jsonschema.Schema {
	reflector := jsonschema.Reflector{
		Anonymous:                 true,
		ExpandedStruct:            reflect.TypeOf(value).Name() != "" && reflect.TypeOf(value).Kind() == reflect.Struct,
		AllowAdditionalProperties: true, // later releases add fields
		Mapper:                    describeType,
		Namer:                     nameType,
	}
	schema := reflector.Reflect(value)
	describeFields(withRoot(schema, nameType(reflect.TypeOf(value))))
	return schema
}

// withRoot lists a schema's types by name, its own among them.
func withRoot(schema *jsonschema.Schema, name string) jsonschema.Definitions {
	all := jsonschema.Definitions{name: schema}
	maps.Copy(all, schema.Definitions)
	return all
}

// nameType keeps apart the types of different packages that share a name.
func nameType(t reflect.Type) string {
	if t.Name() == "" || t.PkgPath() == reflect.TypeFor[result.Run]().PkgPath() {
		return t.Name()
	}
	return path.Base(t.PkgPath()) + "." + t.Name()
}

// describeType covers the types whose JSON reflection cannot tell.
func describeType(t reflect.Type) *jsonschema.Schema {
	switch {
	case t == reflect.TypeFor[uint64]():
		return &jsonschema.Schema{Type: "integer", Minimum: "0"}
	case t == reflect.TypeFor[spec.Spec]():
		return options()
	case valuesOf(t) != nil:
		return among(valuesOf(t)...)
	case t != reflect.TypeFor[time.Time]() && t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	}
	return nil
}

// options describes a spec. It names only the options that choose among a few words.
func options() *jsonschema.Schema {
	schema := &jsonschema.Schema{
		Type:        "object",
		Description: "The options that were set, each under its flag's name with _ for -.",
		Properties:  jsonschema.NewProperties(),
		AdditionalProperties: &jsonschema.Schema{
			AnyOf: []*jsonschema.Schema{{Type: "string"}, {Type: "integer"}, {Type: "boolean"}},
		},
	}
	otherJobs := []string{spec.FlowList, spec.LatencyProbe, "write-lat", "send-lat", "read-lat"}
	for _, option := range slices.Concat(spec.Options(), spec.FabricOptions(), spec.StorageOptions()) {
		switch {
		case option == spec.Pattern.Option:
			schema.Properties.Set(option.Key(), among(slices.Concat(option.Choices, otherJobs)...))
		case option.Choices != nil && option != spec.MTU.Option: // which is a number
			schema.Properties.Set(option.Key(), among(option.Choices...))
		}
	}
	return schema
}

func events() *jsonschema.Schema {
	all := &jsonschema.Schema{Version: jsonschema.Version, Definitions: jsonschema.Definitions{}}
	for _, event := range []struct {
		name string
		line any
	}{
		{"test", report.TestEvent{}},
		{"interval", report.IntervalEvent{}},
		{"point", report.PointEvent{}},
		{"finding", report.FindingEvent{}},
		{"end", report.EndEvent{}},
	} {
		one := reflected(event.line)
		maps.Copy(all.Definitions, one.Definitions)
		one.Definitions = nil
		one.Version = ""
		one.Properties.Value("event").Const = event.name
		one.Required = slices.DeleteFunc(one.Required, func(field string) bool { return field == "points" })
		all.OneOf = append(all.OneOf, one)
	}
	return all
}

func (d document) text() ([]byte, error) {
	d.schema.Title = cmp.Or(d.id, d.name)
	d.schema.Description = d.description
	if d.id != "" {
		d.schema.Properties.Value("schema").Const = d.id
	}
	text, err := json.MarshalIndent(d.schema, "", "  ")
	return append(text, '\n'), err
}

func TestSchemasMatchTheTypes(t *testing.T) {
	var names []string
	for _, d := range documents() {
		names = append(names, d.name)
		want, err := d.text()
		if err != nil {
			t.Fatal(err)
		}
		if *update {
			if err := os.WriteFile(d.name+suffix, want, 0o644); err != nil {
				t.Fatal(err)
			}
		} else if shipped, _ := Of(d.name); !bytes.Equal(shipped, want) {
			t.Errorf("%s%s and its types differ; run: go test ./schema -update", d.name, suffix)
		}
	}
	for _, name := range Names() {
		if !slices.Contains(names, name) {
			t.Errorf("nothing generates %s%s", name, suffix)
		}
	}
}
