package schema

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"

	"stride/internal/compare"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/spec"
)

// The enumerations are read from the source, so that a new constant cannot be left out of a schema.

func among(values ...string) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, value)
	}
	return schema
}

// constant is a string constant of the product.
type constant struct {
	name, typeName, value string
	// block is the name of the first constant in its declaration.
	block string
}

var constantsByPackage = map[string][]constant{}

// constantsIn reads a package below internal/.
func constantsIn(pkg string) []constant {
	if known, read := constantsByPackage[pkg]; read {
		return known
	}
	paths, _ := filepath.Glob(filepath.Join("../internal", pkg, "*.go")) // the pattern is well formed
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			panic(err)
		}
		for _, declaration := range file.Decls {
			if block, ok := declaration.(*ast.GenDecl); ok && block.Tok == token.CONST {
				constantsByPackage[pkg] = append(constantsByPackage[pkg], stringsIn(block)...)
			}
		}
	}
	return constantsByPackage[pkg]
}

func stringsIn(block *ast.GenDecl) []constant {
	var found []constant
	first := block.Specs[0].(*ast.ValueSpec).Names[0].Name
	for _, line := range block.Specs {
		line := line.(*ast.ValueSpec)
		if len(line.Values) != 1 {
			continue
		}
		literal, isLiteral := line.Values[0].(*ast.BasicLit)
		if !isLiteral || literal.Kind != token.STRING {
			continue
		}
		c := constant{name: line.Names[0].Name, block: first}
		c.value, _ = strconv.Unquote(literal.Value) // it compiled
		if named, ok := line.Type.(*ast.Ident); ok {
			c.typeName = named.Name
		}
		found = append(found, c)
	}
	return found
}

// valuesOf lists the values of a type that is an enumeration.
func valuesOf(t reflect.Type) []string {
	var values []string
	if t == reflect.TypeFor[host.Distance]() {
		for distance := range host.AcrossNodes + 1 {
			values = append(values, distance.String())
		}
		return values
	}
	if t == reflect.TypeFor[rdma.Op]() {
		for op := range rdma.Receive + 1 {
			values = append(values, op.String())
		}
		return values
	}
	pkg, isOurs := strings.CutPrefix(t.PkgPath(), "stride/internal/")
	if !isOurs || t.Kind() != reflect.String {
		return nil
	}
	for _, c := range constantsIn(pkg) {
		if c.typeName == t.Name() {
			values = append(values, c.value)
		}
	}
	return values
}

// declaredWith lists the values of the constants that share a declaration with the named one.
func declaredWith(pkg, name string) []string {
	all := constantsIn(pkg)
	named := all[slices.IndexFunc(all, func(c constant) bool { return c.name == name })]
	var values []string
	for _, c := range all {
		if c.block == named.block {
			values = append(values, c.value)
		}
	}
	return values
}

// fieldValues enumerates the fields that are plain strings in Go. A key is a type and its field's JSON name.
func fieldValues() map[string][]string {
	ends := declaredWith("diagnose", "ClientRole")
	protocols := declaredWith("rdma", "InfiniBand")
	directions := declaredWith("result", "Outbound")
	latencyKinds := append(slices.Clone(spec.LatencyKind.Choices), result.StorageIO)
	functions := declaredWith("host", "Physical")
	// These are the kernel's names.
	portStates := []string{"NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER", "UNKNOWN"}
	metrics := []string{compare.Bandwidth, compare.BusBandwidth, compare.Completion}
	for _, statistic := range compare.LatencyStatistics {
		metrics = append(metrics, "latency_ns."+statistic)
	}
	return map[string][]string{
		"CPUUse.role":                  ends,
		"Device.family":                declaredWith("host", "MLX5"),
		"Device.function":              functions,
		"Device.kind":                  declaredWith("rdma", "Hardware"),
		"Experiment.change":            declaredWith("diagnose", "changeQPs"),
		"Experiment.end":               ends,
		"Fabric.layout":                {result.ByRail, result.AsListed},
		"Fabric.pattern":               append(slices.Clone(spec.Pattern.Choices), spec.FlowList, result.ScanPattern),
		"Fault.direction":              directions,
		"Finding.end":                  ends,
		"Flow.transport":               {"tcp", "udp"},
		"Latency.kind":                 latencyKinds,
		"Part.direction":               declaredWith("result", "ClientToServer"),
		"Part.path":                    append(declaredWith("result", "CuFileDirect"), spec.PathBounce, spec.PathHost),
		"Port.protocol":                protocols,
		"Port.state":                   portStates,
		"Precheck.status":              declaredWith("diagnose", "Warn"),
		"Rail.protocol":                protocols,
		"RailEnd.gid_type":             valuesOf(reflect.TypeFor[rdma.GIDType]()),
		"Run.schema":                   {result.Schema},
		"compare.Point.latency_kind":   latencyKinds,
		"compare.Point.metric":         metrics,
		"compare.PortChange.direction": directions,
		"host.Class.selection":         {"strict", "cbs", "ets", "vendor"},
		"host.DCB.trust":               declaredWith("host", "TrustDSCP"),
		"host.Device.function":         functions,
		"host.Port.link_layer":         {"InfiniBand", "Ethernet", "EFA", "Omni-Path"},
		"host.Port.state":              append(portStates, ""), // where sysfs cannot be read
		"libenv.Variable.library":      {"NCCL", "UCX", "Open MPI", "Intel MPI", "MVAPICH2"},
		"tuning.Saved.connection":      spec.Connection.Choices,
		"view.Tuning.connection":       spec.Connection.Choices,
		"view.Tuning.unit":             {"Gb/s", "ns"},
	}
}

func fieldIn(definitions jsonschema.Definitions, key string) *jsonschema.Schema {
	dot := strings.LastIndex(key, ".")
	owner := definitions[key[:dot]]
	if owner == nil {
		return nil
	}
	return owner.Properties.Value(key[dot+1:])
}

const tunedTest = "The verb and measure, and then any flags that have tunings of their own: write bw --events."

// catalogues describes the fields whose values are too many to enumerate.
var catalogues = map[string]string{
	"Check.limit":       "An option's key, or the name of a check that docs/results.md lists.",
	"Finding.id":        "The kind of finding, as docs/findings.md and the page of each command list them.",
	"diagnose.Check.id": "The name of the check, as docs/doctor.md and docs/selftest.md list them.",
	"gds.Problem.id":    "The name of the check, as docs/storage.md lists them.",
	"tuning.Saved.test": tunedTest,
	"view.Tuning.test":  tunedTest,
}

func describeFields(definitions jsonschema.Definitions) {
	for key, values := range fieldValues() {
		if field := fieldIn(definitions, key); field != nil {
			field.Enum = among(values...).Enum
		}
	}
	for key, description := range catalogues {
		if field := fieldIn(definitions, key); field != nil {
			field.Description = description
		}
	}
}

func TestEveryDescribedFieldExists(t *testing.T) {
	all := withRoot(reflected(view.Tuning{}), "view.Tuning")
	for _, d := range documents() {
		maps.Copy(all, d.schema.Definitions)
	}
	for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(catalogues)), maps.Keys(fieldValues())) {
		if fieldIn(all, key) == nil {
			t.Errorf("no schema has %s", key)
		}
	}
}
