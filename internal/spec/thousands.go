package spec

import (
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// People group thousands with commas or dots, where stride separates a list's items and decimals.

var (
	// dottedThousands matches the start of 10.000 and 1.500K. Decimals would not end in a zero.
	dottedThousands = regexp.MustCompile(`^\+?[1-9]\d{0,2}\.\d\d0([^\deE]|$)`)
	groupedNumber   = regexp.MustCompile(`^\+?[1-9]\d{0,2}([,. '’\x{a0}\x{202f}]\d{3})+(\D|$)`)
	commaGroups     = regexp.MustCompile(`\b([1-9]\d{0,2}(?:,\d{3})+)(?:\D|$)`)
)

// separatorHint ends the message for a value that was refused, if it seems to group its thousands.
func separatorHint(text string) string {
	if groupedNumber.MatchString(text[:min(len(text), longestNumber)]) {
		return "; leave out thousands separators, and zeros at the end of decimals"
	}
	return ""
}

// checkZeroGroup refuses a list such as 1,024. A list of padded numbers, such as 001,002, passes.
func checkZeroGroup(text string) error {
	if strings.HasPrefix(text, "00") {
		return nil
	}
	_, rest, found := strings.Cut(text, ",0")
	if !found {
		return nil
	}
	for group := range strings.SplitSeq(rest, ",0") {
		if digits := len(group) - len(strings.TrimLeft(group, "0123456789")); digits == 2 {
			return fmt.Errorf("%.40q seems to have a thousands separator; "+
				"leave it out, since commas separate a list's items", text)
		}
	}
	return nil
}

// Ambiguity is a list, such as 65,536, that may be one number with its thousands grouped.
type Ambiguity struct {
	// Text is the part of the list that reads both ways.
	Text string
	// Likely is set where the number is within one of a power of two, and so nearly certain to be meant.
	Likely bool
}

func (a *Ambiguity) Error() string {
	return fmt.Sprintf("%s is a list, since commas separate values; write %s for one number, or %q for the list",
		a.Text, strings.ReplaceAll(a.Text, ",", ""), strings.ReplaceAll(a.Text, ",", ", "))
}

// Ambiguity examines a value as a person typed it, and is nil for a clear one. Parse does not ask,
// because it also reads the lists that stride writes.
func (o *Option) Ambiguity(text string) *Ambiguity {
	const longestTyped = 200
	sweeps := o == Size.Option || o == PatternSize.Option || o.CanSweep()
	if !sweeps && o != FlowLabel.Option || len(text) > longestTyped {
		return nil
	}
	var possible *Ambiguity
	for _, match := range commaGroups.FindAllStringSubmatch(text, -1) {
		groups := match[1]
		number, err := strconv.ParseUint(strings.ReplaceAll(groups, ",", ""), 10, 64)
		if err != nil {
			continue // too many groups for a number
		}
		if isPowerOfTwo(number-1) || isPowerOfTwo(number) || isPowerOfTwo(number+1) {
			return &Ambiguity{Text: groups, Likely: true}
		}
		standsAlone := !strings.Contains(strings.Replace(text, groups, "", 1), ",")
		if sweeps && standsAlone && !allPowersOfTwo(groups) {
			possible = &Ambiguity{Text: groups}
		}
	}
	return possible
}

func isPowerOfTwo(number uint64) bool { return bits.OnesCount64(number) == 1 }

func allPowersOfTwo(list string) bool {
	return !slices.ContainsFunc(strings.Split(list, ","), func(word string) bool {
		number, _ := strconv.ParseUint(word, 10, 64) // up to three digits
		return !isPowerOfTwo(number)
	})
}
