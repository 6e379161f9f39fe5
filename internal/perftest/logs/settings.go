package logs

import (
	"fmt"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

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

// bannerSettings are the names in the banner, which has one or two on a line.
var bannerSettings = []string{
	"Dual-port", "Device", "Number of qps", "Transport type", "Connection type", "Using SRQ", "PCIe relax order",
	"Lock-free", "ibv_wr* API", "TX depth", "RX depth", "Post List", "CQ Moderation", "Mtu", "Link type",
	"GID index", "Gid index", "Max inline data", "Outstand reads", "rdma_cm QPs", "TOS", "Use ROCm memory",
}

func (t *transcript) readSettings(line string) {
	for {
		before, after, found := strings.Cut(line, ": ")
		if !found {
			return
		}
		before = strings.TrimSpace(before)
		for _, name := range bannerSettings {
			if !strings.HasSuffix(before, name) {
				continue
			}
			if value := settingValue.FindString(after); value != "" {
				t.settings[settingKey(name)] = value
			}
		}
		line = after
	}
}
