package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"stride/test/lab"
)

// measureInLab boots one guest and runs this program in it.
func (b *rig) measureInLab(rows []row, rounds int) []samples {
	if len(rows) == 0 {
		return nil
	}
	fmt.Fprintln(os.Stderr, "measuring in the lab")
	results, err := b.runGuest(rows, rounds)
	if err != nil {
		return slices.Repeat([]samples{{Failure: err.Error()}}, len(rows))
	}
	return results
}

func (b *rig) runGuest(rows []row, rounds int) (results []samples, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l, err := lab.Boot(b.ctx, 1)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	for name, path := range map[string]string{"bench": self, "measured": b.stride} {
		binary, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(l.Dir+"/"+name, binary, 0o755)
		}
		if err != nil {
			return nil, err
		}
	}
	var names []string
	for _, r := range rows {
		names = append(names, "^"+regexp.QuoteMeta(r.name)+"$")
	}
	process, err := l.Guests[0].Start(
		b.ctx,
		"",
		"sh",
		"-c",
		`cp bench measured /run && TMPDIR=/run exec /run/bench "$@"`,
		"sh",
		"-guest",
		"-stride",
		"/run/measured",
		"-rounds",
		strconv.Itoa(rounds),
		"-run",
		strings.Join(names, "|"),
	)
	if err != nil {
		return nil, err
	}
	shown := 0
	outcome, err := process.Watch(b.ctx, func(soFar lab.Outcome) bool {
		fmt.Fprint(os.Stderr, soFar.Stderr[shown:])
		shown = len(soFar.Stderr)
		return false
	})
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(outcome.Stdout), &results); err != nil {
		return nil, fmt.Errorf("the guest exited with %d and no samples: %w", outcome.Exit, err)
	}
	return results, nil
}
