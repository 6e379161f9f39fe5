package flowlist

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/internal/spec"
)

// blanks are what programs write for a value that is not there.
var blanks = []string{"-", "none", "null", "nan", "na", "n/a"}

func isBlank(cell string) bool {
	const longest = 4
	return cell == "" || len(cell) <= longest && slices.Contains(blanks, strings.ToLower(cell))
}

// cleaned trims a cell, and removes the apostrophe that keeps a spreadsheet from taking it for a formula.
func cleaned(cell string) string {
	cell = strings.TrimSpace(cell)
	if len(cell) > 1 && cell[0] == '\'' && strings.ContainsRune("=+-@", rune(cell[1])) {
		return cell[1:]
	}
	return cell
}

// unbracketed gives the ids of a list that a script has printed, such as ['a', 'b'].
func unbracketed(cell string) string {
	if !strings.HasPrefix(cell, "[") || !strings.HasSuffix(cell, "]") {
		return cell
	}
	return strings.TrimSpace(withoutQuotes.Replace(cell[1 : len(cell)-1]))
}

var withoutQuotes = strings.NewReplacer("'", "", `"`, "")

var (
	commaGroups  = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+($|[^\d,])`)
	dotGroups    = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3}){2,}($|[^\d.])|^[1-9]\d{0,2}\.\d{3},\d`)
	spacedGroups = regexp.MustCompile(`^[1-9]\d{0,2}([ '’\x{a0}\x{202f}]\d{3})+($|\D)`)
	groupSpaces  = strings.NewReplacer(" ", "", "'", "", "’", "", "\u00a0", "", "\u202f", "")
	plainMarks   = strings.NewReplacer(",", ".", "\u00a0", " ", "\u202f", " ")
)

// decimal is a cell such as "12,5 ms" in its parts.
type decimal struct {
	whole, fraction, unit string
	mark                  byte
}

func cutDigits(text string) (digits, rest string) {
	end := 0
	for end < len(text) && text[end] >= '0' && text[end] <= '9' {
		end++
	}
	return text[:end], text[end:]
}

func splitDecimal(cell string) (d decimal) {
	d.whole, cell = cutDigits(cell)
	if cell != "" && (cell[0] == '.' || cell[0] == ',') {
		d.mark = cell[0]
		d.fraction, cell = cutDigits(cell[1:])
	}
	d.unit = strings.TrimSpace(cell)
	return d
}

// isSimple reports whether no further digits follow, as they do in 1e6, 1m30s and 1,048,576.
func (d decimal) isSimple() bool {
	return d.whole != "" && len(d.whole)+len(d.fraction) < 16 && !strings.ContainsAny(d.unit, "0123456789")
}

// mayBeGrouped reports whether the mark may be a thousands separator, as in 1,024.
func (d decimal) mayBeGrouped() bool {
	return d.isSimple() && len(d.fraction) == 3 && len(d.whole) <= 3 && d.whole[0] != '0'
}

// numbers reads the sizes and times of one file, in the spellings of stride's flags and of spreadsheets.
type numbers struct {
	// separator stands between the cells. A file with commas there has decimal points, and one with
	// semicolons may have either mark.
	separator rune
	// sizeScales and timeScales hold what one of each unit is. They spare most cells the general parser,
	// which would take seconds for a million.
	sizeScales, timeScales map[string]float64
	// leastBare is the shortest time above 0 that had no unit.
	leastBare time.Duration
}

func newNumbers() numbers {
	return numbers{separator: ',', sizeScales: map[string]float64{}, timeScales: map[string]float64{}}
}

// read gives a cell's value by parse. A bare number has its column's unit.
func (n *numbers) read(
	cell, unit string, scales map[string]float64, parse func(string) (float64, error),
) (float64, error) {
	d := splitDecimal(cell)
	if d.mayBeGrouped() {
		mayBeDecimalComma := d.mark == ',' && n.separator != ','
		mayBeGroupingDot := d.mark == '.' && n.separator == ';'
		if mayBeDecimalComma || mayBeGroupingDot {
			return 0, errAmbiguous
		}
		if d.mark == ',' {
			d = decimal{whole: d.whole + d.fraction, unit: d.unit}
		}
	}
	if !d.isSimple() {
		return parse(withUnit(plainNumber(cell), unit))
	}
	unit = cmp.Or(d.unit, unit)
	scale, known := scales[unit]
	if !known {
		var err error
		if scale, err = parse("1" + unit); err != nil {
			return 0, err
		}
		scales[strings.Clone(unit)] = scale
	}
	if d.mayBeGrouped() && scale == 1 { // 10.000 bytes or nanoseconds
		return 0, errAmbiguous
	}
	// Up to 15 digits and a power of ten are exact, so this rounds as a parser would.
	digits, _ := strconv.ParseUint(d.whole+d.fraction, 10, 64)
	return float64(digits) / math.Pow10(len(d.fraction)) * scale, nil
}

var errAmbiguous = errors.New("may have decimals or a thousands separator; leave the separator out, " +
	"or use a smaller unit")

// plainNumber respells a number with a decimal point and no thousands separators.
func plainNumber(cell string) string {
	switch {
	case !strings.ContainsAny(cell, ", '’\u00a0\u202f") && strings.Count(cell, ".") < 2:
		return cell
	case commaGroups.MatchString(cell):
		cell = strings.ReplaceAll(cell, ",", "")
	case dotGroups.MatchString(cell):
		cell = strings.ReplaceAll(cell, ".", "")
	case spacedGroups.MatchString(cell):
		cell = groupSpaces.Replace(cell)
	}
	return plainMarks.Replace(cell)
}

func endsInDigit(number string) bool {
	last := number[len(number)-1]
	return last >= '0' && last <= '9'
}

func withUnit(number, unit string) string {
	if endsInDigit(number) {
		return number + unit
	}
	return number
}

func (n *numbers) bytes(cell, unit string) (uint64, error) {
	if cell == "" {
		return 0, errors.New("the cell is empty; give a size, such as 65536 or 64K")
	}
	bytes, err := n.read(cell, unit, n.sizeScales, func(text string) (float64, error) {
		bytes, err := spec.ParseBytes(text)
		return float64(bytes), err
	})
	switch {
	case errors.Is(err, errAmbiguous):
		return 0, fmt.Errorf("%.40q %w", cell, err)
	case err != nil || bytes != math.Trunc(bytes):
		return 0, fmt.Errorf("%.40q is not a whole number of bytes, such as 65535, 64K or 4MiB", cell)
	case bytes > spec.MaxCollectiveBytes:
		return 0, fmt.Errorf("%.40q is more than the limit of %s", cell, spec.FormatBytes(spec.MaxCollectiveBytes))
	}
	return uint64(bytes), nil
}

func (n *numbers) time(cell, unit string) (time.Duration, error) {
	if isBlank(cell) {
		return 0, nil
	}
	nanoseconds, err := n.read(cell, unit, n.timeScales, func(text string) (float64, error) {
		parsed, err := spec.ParseTime(text)
		return float64(parsed), err
	})
	switch {
	case errors.Is(err, errAmbiguous):
		return 0, fmt.Errorf("%.40q %w", cell, err)
	case err != nil || nanoseconds < 0 || nanoseconds > float64(maxTime):
		return 0, fmt.Errorf("%.40q is not a time from 0 to 24h, such as 250us or 1.5s; "+
			"it counts from the start of the run, and a bare number is seconds", cell)
	}
	read := time.Duration(math.Round(nanoseconds))
	if unit == "" && endsInDigit(cell) && read > 0 {
		n.leastBare = min(cmp.Or(n.leastBare, read), read)
	}
	return read, nil
}

// checkBareTimes refuses times that were hardly meant as seconds, which would leave the run idle for long.
func (n *numbers) checkBareTimes() error {
	if n.leastBare < time.Minute {
		return nil
	}
	return fmt.Errorf("the times have no unit, and as seconds even the shortest is %v; "+
		"give it in the heading, as in start_us or start_s, or in each cell", n.leastBare)
}

func formatTime(t time.Duration) string {
	if t == 0 {
		return ""
	}
	return strings.ReplaceAll(t.String(), "µ", "u")
}

// wholeNumber spells 007 and 7.0 as 7, and leaves other text as it is.
func wholeNumber(cell string) string {
	digits, rest := cutDigits(cell)
	if digits == "" || rest != "" && rest != ".0" {
		return cell
	}
	return cmp.Or(strings.TrimLeft(digits, "0"), "0")
}

// optionCells are a row's cells in flowColumns.
type optionCells [len(flowColumns)]string

// parseFlowOptions reads a flow's own options. Values that are separated by spaces go to one QP each.
func parseFlowOptions(cells optionCells) (options spec.Spec, err error) {
	const longest = 8 << 10
	for i, column := range flowColumns {
		cell := cells[i]
		if isBlank(cell) {
			continue
		}
		if len(cell) > longest || strings.ContainsAny(cell, ",-:") {
			return options, fmt.Errorf("%s: %.40q is not a number, or one for each QP with spaces between",
				column.Column, cell)
		}
		options, err = options.Parse(column.Name, strings.Join(strings.Fields(cell), ","))
		switch mistake, failed := errors.AsType[*spec.Error](err); {
		case failed && column.Column == Class:
			return options, fmt.Errorf("class is a DSCP, and %s; name the column tclass for a traffic class, "+
				"or sl for a service level", mistake.Reason)
		case failed:
			return options, fmt.Errorf("%s: %s", column.Column, mistake.Reason)
		}
	}
	if spec.DSCP.In(options) && spec.TrafficClass.In(options) {
		return options, errors.New("the flow has both a class and a tclass; give one of them")
	}
	listed := max(len(spec.DSCP.Of(options)), len(spec.UDPPort.Of(options)))
	if listed > 1 && !spec.QPs.In(options) {
		options = spec.QPs.Set(options, listed)
	}
	return options, nil
}
