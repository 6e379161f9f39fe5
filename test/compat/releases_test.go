package compat

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"testing"
)

// release is a folder of testdata, and what the tests expect to find in it.
type release struct {
	folder, sum string
	// labels are those of the history's runs, oldest first.
	labels []string
	// fault is part of the message of a fault that the run "scan" found.
	fault string
	// filter is flags of stride history that pick only the run with the label filtered.
	filter, filtered string
	// suitePoints are the points of suite.yaml, with the repeats of two runs of it.
	suitePoints []string
}

var (
	v1 = release{
		folder:   "v1",
		sum:      "32c061a0840a288a66ccd82b88cff9469cf58b27c430f9acf38f843853409fd1",
		labels:   []string{"suite", "everything", "keysight", "jobs", "scan", "storage", "killed"},
		fault:    "node3/calnic0 is broken",
		filter:   "--test incast --host node2 --device calnic0",
		filtered: "keysight",
		suitePoints: []string{
			"writes device=soft0 qps=default at 4096, 3/3", "writes device=soft0 qps=2 at 4096, 3/3",
			"send lat device=soft0 at 2, 1/1", "read lat device=soft0 at 2, 3/3",
			"saved device=soft0 at 1024, 3/3", "saved device=soft0 at 2048, 3/3", "saved device=soft0 at 4096, 3/3",
		},
	}
	v2 = release{
		folder:   "v2",
		sum:      "bfda1f5695e6486a2a17592d94c5971faa5084f59796b7814c27934692b96d20",
		labels:   []string{"suite", "pair", "sweep", "latency", "collective", "flows", "scan", "storage", "site"},
		fault:    "is broken",
		filter:   "--test all-gather --host rank1 --device soft0",
		filtered: "collective",
		suitePoints: []string{
			"writes qps=1 at 4096, 2/2", "writes qps=2 at 4096, 2/2", "read lat at 2, 1/1", "saved at 1024, 2/2",
		},
	}
	releases = []release{v1, v2}
)

func (r release) files() fs.FS { return os.DirFS("testdata/" + r.folder) }

// The files stand for those in users' hands. If a test fails on one, mend stride, not the file or its sum.
func TestTheFilesAreUnchanged(t *testing.T) {
	for _, from := range releases {
		sum := sha256.New()
		for _, entry := range must(fs.ReadDir(from.files(), ".")) {
			fmt.Fprintf(sum, "%x  %s\n", sha256.Sum256(must(fs.ReadFile(from.files(), entry.Name()))), entry.Name())
		}
		if got := fmt.Sprintf("%x", sum.Sum(nil)); got != from.sum {
			t.Errorf("testdata/%s has changed (its sum is %s); restore it with git", from.folder, got)
		}
	}
}
