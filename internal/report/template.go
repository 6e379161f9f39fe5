package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"stride/internal/spec"
)

// Template is a user's Go template. It sees a document under the keys that JSON gives it.
type Template struct{ parsed *template.Template }

// number is any JSON number. It prints without an exponent, and takes both %d and %f.
type number float64

func (n number) Format(f fmt.State, verb rune) {
	switch verb {
	case 'd', 'x':
		_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), int64(n))
	case 'v', 's':
		_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), exact(float64(n)))
	default:
		_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), float64(n))
	}
}

// order compares numbers whether or not they were written with a decimal point, and the rest as text.
func order(a, b any) int {
	float := reflect.TypeFor[float64]()
	x := reflect.ValueOf(a)
	y := reflect.ValueOf(b)
	if a != nil && b != nil && x.CanConvert(float) && y.CanConvert(float) {
		return cmp.Compare(x.Convert(float).Float(), y.Convert(float).Float())
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}

// ParseTemplate reads the text of a template.
func ParseTemplate(text string) (*Template, error) {
	parsed, err := template.New("template").Funcs(template.FuncMap{
		"mul":  func(a, b number) number { return a * b },
		"div":  func(a, b number) number { return a / b },
		"size": func(bytes number) string { return spec.FormatBytes(uint64(bytes)) },
		"json": func(value any) (string, error) {
			encoded, err := json.Marshal(value)
			return string(encoded), err
		},
		"eq": func(a any, others ...any) bool {
			return slices.ContainsFunc(others, func(b any) bool { return order(a, b) == 0 })
		},
		"ne": func(a, b any) bool { return order(a, b) != 0 },
		"lt": func(a, b any) bool { return a != nil && b != nil && order(a, b) < 0 },
		"le": func(a, b any) bool { return a != nil && b != nil && order(a, b) <= 0 },
		"gt": func(a, b any) bool { return a != nil && b != nil && order(a, b) > 0 },
		"ge": func(a, b any) bool { return a != nil && b != nil && order(a, b) >= 0 },
	}).Parse(text)
	if err != nil {
		return nil, templateMistake(err)
	}
	return &Template{parsed}, nil
}

func templateMistake(err error) error {
	return mistake("template", Clean(strings.Replace(err.Error(), "template: template:", "line ", 1)))
}

func (t *Template) execute(w io.Writer, data any) error {
	encoded, err := json.Marshal(data)
	if err != nil {
		return err
	}
	var tree any
	if err := json.Unmarshal(encoded, &tree); err != nil {
		return err
	}
	var out templateOutput
	if err := t.parsed.Execute(&out, forTemplate(tree)); err != nil {
		return templateMistake(err)
	}
	if out.Len() > 0 && !bytes.HasSuffix(out.Bytes(), []byte("\n")) {
		out.WriteByte('\n')
	}
	_, err = out.WriteTo(w)
	return err
}

// maxTemplateOutput ends a template that loops, before it fills the memory.
const maxTemplateOutput = 64 << 20

// templateOutput holds a template's text until it is whole, so that a mistake prints nothing.
type templateOutput struct{ bytes.Buffer }

func (o *templateOutput) Write(text []byte) (int, error) {
	if o.Len()+len(text) > maxTemplateOutput {
		return 0, fmt.Errorf("it prints more than %d MiB; for that much, use --format jsonl", maxTemplateOutput>>20)
	}
	return o.Buffer.Write(text)
}

func forTemplate(value any) any {
	switch value := value.(type) {
	case float64:
		return number(value)
	case string:
		return Clean(value)
	case []any:
		for i := range value {
			value[i] = forTemplate(value[i])
		}
	case map[string]any:
		clean := make(map[string]any, len(value))
		for key := range value {
			clean[Clean(key)] = forTemplate(value[key])
		}
		return clean
	}
	return value
}

// Check refuses a field that no document of data's type has, so that a slip costs no run.
func (t *Template) Check(data any) error {
	keys := documentKeys{kinds: map[string]reflect.Kind{}, seen: map[reflect.Type]bool{}}
	keys.collect(reflect.TypeOf(data))
	if len(keys.names) == 0 || t.parsed.Tree == nil {
		return nil
	}
	for _, path := range fieldPaths(t.parsed.Root) {
		for _, name := range path {
			kind, known := keys.kinds[name]
			if !known {
				reason := fmt.Sprintf("there is no field .%s; fields are named as in --format json, "+
					"and the nearest is .%s", name, spec.Nearest(name, keys.names))
				return mistake("template", reason)
			}
			if kind == reflect.Map || kind == reflect.Interface {
				return nil // its keys are data, and any later field may be one of them
			}
		}
	}
	return nil
}

// documentKeys is every JSON key under a type.
type documentKeys struct {
	names []string
	kinds map[string]reflect.Kind
	seen  map[reflect.Type]bool
}

func (k *documentKeys) add(name string, kind reflect.Kind) {
	k.names = append(k.names, name)
	if k.kinds[name] != reflect.Map {
		k.kinds[name] = kind
	}
}

func (k *documentKeys) collect(t reflect.Type) {
	if t == nil || k.seen[t] {
		return
	}
	k.seen[t] = true
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[spec.Spec]():
		for _, option := range slices.Concat(spec.Options(), spec.FabricOptions(), spec.StorageOptions()) {
			k.add(option.Key(), reflect.String)
		}
	case kind == reflect.Pointer || kind == reflect.Slice:
		k.collect(t.Elem())
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				k.add(name, field.Type.Kind())
			}
			k.collect(field.Type)
		}
	}
}

// fieldPaths lists the chains of fields that a template names, such as latency_ns, p99.
func fieldPaths(nodes ...parse.Node) (paths [][]string) {
	branch := func(b parse.BranchNode) {
		paths = append(paths, fieldPaths(b.Pipe, b.List)...)
		if b.ElseList != nil {
			paths = append(paths, fieldPaths(b.ElseList)...)
		}
	}
	for _, node := range nodes {
		switch node := node.(type) {
		case *parse.FieldNode:
			paths = append(paths, node.Ident)
		case *parse.VariableNode:
			paths = append(paths, node.Ident[1:])
		case *parse.ChainNode:
			paths = append(append(paths, fieldPaths(node.Node)...), node.Field)
		case *parse.ListNode:
			paths = append(paths, fieldPaths(node.Nodes...)...)
		case *parse.ActionNode:
			paths = append(paths, fieldPaths(node.Pipe)...)
		case *parse.PipeNode:
			for _, command := range node.Cmds {
				paths = append(paths, fieldPaths(command.Args...)...)
			}
		case *parse.IfNode:
			branch(node.BranchNode)
		case *parse.RangeNode:
			branch(node.BranchNode)
		case *parse.WithNode:
			branch(node.BranchNode)
		}
	}
	return paths
}
