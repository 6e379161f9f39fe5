package pairing

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"stride/internal/cluster"
	"stride/internal/result"
	"stride/internal/spec"
)

// pairUp gives the pairs that Each makes of one-letter hosts. A pair fails if it has a slow or an unusable host.
func pairUp(t *testing.T, names, slow, unusable string) string {
	var nodes []*cluster.Node
	for name := range strings.SplitSeq(names, "") {
		node := &cluster.Node{Name: name}
		if strings.Contains(unusable, name) {
			node.Unusable = errors.New("no such device")
		}
		nodes = append(nodes, node)
	}
	pairs := make([]string, Count(len(nodes)))
	var atOnce sync.WaitGroup
	atOnce.Add(len(nodes) / 2)
	Each(t.Context(), nodes, func(p Pair) bool {
		if p.Number <= len(nodes)/2 {
			atOnce.Done()
			atOnce.Wait() // hangs unless all of them run at once
		} else if slices.Contains(pairs[:p.Number-1], "") {
			t.Error("the odd host did not wait for the others")
		}
		both := p.Client.Name + p.Server.Name
		pairs[p.Number-1] = both
		return !strings.ContainsAny(both, slow+unusable)
	})
	return strings.Join(pairs, " ")
}

func TestEveryHostTakesPart(t *testing.T) {
	for _, c := range []struct{ hosts, slow, unusable, want string }{
		{"ab", "", "", "ab"},
		{"abcd", "", "b", "ab cd"},
		{"abcde", "", "", "ab cd eb"},
		{"abcde", "a", "", "ab cd ed"},
		{"abcde", "c", "b", "ab cd ed"},
		{"abc", "b", "", "ab cb"},
		{"abc", "", "b", "ab ca"},
		{"abc", "", "ab", "ab cb"},
	} {
		if got := pairUp(t, c.hosts, c.slow, c.unusable); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestOnlyWhatEveryPairRefusesIsAMistake(t *testing.T) {
	passed := outcome{started: true}
	absent := outcome{failed: true, err: errors.New("lost")}
	broken := outcome{started: true, failed: true, err: errors.New("retries ran out")}
	refused := outcome{started: true, failed: true, err: &spec.Error{Reason: "too large"}}
	for _, c := range []struct {
		outcomes  []outcome
		want      string
		isMistake bool
	}{
		{[]outcome{passed, passed}, "<nil>", false},
		{[]outcome{refused}, "too large", true},
		{[]outcome{refused, refused}, "no host can do as asked; too large", true},
		{[]outcome{absent, refused}, "no host can do as asked; too large", true},
		{[]outcome{passed, refused}, "1 of 2 pairs failed: c1 to s1", false},
		{[]outcome{refused, broken}, "2 of 2 pairs failed: c0 to s0, c1 to s1", false},
		{slices.Repeat([]outcome{absent}, 5), "5 of 5 pairs failed: c0 to s0, c1 to s1, c2 to s2, c3 to s3, ...", false},
	} {
		for i := range c.outcomes {
			c.outcomes[i].hosts = result.HostPair{Client: fmt.Sprint("c", i), Server: fmt.Sprint("s", i)}
		}
		err := failureOf(c.outcomes)
		_, isMistake := errors.AsType[*spec.Error](err)
		if !strings.HasSuffix(fmt.Sprint(err), c.want) || isMistake != c.isMistake {
			t.Errorf("got %v (a mistake: %v), want %s", err, isMistake, c.want)
		}
	}
}
