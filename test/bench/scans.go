package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"stride/test/leafspine"
)

// A scan's targets.
const (
	healthyScanTime = 15 * time.Second
	faultyScanTime  = 60 * time.Second
	// A row with a fault may be wrong in one run of so many.
	runsPerMiss = 10
)

// scanShape is a fabric of namespaces. Its hosts' cables run at 200 Mb/s.
type scanShape struct {
	leaves, perLeaf, spines int
	// hosts is how many of them are scanned.
	hosts    int
	settings string
}

// scanShapes take turns, so that ten runs of a row meet each of them twice.
var scanShapes = []scanShape{
	{4, 2, 2, 8, ""},
	{4, 2, 2, 8, "DEAL=1 SEEDED=1"},
	{4, 2, 4, 8, ""},
	{3, 3, 3, 8, "DEAL=1"},
	{4, 3, 2, 11, ""},
}

// scanRow is one kind of fault. In faults and blamed, HOST, LEAF and SPINE stand for others in each run.
type scanRow struct {
	faults, blamed string
	// settings are added to the shape's.
	settings string
	// uplinkShare, unless 0, is a leaf's uplinks together over its hosts' cables together.
	uplinkShare float64
}

func init() {
	for _, r := range []struct {
		name, title string
		scanRow
	}{
		{"healthy", "None", scanRow{}},
		{"1to1", "None, on a 1:1 fabric", scanRow{uplinkShare: 1}},
		{"oversubscribed", "None, on a 2:1 fabric", scanRow{uplinkShare: 0.5}},
		{"silent", "None, with silent switches", scanRow{settings: "SILENT=1"}},
		{"host-slow", "One host's cable at half speed", scanRow{faults: "slow:HOST:100", blamed: "HOST"}},
		{"host-lossy", "One host's cable losing 1%", scanRow{faults: "loss:HOST:1", blamed: "HOST"}},
		{"uplink-slow", "One uplink at 100 Mb/s", scanRow{faults: "slow:LEAF-SPINE:100", blamed: "LEAF-SPINE"}},
		{"uplink-lossy", "One uplink losing 1%", scanRow{faults: "loss:LEAF-SPINE:1", blamed: "LEAF-SPINE"}},
		{"uplink-dead", "One uplink dropping everything", scanRow{faults: "loss:LEAF-SPINE:100", blamed: "LEAF-SPINE"}},
		{"leaf", "All of a leaf's uplinks slow", scanRow{faults: "slow:LEAF-*:100", blamed: "LEAF"}},
		{"spine", "A whole spine slow", scanRow{faults: "slow:*-SPINE:100", blamed: "SPINE"}},
		{"two-faults", "A slow host and a slow uplink", scanRow{
			faults: "slow:HOST:50 slow:LEAF-SPINE:100", blamed: "LEAF-SPINE HOST",
		}},
		{"silent-uplink", "A slow uplink, with silent switches", scanRow{
			faults: "slow:LEAF-SPINE:100", blamed: "paths(LEAF)", settings: "SILENT=1",
		}},
	} {
		register(row{name: "scan/" + r.name, title: r.title, scan: &r.scanRow})
	}
}

// scanCase is one run of a row.
type scanCase struct {
	leafspine.Fabric
	hosts  int
	blamed []string
	// host is the only one that may be in --failed-hosts.
	host string
}

func (r *scanRow) caseOf(run int) scanCase {
	const hostMbps = 200
	s := scanShapes[run%len(scanShapes)]
	settings := fmt.Sprintf(
		"LEAVES=%d PER_LEAF=%d SPINES=%d %s %s",
		s.leaves,
		s.perLeaf,
		s.spines,
		s.settings,
		r.settings,
	)
	if r.uplinkShare > 0 {
		settings += fmt.Sprintf(" UPLINK=%.0f", r.uplinkShare*hostMbps*float64(s.perLeaf)/float64(s.spines))
	}
	host := fmt.Sprint("node", 3*run%s.hosts+1)
	names := strings.NewReplacer(
		"HOST", host, "LEAF", fmt.Sprint("leaf", (run+1)%s.leaves+1), "SPINE", fmt.Sprint("spine", run%s.spines+1),
	)
	c := scanCase{
		Fabric: leafspine.Fabric{Shape: settings, Faults: names.Replace(r.faults)},
		hosts:  s.hosts,
		blamed: strings.Fields(names.Replace(r.blamed)),
	}
	if slices.Contains(c.blamed, host) {
		c.host = host
	}
	return c
}

// scanScore is how a row's runs went.
type scanScore struct {
	runs, right, innocent int
	seconds               []float64
	failure               error
}

func (s *scanScore) add(c scanCase, scan leafspine.Scan) (right bool) {
	wantedExit := 0
	if len(c.blamed) > 0 {
		wantedExit = 3
	}
	right = scan.ExitCode == wantedExit && slices.Equal(scan.Blamed, c.blamed) && scan.FailedHosts == c.host
	s.runs++
	s.seconds = append(s.seconds, scan.Took.Seconds())
	if right {
		s.right++
	}
	if scan.FailedHosts != "" && scan.FailedHosts != c.host {
		s.innocent++
	}
	return right
}

func (s *scanScore) judge(healthy bool) string {
	misses, limit := s.runs/runsPerMiss, faultyScanTime
	if healthy {
		misses, limit = 0, healthyScanTime
	}
	switch {
	case s.runs-s.right > misses || s.innocent > 0:
		return "**missed**"
	case slices.Max(s.seconds) >= limit.Seconds():
		return "**right, but too slow**"
	}
	return "met"
}

// scan runs each row so many times.
func (b *rig) scan(rows []row, runs int) []scanScore {
	scores := make([]scanScore, len(rows))
	for i, r := range rows {
		for run := 0; run < runs && scores[i].failure == nil; run++ {
			c := r.scan.caseOf(run)
			ctx, cancel := context.WithTimeout(b.ctx, 5*faultyScanTime)
			scan, err := c.Scan(ctx, b.stride, b.dir, c.hosts)
			cancel()
			if err != nil {
				scores[i].failure = fmt.Errorf("%s: %w", r.name, err)
				continue
			}
			right := scores[i].add(c, scan)
			fmt.Fprintf(os.Stderr, "run %d of %d: %s took %.1f s\n", run+1, runs, r.name, scan.Took.Seconds())
			if !right {
				fmt.Fprintf(os.Stderr, "  wrong on %+v: exit %d, blamed %q, checks %+v\n",
					c.Fabric, scan.ExitCode, scan.Blamed, scan.Run.Checks)
			}
		}
	}
	return scores
}

// printScans returns the failures of rows that could not be run.
func printScans(w io.Writer, rows []row, scores []scanScore) (failures error) {
	fmt.Fprintln(w, "| Fault | Right | Blamed an innocent host | Median time | Longest | |\n|---|--:|--:|--:|--:|---|")
	for i, r := range rows {
		s := scores[i]
		if s.failure != nil {
			fmt.Fprintf(w, "| %s | | | | | **failed** |\n", r.title)
			failures = errors.Join(failures, s.failure)
			continue
		}
		fmt.Fprintf(w, "| %s | %d of %d | %d | %.1f s | %.1f s | %s |\n", r.title, s.right, s.runs, s.innocent,
			summarise(s.seconds).Center, slices.Max(s.seconds), s.judge(r.scan.faults == ""))
	}
	return failures
}
