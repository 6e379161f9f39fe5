package flowlist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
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

var (
	// oneGroup reads both ways: 1,024 is a thousand and more, or a little over one.
	oneGroup     = regexp.MustCompile(`^[1-9]\d{0,2}([,.])\d{3}($|[^\d,.eE])`)
	commaGroups  = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+($|[^\d,])`)
	dotGroups    = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3}){2,}($|[^\d.])|^[1-9]\d{0,2}\.\d{3},\d`)
	spacedGroups = regexp.MustCompile(`^[1-9]\d{0,2}([ '’\x{a0}\x{202f}]\d{3})+($|\D)`)
	groupSpaces  = strings.NewReplacer(" ", "", "'", "", "’", "", "\u00a0", "", "\u202f", "")
)

// plainNumber respells a number as stride does, with a decimal point and no separators. A spreadsheet that
// separates its cells with commas has decimal points, and one that uses semicolons may have either.
func plainNumber(cell string, separator rune) (string, error) {
	isPlain := !strings.ContainsAny(cell, ", '’\u00a0\u202f") && strings.Count(cell, ".") < 2
	if isPlain && (separator != ';' || !strings.Contains(cell, ".")) {
		return cell, nil
	}
	if group := oneGroup.FindStringSubmatch(cell); group != nil {
		mayBeDecimalComma := group[1] == "," && separator != ','
		mayBeGroupingDot := group[1] == "." && separator == ';'
		if mayBeDecimalComma || mayBeGroupingDot {
			return "", fmt.Errorf("%.40q may have decimals or a thousands separator; "+
				"leave the separator out, or use a smaller unit", cell)
		}
	}
	switch {
	case commaGroups.MatchString(cell):
		cell = strings.ReplaceAll(cell, ",", "")
	case dotGroups.MatchString(cell):
		cell = strings.ReplaceAll(cell, ".", "")
	case spacedGroups.MatchString(cell):
		cell = groupSpaces.Replace(cell)
	}
	return strings.NewReplacer(",", ".", "\u00a0", " ", "\u202f", " ").Replace(cell), nil
}

// withUnit gives a bare number its column's unit.
func withUnit(number, unit string) string {
	if last := number[len(number)-1]; last >= '0' && last <= '9' {
		return number + unit
	}
	return number
}

func parseBytes(cell, unit string, separator rune) (uint64, error) {
	if cell == "" {
		return 0, errors.New("the cell is empty; give a size, such as 65536 or 64K")
	}
	number, err := plainNumber(cell, separator)
	if err != nil {
		return 0, err
	}
	bytes, err := spec.ParseBytes(withUnit(number, unit))
	if err == nil && bytes > spec.MaxCollectiveBytes {
		return 0, fmt.Errorf("%.40q is more than the limit of %s", cell, spec.FormatBytes(spec.MaxCollectiveBytes))
	}
	return bytes, err
}

func parseTime(cell, unit string, separator rune) (time.Duration, error) {
	if isBlank(cell) || cell == "0" {
		return 0, nil
	}
	number, err := plainNumber(cell, separator)
	if err != nil {
		return 0, err
	}
	parsed, err := spec.ParseTime(withUnit(number, unit))
	if err != nil || parsed < 0 || parsed > maxTime {
		return 0, fmt.Errorf("%.40q is not a time from 0 to 24h, such as 250us or 1.5s; "+
			"it counts from the start of the run, and a bare number is seconds", cell)
	}
	return parsed, nil
}

func formatTime(t time.Duration) string {
	if t == 0 {
		return ""
	}
	return strings.ReplaceAll(t.String(), "µ", "u")
}

// wholeNumber spells 007 and 7.0 as 7, and leaves other text as it is.
func wholeNumber(cell string) string {
	digits := strings.TrimSuffix(cell, ".0")
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return cell
	}
	if digits = strings.TrimLeft(digits, "0"); digits == "" {
		return "0"
	}
	return digits
}

// laneCells are a row's cells in laneColumns.
type laneCells [len(laneColumns)]string

// parseLane reads a flow's own options. Values that are separated by spaces go to one QP each.
func parseLane(cells laneCells) (lane spec.Spec, err error) {
	const longest = 8 << 10
	for i, column := range laneColumns {
		cell := cells[i]
		if isBlank(cell) {
			continue
		}
		if len(cell) > longest || strings.ContainsAny(cell, ",-:") {
			return lane, fmt.Errorf("%s: %.40q is not a number, or one for each QP with spaces between",
				column.Column, cell)
		}
		lane, err = lane.Parse(column.Name, strings.Join(strings.Fields(cell), ","))
		if mistake, failed := errors.AsType[*spec.Error](err); failed && column.Column == Class {
			return lane, fmt.Errorf("class is a DSCP, and %s; name the column tclass for a traffic class, "+
				"or sl for a service level", mistake.Reason)
		} else if failed {
			return lane, fmt.Errorf("%s: %s", column.Column, mistake.Reason)
		}
	}
	if spec.DSCP.In(lane) && spec.TrafficClass.In(lane) {
		return lane, errors.New("the flow has both a class and a tclass; give one of them")
	}
	listed := max(len(spec.DSCP.Of(lane)), len(spec.UDPPort.Of(lane)))
	if listed > 1 && !spec.QPs.In(lane) {
		lane = spec.QPs.Set(lane, listed)
	}
	return lane, nil
}
