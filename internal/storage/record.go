package storage

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"stride/internal/agent/protocol"
	"stride/internal/fabric/hostlist"
	"stride/internal/gds"
	"stride/internal/result"
	"stride/internal/spec"
)

// launchedSetting lists the launched hosts that ran a test.
const launchedSetting = "launched_on"

// HostsOf lists the launched hosts that ran a storage test, if any did.
func HostsOf(test result.Test) (hosts []string) {
	for _, setting := range test.Settings {
		if setting.Name == launchedSetting {
			hosts, _ = hostlist.Expand(setting.Value) // without them, a rerun asks for --hosts or stays here
		}
	}
	return hosts
}

// pathTest is the sizes that take one path.
type pathTest struct {
	result.Test
	path  string
	sizes []uint64
}

// tests has one test for each path that is really taken, which cuFile decides by size.
func (r *run) tests() (tests []pathTest) {
	for _, size := range r.Spec.Sizes() {
		path := r.worstPath(size)
		i := slices.IndexFunc(tests, func(t pathTest) bool { return t.path == path.Name })
		if i < 0 {
			i = len(tests)
			tests = append(tests, pathTest{Test: r.started(path), path: path.Name})
		}
		tests[i].sizes = append(tests[i].sizes, size)
		tests[i].Spec = spec.Size.Set(r.Spec, tests[i].sizes)
	}
	return tests
}

// worstPath names a test, so that it is called direct only if every part is.
func (r *run) worstPath(size uint64) protocol.StoragePath {
	var paths []protocol.StoragePath
	for _, c := range r.clients {
		paths = append(paths, c.filled.Paths[size]...)
	}
	worse := []string{result.CuFileUnconfirmed, result.CuFileCompat}
	return slices.MaxFunc(paths, func(a, b protocol.StoragePath) int {
		return slices.Index(worse, a.Name) - slices.Index(worse, b.Name)
	})
}

func distinct(parts []protocol.StoragePart, value func(protocol.StoragePart) string) (values []string) {
	for _, part := range parts {
		if text := value(part); text != "" && !slices.Contains(values, text) {
			values = append(values, text)
		}
	}
	return values
}

func folderOf(part protocol.StoragePart) string { return part.Folder }

func gpuOf(part protocol.StoragePart) string { return part.GPU }

// traits are what sets a test apart from others with its options.
func (r *run) traits() (traits []string) {
	count := func(number int, things string) {
		if number > 1 {
			traits = append(traits, fmt.Sprint(number, " ", things))
		}
	}
	first := r.clients[0]
	if first.readsExisting() || r.Existing {
		traits = append(traits, gds.ExistingTrait)
	}
	count(len(distinct(first.layout.Parts, folderOf)), "folders")
	count(len(distinct(first.layout.Parts, gpuOf)), "GPUs")
	count(len(r.clients), "clients")
	return traits
}

// unstarted is the record of a job that failed before it knew its path.
func (r *run) unstarted() result.Test { return r.withHosts(r.Test(r.Path, "", r.traits()...)) }

func (r *run) withHosts(test result.Test) result.Test {
	if !r.launched {
		return test
	}
	var hosts []string
	for _, c := range r.clients {
		hosts = append(hosts, cmp.Or(c.Login, c.Name))
	}
	setting := result.Setting{Name: launchedSetting, Value: hostlist.InOrder(hosts), Source: result.FromFlag}
	test.Settings = append(test.Settings, setting)
	return test
}

func (r *run) started(path protocol.StoragePath) result.Test {
	test := r.Test(path.Name, path.Why, r.traits()...)
	add := func(name, value, why string) {
		setting := result.Setting{Name: name, Value: value, Source: result.FromFlag, Why: why}
		test.Settings = append(test.Settings, setting)
	}
	first := r.clients[0]
	var parts []protocol.StoragePart
	for _, c := range r.clients {
		parts = append(parts, c.layout.Parts...)
	}
	fileSystems := distinct(parts, func(part protocol.StoragePart) string { return part.FileSystem })
	add("file_system", strings.Join(fileSystems, " / "), "")
	if first.readsExisting() {
		add("files", strconv.Itoa(first.layout.Files), "those that hold a whole I/O")
		add("data", spec.FormatBytes(first.layout.Bytes), "in whole I/Os, divided among all threads")
	}
	add(spec.Threads.Key(), strconv.Itoa(r.Threads()), "for each folder or GPU of each client")
	if r.Write {
		test.Settings = append(test.Settings, result.Setting{
			Name: "writes", Value: "unique, flushed", Source: result.FromDefault,
			Why: "no two blocks are alike, and the time includes the flush",
		})
	}
	if r.Path != spec.PathCuFile {
		add("host_memory", first.filled.Pages, "")
	}
	if r.Path != spec.PathHost {
		gpus := distinct(parts, func(part protocol.StoragePart) string { return part.GPUName })
		add(result.GPUMemory, strings.Join(gpus, " / "), "")
	}
	return r.withHosts(test)
}

// partName says what sets one of a client's parts apart from all the others.
func (r *run) partName(c *client, part protocol.StoragePart) string {
	var words []string
	if r.launched {
		words = append(words, c.Name)
	}
	if len(distinct(c.layout.Parts, folderOf)) > 1 {
		words = append(words, part.Folder)
	}
	if len(distinct(c.layout.Parts, gpuOf)) > 1 {
		words = append(words, "GPU "+part.GPU)
	}
	return strings.Join(words, " ")
}

// placesWhere lists the folders of the parts that meet a condition.
func (c *client) placesWhere(holds func(part int) bool) string {
	var parts []protocol.StoragePart
	for i, part := range c.layout.Parts {
		if holds(i) {
			parts = append(parts, part)
		}
	}
	return strings.Join(distinct(parts, folderOf), ", ")
}

// findings says what a client has found that bears on some sizes.
func (c *client) findings(sizes []uint64) []result.Finding {
	findings := slices.Clone(c.layout.Findings)
	warn := func(id, places, message, fix string) {
		if places != "" {
			findings = append(findings, result.Finding{
				ID: id, Severity: result.Warning, Message: fmt.Sprintf(message, places), Fix: fix,
			})
		}
	}
	onPath := func(path string) string {
		return c.placesWhere(func(part int) bool {
			return slices.ContainsFunc(sizes, func(size uint64) bool { return c.filled.Paths[size][part].Name == path })
		})
	}
	warn("gds-compat", onPath(result.CuFileCompat),
		"in %s, cuFile fell back to POSIX I/O through host memory; this is not GPUDirect",
		"run stride gds check and gdscheck -p")
	warn("gds-unconfirmed", onPath(result.CuFileUnconfirmed),
		"in %s, cuFile may fall back to host memory, so these figures need not be GPUDirect's",
		"set allow_compat_mode to false in cufile.json; with use_pci_p2pdma, ask gdscheck -p")
	warn("gds-in-memory", c.placesWhere(c.inMemory),
		"%s is in memory, so these figures measure no storage", "name a folder on the storage")
	return findings
}

func (c *client) inMemory(part int) bool {
	fileSystem := c.layout.Parts[part].FileSystem
	return fileSystem == "tmpfs" || fileSystem == "ramfs"
}

// mostWaiting is the share of their time that writers may wait for data before that is a finding.
const mostWaiting = 0.05

// pointFindings says what a client's window has shown.
func (c *client) pointFindings(totals *protocol.StorageTotals, size uint64) (findings []result.Finding) {
	cached := c.placesWhere(func(part int) bool { return totals.Parts[part].Cached && !c.inMemory(part) })
	if cached != "" {
		findings = append(findings, result.Finding{
			ID: "gds-cached", Severity: result.Warning,
			Message: "the host's own memory served the I/O in " + cached + " in spite of O_DIRECT, " +
				"so these figures are not the storage's",
			Fix: "use a file system, and mount options, with which direct I/O bypasses the page cache",
		})
	}
	if totals.WaitedShare > mostWaiting {
		findings = append(findings, result.Finding{
			ID: "gds-data-bound", Severity: result.Warning,
			Message: fmt.Sprintf("at size %s the threads waited %.0f%% of the time for new data to write, "+
				"so the storage may be faster", spec.FormatBytes(size), 100*totals.WaitedShare),
			Fix: "leave a CPU free for each thread, and run for longer",
		})
	}
	return findings
}

// addFindings records the clients' findings. One that several clients have is said once, with their names.
func (r *run) addFindings(test string, of func(*client) []result.Finding) {
	var ids []string
	first := map[string]result.Finding{}
	texts := map[string]*grouping{}
	hosts := map[string][]string{}
	for _, c := range r.clients {
		for _, finding := range of(c) {
			if texts[finding.ID] == nil {
				ids = append(ids, finding.ID)
				first[finding.ID] = finding
				texts[finding.ID] = new(grouping)
			}
			texts[finding.ID].add(finding.Message, c.Name)
			hosts[finding.ID] = append(hosts[finding.ID], c.Name)
		}
	}
	for _, id := range ids {
		finding := first[id]
		finding.Test = test
		switch {
		case len(hosts[id]) == 1:
			finding.Host = hosts[id][0]
		case len(texts[id].order) == 1:
			finding.Message = texts[id].String()
		default:
			finding.Message = "on " + hostlist.Brief(hosts[id]) + ", such as " + hosts[id][0] + ": " + finding.Message
		}
		r.rec.AddFindings(finding)
	}
}
