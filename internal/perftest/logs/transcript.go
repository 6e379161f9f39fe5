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
	line  int
	host  string
	title string
	// ends is 2 where a server's and a client's lines are mixed.
	ends      int
	settings  map[string]string // by settingKey
	addresses []string
	rows      []row
	gpu       bool
	// closed is set by the rule under the last row.
	closed bool
	// failure is the first error after the last row, and unread tells of the first broken row.
	failure, unread string
}

var keySpelling = strings.NewReplacer(" ", "_", "-", "_", "*", "")

// settingKey gives a setting one name, whether the banner or the JSON spelled it.
func settingKey(name string) string { return keySpelling.Replace(strings.ToLower(name)) }

// settingOptions pairs perftest's settings with stride's options.
var settingOptions = []struct {
	key    string
	option *spec.Option
}{
	{"device", spec.Device.Option}, {"connection_type", spec.Connection.Option}, {"number_of_qps", spec.QPs.Option},
	{"tx_depth", spec.TxDepth.Option}, {"rx_depth", spec.RxDepth.Option}, {"post_list", spec.PostList.Option},
	{"cq_moderation", spec.CQMod.Option}, {"mtu", spec.MTU.Option}, {"gid_index", spec.GIDIndex.Option},
	{"max_inline_data", spec.Inline.Option}, {"outstand_reads", spec.Reads.Option}, {"using_srq", spec.SRQ.Option},
	{"pcie_relax_order", spec.RelaxedOrdering.Option}, {"lock_free", spec.LockFree.Option},
	{"rdma_cm_qps", spec.RDMACM.Option}, {"tos", spec.TrafficClass.Option},
}

// id hashes the run. seen counts the runs before it, so that identical ones in a file stay apart.
func (t *transcript) id(seen map[string]int) string {
	content := fmt.Sprint(t.host, t.title, t.settings, t.addresses)
	var rows strings.Builder
	for _, entry := range t.rows {
		fmt.Fprint(&rows, entry.cells)
	}
	sum := sha256.Sum256([]byte(content + rows.String()))
	seen[string(sum[:])]++
	sum = sha256.Sum256(fmt.Append(sum[:], seen[string(sum[:])]))
	return fmt.Sprintf("%x", sum[:8])
}

func (t *transcript) result(file string) (*result.Run, error) {
	test, err := t.test()
	if err != nil {
		return nil, &textfile.Error{File: file, Line: t.line, Err: err}
	}
	run := result.New("")
	var sizes []uint64
	var rowsOfSize [][]result.Point
	index := map[uint64]int{}
	for _, entry := range t.rows {
		point, err := entry.point(test)
		if err != nil {
			return nil, &textfile.Error{File: file, Line: entry.line, Err: err}
		}
		if point == nil {
			t.unread = cmp.Or(t.unread, fmt.Sprintf("line %d holds no measurement, and was left out", entry.line))
			continue
		}
		i, known := index[point.SizeBytes]
		if !known {
			i, index[point.SizeBytes] = len(sizes), len(sizes)
			sizes, rowsOfSize = append(sizes, point.SizeBytes), append(rowsOfSize, nil)
		}
		// Where both ends report a size, the second says the same again.
		if !known || t.ends == 1 {
			rowsOfSize[i] = append(rowsOfSize[i], *point)
		}
	}
	if len(sizes) > spec.MaxSizes {
		return nil, &textfile.Error{File: file, Line: t.line, Err: fmt.Errorf("the run has more sizes than the limit of %d", spec.MaxSizes)}
	}
	for _, rows := range rowsOfSize {
		run.Points = append(run.Points, joined(rows))
	}
	if len(sizes) > 0 {
		test.Spec = spec.Size.Set(test.Spec, sizes)
	}
	if t.failure != "" || len(sizes) == 0 {
		test.Status, test.Error = result.Failed, fmt.Sprintf("%.200s", cmp.Or(t.failure, "perftest printed no result"))
	}
	run.Status, run.Tests = test.Status, []result.Test{test}
	if device := t.settings["device"]; device != "" {
		run.Hosts = []result.Host{{Name: cmp.Or(t.host, "unknown"), Devices: []result.Device{{Name: device, Kind: deviceKind(device)}}}}
	}
	run.Findings = []result.Finding{{ID: "perftest-import", Severity: result.Info,
		Message: fmt.Sprintf("perftest measured this, by its own method; read from %s, line %d", filepath.Base(file), t.line)}}
	if t.unread != "" {
		run.Findings = append(run.Findings, result.Finding{ID: "perftest-row-unread", Severity: result.Warning, Message: t.unread})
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
	words := strings.FieldsFunc(strings.ToLower(t.title), func(r rune) bool { return r == ' ' || r == '_' })
	var asked spec.Spec
	for word, options := range map[string][2]string{
		"write": {"verb", spec.Write}, "read": {"verb", spec.Read}, "send": {"verb", spec.Send}, "atomic": {"verb", spec.Atomic},
		"bw": {"measure", spec.Bandwidth}, "latency": {"measure", spec.Latency},
		"bidirectional": {"bidirectional", "on"}, "imm": {"immediate", "on"}, "multicast": {"multicast", "on"},
		"swap": {"atomic-op", spec.CompareSwap},
	} {
		if slices.Contains(words, word) {
			asked, _ = asked.Parse(options[0], options[1]) // the values above are valid
		}
	}
	if !spec.Verb.In(asked) || !spec.Measure.In(asked) {
		return result.Test{}, fmt.Errorf("%.60q is not a test of write, read, send or atomic", t.title)
	}
	test := result.Test{Name: asked.Name(), Status: result.OK}
	record := func(name, value string) {
		test.Settings = append(test.Settings, result.Setting{Name: name, Value: value, Source: result.FromDefault, Why: "as perftest reported"})
	}
	for _, s := range settingOptions {
		value, given := t.settings[s.key]
		if !given {
			continue
		}
		used, err := spec.Spec{}.Parse(s.option.Name, value)
		if err != nil {
			// Such as XRC, which stride lacks.
			record("perftest_"+s.key, value)
			if s.option == spec.Connection.Option {
				test.Name, test.UnknownOptions = test.Name+" "+value, s.option.Key()+"="+value
			}
			continue
		}
		record(s.option.Key(), s.option.Text(used))
		defining := s.option == spec.QPs.Option || s.option == spec.Connection.Option || s.option == spec.SRQ.Option
		if defining && s.option.Changed(used) {
			asked = asked.Merge(used)
		}
	}
	if api, given := map[string]string{"ON": spec.PostExtended, "OFF": spec.PostSend}[t.settings["ibv_wr_api"]]; given {
		record(spec.PostAPI.Key(), api)
	}
	if t.gpu {
		record(result.GPUMemory, "GPU")
	}
	record("tool", "perftest")
	test.Spec = asked
	return test, nil
}
