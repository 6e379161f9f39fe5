package tree

import (
	"strings"
	"testing"

	"stride/internal/textfile"
)

func TestEveryWayOfListingCounts(t *testing.T) {
	kind := textfile.Kind{Name: "a test", MaxItems: 10}
	for _, mark := range []string{"\n", "a,", "[", "{", "- ", "-\t", "? ", "\u2028"} {
		if _, err := checkItems([]byte(strings.Repeat(mark, 10)), kind); err != nil {
			t.Errorf("10 of %q: %v", mark, err)
		}
		if _, err := checkItems([]byte(strings.Repeat(mark, 11)), kind); err == nil {
			t.Errorf("11 of %q passed", mark)
		}
	}
}

func TestAnUncountedListStaysOneValue(t *testing.T) {
	root, err := Parse("f", []byte("{\na: 1,2,3,4,5,6\n}"), textfile.Kind{MaxItems: 5})
	if err != nil || len(root.Children) != 1 || root.Get("a").Text != "1,2,3,4,5,6" {
		t.Errorf("got %+v, %v", root, err)
	}
}

func TestAliasesAndMergesCount(t *testing.T) {
	// An alias of 31,968 bytes counts as 1,000 values.
	anchor := "- &a " + strings.Repeat("x", 31_968) + "\n"
	full := anchor + strings.Repeat("- *a\n", 500)
	if _, err := Parse("f", []byte(full), textfile.Suite); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	for _, more := range []string{"- &b x\n- *b", "- {<<: {a: 1}}"} {
		if _, err := Parse(
			"f",
			[]byte(full+more),
			textfile.Suite,
		); err == nil ||
			!strings.Contains(err.Error(), "limit of 500000") {
			t.Errorf("%q: got %v", more, err)
		}
	}
}
