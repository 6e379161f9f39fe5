package report

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"stride/internal/result"
)

// recordOf lists every field that a record has, so that a new one needs no code here.
func recordOf(prefix string, value reflect.Value) []fact {
	var facts []fact
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			return recordOf(prefix, value.Elem())
		}
	case reflect.Struct:
		for field, inner := range value.Fields() {
			if inner.IsZero() {
				continue
			}
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			name := joined(" · ", prefix, strings.ReplaceAll(key, "_", " "))
			facts = append(facts, recordOf(name, inner)...)
		}
	case reflect.Slice:
		for i := range value.Len() {
			name := strings.TrimSuffix(prefix, "s")
			if value.Len() > 1 {
				name += fmt.Sprintf(" %d", i+1)
			}
			facts = append(facts, recordOf(name, value.Index(i))...)
		}
	case reflect.Map:
		entries := map[string]reflect.Value{}
		for key, inner := range value.Seq2() {
			entries[fmt.Sprint(key)] = inner
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			facts = append(facts, recordOf(prefix+" · "+key, entries[key])...)
		}
	default:
		facts = append(facts, fact{prefix, fmt.Sprint(value)})
	}
	return facts
}

// hostColumn is the hosts that have one record.
type hostColumn struct {
	names, groups []string
	facts         []fact
}

func (c *hostColumn) title(groups int) string {
	title := SomeOf(c.names, 4)
	if len(c.groups) < groups {
		title += " (" + strings.Join(c.groups, ", ") + ")"
	}
	return title
}

// hostTables sets the hosts' records side by side. Hosts that are alike share a column.
func hostTables(groups []Group) []Table {
	var columns []*hostColumn
	index := map[string]*hostColumn{}
	add := func(group string, host result.Host) {
		name := host.Name
		host.Name = ""
		facts := recordOf("", reflect.ValueOf(host))
		key := fmt.Sprint(facts)
		if index[key] == nil {
			index[key] = &hostColumn{facts: facts}
			columns = append(columns, index[key])
		}
		column := index[key]
		column.names = appendNew(column.names, name)
		column.groups = appendNew(column.groups, group)
	}
	for _, group := range groups {
		for _, run := range group.Runs {
			for _, host := range run.Hosts {
				add(group.Name, host)
			}
		}
	}
	const perTable, most = 4, 32
	var tables []Table
	for some := range slices.Chunk(columns[:min(len(columns), most)], perTable) {
		table := Table{Columns: Columns("")}
		for i, column := range some {
			table.Columns = append(table.Columns, Column{Title: column.title(len(groups))})
			at := 0 // a new row goes under the column's previous fact, which keeps the record's order
			for _, fact := range column.facts {
				known := slices.IndexFunc(table.Rows, func(row []string) bool { return row[0] == fact.name })
				if known >= 0 {
					at = known
				} else {
					row := append([]string{fact.name}, make([]string, len(some))...)
					table.Rows = slices.Insert(table.Rows, at, row)
				}
				table.Rows[at][1+i] = fact.text
				at++
			}
		}
		tables = append(tables, table)
	}
	if more := len(columns) - most; more > 0 {
		tables[len(tables)-1].Notes = []string{fmt.Sprintf("%d more records are in the JSON result.", more)}
	}
	return tables
}
