// Package view lays out what the commands that measure nothing find: each function or type turns a
// package's plain data into something that report can write in any format.
package view

import (
	"fmt"
	"strconv"
	"strings"
)

// ShortID is as much of a run's id as a person needs.
func ShortID(id string) string { return fmt.Sprintf("%.8s", id) }

// firstOf joins names, or if there are more than most, gives the first and a count of the others.
func firstOf(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s +%d", names[0], len(names)-1)
	}
	return strings.Join(names, ", ")
}

// numberCell leaves out what is not known.
func numberCell(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// sentence gives a clause of our own, which is never empty, its capital and full stop.
func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] + "." }

// nodeCell leaves out a NUMA node that is not known.
func nodeCell(node *int) string {
	if node == nil {
		return ""
	}
	return strconv.Itoa(*node)
}
