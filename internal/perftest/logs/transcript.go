package logs

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/textfile"
)

// transcript is what perftest said about one run.
type transcript struct {
	// line is where it starts, and lastHeading the line of its latest title or header.
	line, lastHeading int
	host              string
	// title is empty for a run that failed before it said what it was.
	title string
	// ends is 2 where a server's and a client's lines are mixed. Each prints a header.
	ends, headers int
	settings      map[string]string // by settingKey
	// addresses holds whole lines, and local and remote the QPN and PSN on each.
	addresses, local, remote []string
	table                    *table
	rows                     []row
	memory                   memory
	// waited is set where a server said that it waits for its client.
	waited bool
	// cyclesLine is that of a command that asked for -C, or 0.
	cyclesLine int

	// closed is set by the rule under the last row, though with rulesBetweenRows more may follow.
	closed, rulesBetweenRows bool
	rulesAfterRows           int
	// beside is the run before it, if that may still have been printing.
	beside *transcript
	// failure is the first error after the last row, and unread tells of the first broken row.
	failure, unread string
}

func newTranscript(title string) *transcript {
	return &transcript{title: title, ends: 1, settings: map[string]string{}}
}

const noResult = "perftest printed no result"

func (t *transcript) titleWords() []string {
	return strings.FieldsFunc(strings.ToLower(t.title), func(r rune) bool { return r == ' ' || r == '_' })
}

// program is the one that prints the title, such as "read_bw".
func (t *transcript) program() string {
	words := t.titleWords()
	i := slices.IndexFunc(words, func(word string) bool { return titleVerbs[word] != "" })
	switch {
	case i < 0:
		return ""
	case slices.Contains(words, "latency"):
		return words[i] + "_lat"
	}
	return words[i] + "_bw"
}

var keySpelling = strings.NewReplacer(" ", "_", "-", "_", "*", "")

// settingKey gives a setting one name, whether the banner or the JSON spelled it.
func settingKey(name string) string { return keySpelling.Replace(strings.ToLower(name)) }

// settingOptions pairs perftest's settings with stride's options.
var settingOptions = []struct {
	key    string
	option *spec.Option
}{
	{"device", spec.Device.Option},
	{"connection_type", spec.Connection.Option},
	{"number_of_qps", spec.QPs.Option},
	{"tx_depth", spec.TxDepth.Option},
	{"rx_depth", spec.RxDepth.Option},
	{"post_list", spec.PostList.Option},
	{"cq_moderation", spec.CQMod.Option},
	{"mtu", spec.MTU.Option},
	{"gid_index", spec.GIDIndex.Option},
	{"max_inline_data", spec.Inline.Option},
	{"outstand_reads", spec.Reads.Option},
	{"using_srq", spec.SRQ.Option},
	{"pcie_relax_order", spec.RelaxedOrdering.Option},
	{"lock_free", spec.LockFree.Option},
	{"rdma_cm_qps", spec.RDMACM.Option},
	{"tos", spec.TrafficClass.Option},
}

// titleOptions gives the option that each word of a title stands for.
var titleOptions = map[string]struct{ name, value string }{
	"write":         {"verb", spec.Write},
	"read":          {"verb", spec.Read},
	"send":          {"verb", spec.Send},
	"atomic":        {"verb", spec.Atomic},
	"bw":            {"measure", spec.Bandwidth},
	"latency":       {"measure", spec.Latency},
	"bidirectional": {"bidirectional", "on"},
	"imm":           {"immediate", "on"},
	"multicast":     {"multicast", "on"},
	"swap":          {"atomic-op", spec.CompareSwap},
}

// id hashes the run. seen counts the runs before it, so that identical ones in a file stay apart.
func (t *transcript) id(seen map[string]int) string {
	hash := sha256.New()
	fmt.Fprint(hash, t.host, t.title, t.settings, t.addresses)
	var text []byte
	var sorted []string
	for i, entry := range t.rows {
		if i == 0 || entry.table != t.rows[i-1].table {
			sorted = slices.Sorted(slices.Values(entry.table.columns))
		}
		text = entry.appendTo(text[:0], sorted)
		hash.Write(text)
	}
	content := string(hash.Sum(nil))
	seen[content]++
	sum := sha256.Sum256(fmt.Append([]byte(content), seen[content]))
	return fmt.Sprintf("%x", sum[:8])
}

// points returns a point for each size.
func (t *transcript) points(file string, test result.Test) ([]result.Point, error) {
	points := []result.Point{}
	rowsOfSize := map[uint64][]result.Traffic{}
	for _, entry := range t.rows {
		point, err := entry.point(test)
		if err != nil {
			return nil, &textfile.Error{File: file, Line: entry.line, Err: err}
		}
		if point == nil {
			t.unread = cmp.Or(t.unread, fmt.Sprintf("line %d holds no measurement, and was left out", entry.line))
			continue
		}
		if rowsOfSize[point.SizeBytes] == nil {
			points = append(points, *point)
		}
		if len(points) > spec.MaxSizes {
			err := fmt.Errorf("the run has more sizes than the limit of %d", spec.MaxSizes)
			return nil, &textfile.Error{File: file, Line: t.line, Err: err}
		}
		rowsOfSize[point.SizeBytes] = append(rowsOfSize[point.SizeBytes], point.Traffic)
	}
	bothEnds := t.hasBothEnds()
	for i, point := range points {
		rows := rowsOfSize[point.SizeBytes]
		// Where both ends report a size, the second says the same again.
		isEcho := bothEnds && len(rows) == 2
		if !isEcho {
			points[i] = joined(point, rows)
		}
	}
	return points, nil
}

func (t *transcript) result(file string) (*result.Run, error) {
	run := result.New("")
	origin := fmt.Sprintf("read from %s, line %d", filepath.Base(file), t.line)
	if t.title == "" {
		run.Status = result.Failed
		message := fmt.Sprintf("%.200s (%s)", t.failure, origin)
		run.Findings = []result.Finding{{ID: "run-failed", Severity: result.Error, Message: message}}
		return run, nil
	}
	test, err := t.test()
	if err != nil {
		return nil, &textfile.Error{File: file, Line: t.line, Err: err}
	}
	run.Points, err = t.points(file, test)
	if err != nil {
		return nil, err
	}
	var sizes []uint64
	for _, point := range run.Points {
		sizes = append(sizes, point.SizeBytes)
	}
	run.PerftestEnd = t.end()
	if len(sizes) > 0 {
		test.Spec = spec.Size.Set(test.Spec, sizes)
	}
	if t.failure != "" || len(sizes) == 0 {
		test.Status = result.Failed
		test.Error = fmt.Sprintf("%.200s", cmp.Or(t.failure, noResult))
	}
	run.Status = test.Status
	run.Tests = []result.Test{test}
	if device := t.settings["device"]; device != "" {
		run.Hosts = []result.Host{
			{Name: cmp.Or(t.host, "unknown"), Devices: []result.Device{{Name: device, Kind: deviceKind(device)}}},
		}
	}
	run.Findings = []result.Finding{{ID: "perftest-import", Severity: result.Info,
		Message: "perftest measured this, by its own method; " + origin}}
	if t.unread != "" {
		warning := result.Finding{ID: "perftest-row-unread", Severity: result.Warning, Message: t.unread}
		run.Findings = append(run.Findings, warning)
	}
	return run, nil
}

func deviceKind(name string) string {
	if strings.HasPrefix(name, "rxe") || strings.HasPrefix(name, "siw") {
		return "kernel-software"
	}
	return "hardware"
}

// test reads the title and the settings. A log does not say which settings were asked for, so
// the spec gets those that change what is measured, where they are not perftest's defaults.
func (t *transcript) test() (result.Test, error) {
	var asked spec.Spec
	for _, word := range t.titleWords() {
		if option, known := titleOptions[word]; known {
			asked, _ = asked.Parse(option.name, option.value) // the table's values are valid
		}
	}
	if !spec.Verb.In(asked) || !spec.Measure.In(asked) {
		return result.Test{}, fmt.Errorf("%.60q is not a test of write, read, send or atomic", t.title)
	}
	test := result.Test{Name: asked.Name(), Status: result.OK}
	record := func(name, value string) {
		setting := result.Setting{Name: name, Value: value, Source: result.FromDefault, Why: "as perftest reported"}
		test.Settings = append(test.Settings, setting)
	}
	for _, s := range settingOptions {
		value, given := t.settings[s.key]
		if !given {
			continue
		}
		used, err := spec.Spec{}.Parse(s.option.Name, value)
		if err != nil {
			// Such as raw Ethernet, which stride lacks.
			record("perftest_"+s.key, value)
			if s.option == spec.Connection.Option {
				test.Name += " " + value
				test.UnknownOptions = s.option.Key() + "=" + value
			}
			continue
		}
		bothWays := spec.Measure.Of(asked) == spec.Latency || spec.Bidirectional.Of(asked)
		if s.option == spec.QPs.Option && asked.Transport().Split && bothWays {
			used = spec.QPs.Set(used, max(1, spec.QPs.Of(used)/2)) // perftest counts initiators and targets apart
		}
		record(s.option.Key(), s.option.Text(used))
		choseSRQ := s.option == spec.SRQ.Option && !asked.Transport().Split // which always has one
		defining := s.option == spec.QPs.Option || s.option == spec.Connection.Option || choseSRQ
		if defining && s.option.Changed(used) {
			asked = asked.Merge(used)
		}
	}
	postAPIs := map[string]string{"ON": spec.PostExtended, "OFF": spec.PostSend}
	if api, given := postAPIs[t.settings["ibv_wr_api"]]; given {
		record(spec.PostAPI.Key(), api)
	}
	if memory := t.gpuMemory(); memory != "" {
		record(result.GPUMemory, memory)
	}
	record("tool", "perftest")
	test.Spec = asked
	return test, nil
}
