package flowlist

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"stride/internal/spec"
	"stride/internal/textfile"
)

const (
	// longestName bounds an id, a rank's name and a test's.
	longestName = 400
	noFlow      = math.MaxUint32
)

// builder turns the rows of one file into lists.
type builder struct {
	file string
	numbers
	units    [columnCount]string
	warnings []string
	// expected is about how many rows there are, where that is known.
	expected int

	lists  []*draft
	byName map[[2]string]*draft
	// optionSets holds what each combination of cells has meant.
	optionSets map[optionCells]optionSet
	// waits and ranks count towards the limits.
	waits, ranks int
}

// optionSet is a flow's own options, and one spelling of them.
type optionSet struct {
	spec.Spec
	text string
}

// draft is a list that is being read. A flow may wait for one further down, so until the end its waits
// hold symbols, which number the ids in the order in which they came up.
type draft struct {
	*List
	symbols map[string]uint32
	// flowOf gives each symbol's flow, or noFlow.
	flowOf            []uint32
	ranks, optionSets map[string]uint32
	// jobCells are the first cells that were given in jobColumns.
	jobCells [len(jobColumns)]string
}

func newBuilder(file string) *builder {
	return &builder{
		file: file, numbers: newNumbers(),
		byName: map[[2]string]*draft{}, optionSets: map[optionCells]optionSet{},
	}
}

func (b *builder) errorf(line int, format string, args ...any) error {
	return &textfile.Error{File: b.file, Line: line, Err: fmt.Errorf(format, args...)}
}

// add takes a row. It keeps none of its strings, each of which holds the whole line in memory.
func (b *builder) add(line int, row *Row) error {
	if err := b.addFlow(line, row); err != nil {
		return b.errorf(line, "%w", err)
	}
	return nil
}

func (b *builder) addFlow(line int, row *Row) error {
	for _, column := range [...]Column{Test, Job, ID, From, To} {
		if len(row[column]) > longestName {
			return fmt.Errorf("%s: %.40q is longer than the limit of %d bytes", column, row[column], longestName)
		}
	}
	d, err := b.draftOf(row)
	if err != nil {
		return err
	}
	flow := Flow{Line: uint32(line)}
	if err := b.readRanks(d, row, &flow); err != nil {
		return err
	}
	if err := b.readNumbers(row, &flow); err != nil {
		return err
	}
	if flow.OptionSet, err = b.optionSetOf(d, row); err != nil {
		return err
	}
	if err := cmp.Or(d.readJobOptions(row), d.define(row[ID]), b.readWaits(d, row[After])); err != nil {
		return err
	}
	flow.waitsEnd = uint32(len(d.waits))
	d.Flows = append(d.Flows, flow)
	d.Bytes += flow.Bytes
	d.Largest = max(d.Largest, flow.Bytes)
	d.Timed = d.Timed || flow.Start > 0 || flow.Pause > 0
	if d.Bytes > maxBytes {
		return fmt.Errorf("the flows together pass the limit of %s here", spec.FormatBytes(maxBytes))
	}
	return nil
}

func (b *builder) draftOf(row *Row) (*draft, error) {
	if d := b.byName[[2]string{row[Test], row[Job]}]; d != nil {
		return d, nil
	}
	if len(b.lists) == maxLists {
		return nil, fmt.Errorf("the file has more tests and jobs than the limit of %d", maxLists)
	}
	d := &draft{
		List: &List{
			File: b.file, Test: strings.Clone(row[Test]), Job: strings.Clone(row[Job]), OptionSets: []spec.Spec{{}},
			Warnings: b.warnings,
		},
		symbols:    map[string]uint32{},
		ranks:      map[string]uint32{},
		optionSets: map[string]uint32{"": 0},
	}
	if len(b.lists) == 0 {
		d.Flows = make([]Flow, 0, b.expected)
		d.ids = make([]string, 0, b.expected)
		if row[ID] != "" {
			d.symbols = make(map[string]uint32, b.expected)
		}
	}
	b.lists = append(b.lists, d)
	b.byName[[2]string{d.Test, d.Job}] = d
	return d, nil
}

func (b *builder) readRanks(d *draft, row *Row, flow *Flow) (err error) {
	if flow.From, err = b.rankOf(d, row[From], flow.Line); err != nil {
		return fmt.Errorf("from: %w", err)
	}
	if flow.To, err = b.rankOf(d, row[To], flow.Line); err != nil {
		return fmt.Errorf("to: %w", err)
	}
	if flow.From == flow.To {
		return fmt.Errorf("the flow goes from %.60s to itself, and would cross no network; leave it out", row[From])
	}
	return nil
}

func (b *builder) rankOf(d *draft, cell string, line uint32) (uint32, error) {
	if cell == "" {
		return 0, errors.New("no rank is given; use its number, its host, or host/device")
	}
	name := wholeNumber(cell)
	key := strings.ToLower(name)
	if index, known := d.ranks[key]; known {
		return index, nil
	}
	b.ranks++
	if b.ranks > 2*spec.MaxRanks {
		return 0, fmt.Errorf("the file names more ranks than the limit of %d", 2*spec.MaxRanks)
	}
	index := uint32(len(d.Ranks))
	d.ranks[strings.Clone(key)] = index
	d.Ranks = append(d.Ranks, RankName{Text: strings.Clone(name), Line: int(line)})
	return index, nil
}

func (b *builder) readNumbers(row *Row, flow *Flow) (err error) {
	if flow.Bytes, err = b.bytes(row[Bytes], b.units[Bytes]); err != nil {
		return fmt.Errorf("bytes: %w", err)
	}
	if flow.Start, err = b.time(row[Start], b.units[Start]); err != nil {
		return fmt.Errorf("start: %w", err)
	}
	if flow.Pause, err = b.time(row[Pause], b.units[Pause]); err != nil {
		return fmt.Errorf("pause: %w", err)
	}
	return nil
}

func (b *builder) optionSetOf(d *draft, row *Row) (uint32, error) {
	var cells optionCells
	for i, column := range flowColumns {
		cells[i] = row[column.Column]
	}
	own, known := b.optionSets[cells]
	if !known {
		if len(b.optionSets) == maxOptionSets {
			return 0, fmt.Errorf("the flows have more combinations of class, port and QPs than the limit of %d",
				maxOptionSets)
		}
		options, err := parseFlowOptions(cells)
		if err != nil {
			return 0, err
		}
		own = optionSet{Spec: options, text: strings.Join(options.Args(), " ")}
		b.optionSets[cells] = own
	}
	index, known := d.optionSets[own.text]
	if !known {
		index = uint32(len(d.OptionSets))
		d.optionSets[own.text] = index
		d.OptionSets = append(d.OptionSets, own.Spec)
	}
	return index, nil
}

func (d *draft) readJobOptions(row *Row) error {
	for i, column := range jobColumns {
		cell := row[column.Column]
		if isBlank(cell) || cell == d.jobCells[i] {
			continue
		}
		options, err := d.Options.Parse(column.Name, cell)
		if mistake, failed := errors.AsType[*spec.Error](err); failed {
			return fmt.Errorf("%s: %s", column.Column, mistake.Reason)
		}
		if column.In(d.Options) && column.Text(options) != column.Text(d.Options) {
			return fmt.Errorf("%s holds for the whole list, and is %s further up; give one value",
				column.Column, d.jobCells[i])
		}
		d.Options = options
		d.jobCells[i] = cell
	}
	return nil
}

// symbol also gives the id in a string of its own, if it has not come up before.
func (d *draft) symbol(id string) (symbol uint32, kept string) {
	id = wholeNumber(id)
	if symbol, known := d.symbols[id]; known {
		return symbol, ""
	}
	kept = strings.Clone(id)
	symbol = uint32(len(d.flowOf))
	d.symbols[kept] = symbol
	d.flowOf = append(d.flowOf, noFlow)
	return symbol, kept
}

// separatesIDs reports whether a character stands between the ids that a flow waits for.
func separatesIDs(r rune) bool { return r <= ' ' || r == ';' || r == ',' || r == '|' }

// define gives the next flow its id, which may be empty.
func (d *draft) define(id string) error {
	if isBlank(id) {
		d.ids = append(d.ids, "")
		return nil
	}
	symbol, kept := d.symbol(id)
	if twin := d.flowOf[symbol]; twin != noFlow {
		return fmt.Errorf("duplicate id: the flow on line %d is %.60q too; give each its own", d.Flows[twin].Line, id)
	}
	if kept == "" {
		kept = strings.Clone(wholeNumber(id))
	}
	d.flowOf[symbol] = uint32(len(d.Flows))
	d.ids = append(d.ids, kept)
	return nil
}

func (b *builder) readWaits(d *draft, cell string) error {
	if isBlank(cell) {
		return nil
	}
	for id := range strings.FieldsFuncSeq(cell, separatesIDs) {
		b.waits++
		if b.waits > maxWaits {
			return fmt.Errorf("the flows together wait for more than the limit of %d flows", maxWaits)
		}
		if len(d.flowOf) > MaxFlows {
			return fmt.Errorf("the file has more ids than the limit of %d flows", MaxFlows)
		}
		symbol, _ := d.symbol(id)
		d.waits = append(d.waits, symbol)
	}
	return nil
}

func (b *builder) finish() ([]*List, error) {
	if len(b.lists) == 0 {
		return nil, b.errorf(0, "the list has no flows; add a row for each under the header")
	}
	lists := make([]*List, len(b.lists))
	for i, d := range b.lists {
		if d.Bytes == 0 {
			return nil, b.errorf(int(d.Flows[0].Line), "no flow has any bytes, so there is nothing to measure")
		}
		if err := d.resolveWaits(); err != nil {
			return nil, err
		}
		if err := d.checkCycles(); err != nil {
			return nil, err
		}
		d.OneOfSeveral = len(b.lists) > 1
		d.Digest = d.digest()
		lists[i] = d.List
	}
	return lists, nil
}

// resolveWaits turns symbols into flows, and keeps each of a flow's waits once.
func (d *draft) resolveWaits() error {
	begin := uint32(0)
	kept := d.waits[:0]
	for i := range d.Flows {
		flow := &d.Flows[i]
		own := d.waits[begin:flow.waitsEnd]
		for n, symbol := range own {
			own[n] = d.flowOf[symbol]
			if own[n] == noFlow {
				return d.unknownID(int(flow.Line), symbol)
			}
		}
		slices.Sort(own)
		kept = append(kept, slices.Compact(own)...)
		begin = flow.waitsEnd
		flow.waitsEnd = uint32(len(kept))
	}
	d.waits = kept
	return nil
}

func (d *draft) unknownID(line int, symbol uint32) error {
	const mostCompared = 10_000
	var unknown string
	for id, known := range d.symbols {
		if known == symbol {
			unknown = id
		}
	}
	ids := slices.DeleteFunc(slices.Clone(d.ids), func(id string) bool { return id == "" })
	hint := "give the flows an id column"
	split := slices.IndexFunc(ids, func(id string) bool {
		return strings.ContainsFunc(id, separatesIDs) && strings.Contains(id, unknown)
	})
	switch {
	case split >= 0:
		hint = fmt.Sprintf("spaces, commas and semicolons separate ids, so write %.60q without them", ids[split])
	case len(ids) > mostCompared:
		hint = "check its spelling"
	case len(ids) > 0:
		hint = fmt.Sprintf("the nearest is %.60q", spec.Nearest(unknown, ids))
	}
	return d.Errorf(line, "unknown id: the flow waits for %.60q, which no flow of its list has; %s", unknown, hint)
}
