package fabric

import (
	"strings"
	"testing"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/plan"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func TestNumbersThatMissHostsDoNotPass(t *testing.T) {
	for _, c := range []struct{ rows, options, want string }{
		{"0,1,1M", "", "it used 2 ports of h1 and none of h"},
		{"0,1,1M\n2,0,1M", "", "and none of h3"},
		{"0,1,1M\n2,4,1M", "", ""},
		{"0,2,1M", "", ""},
		{"h1/0,h1/1,1M", "", ""},
		{"0,1,1M", "on-ranks=0-3", ""},
	} {
		lists, err := flowlist.Parse("f.csv", []byte("from,to,bytes\n"+c.rows))
		if err != nil {
			t.Fatal(err)
		}
		p, err := plan.FromLists(lists, spectest.Of(t, "min-bw=1Gb/s "+c.options))
		if err != nil {
			t.Fatal(err)
		}
		hosts := hostsOfTwoPorts(t, 3)
		cases, err := p.Lay(hosts.PlanRanks(), nil)
		if err != nil {
			t.Fatal(err)
		}
		j, err := planJob(hosts, cases[0][0])
		if err != nil {
			t.Fatal(err)
		}
		rec := &result.Recorder{Run: result.New("")}
		j.recordGaps(hosts, rec)
		found := ""
		for _, finding := range rec.Run.Findings {
			found += finding.Message
		}
		isInconclusive := rec.Run.Verdict == result.Inconclusive
		if isInconclusive != (c.want != "") || !strings.Contains(found, c.want) {
			t.Errorf("%+v: got %q, %q", c, found, rec.Run.Verdict)
		}
	}
}
