package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

const builtinNotice = "soft0 is stride's built-in software device: iWARP over TCP. " +
	"Its figures measure the CPUs and the TCP path, not RDMA hardware."

func usesBuiltin(run *result.Run) bool {
	return slices.ContainsFunc(run.Hosts, func(host result.Host) bool {
		return slices.ContainsFunc(host.Devices, func(d result.Device) bool { return d.Kind == string(rdma.Builtin) })
	})
}

func testTitle(test *result.Test) string {
	title := test.Name
	kind := test.Spec.Name()
	hasKind := spec.Verb.In(test.Spec) && spec.Measure.In(test.Spec)
	if hasKind && !strings.Contains(title, kind) {
		title += " (" + kind + ")"
	}
	return joined(", ", title, sharedMachine(test))
}

// sharedMachine says how a test's ends shared one machine. It is empty where they did not.
func sharedMachine(test *result.Test) string {
	switch {
	case !test.Loopback:
		return ""
	case len(test.Rails) == 0:
		return "all on one machine"
	case slices.ContainsFunc(test.Rails, hasTwoEnds):
		return "both ends on one machine"
	}
	return "loopback"
}

// hasTwoEnds is true also between two network namespaces, which share the host's name and may share a device.
func hasTwoEnds(rail result.Rail) bool {
	client := rail.Client
	server := rail.Server
	samePort := client.Host == server.Host && portName(client) == portName(server)
	sameAddress := client.GID == server.GID && client.Address == server.Address
	return !samePort || !sameAddress
}

// fact is one line of a test's heading.
type fact struct{ name, text string }

// testFacts says where and how a test ran. Of many rails it names the first few.
func testFacts(run *result.Run, test *result.Test) []fact {
	const mostRails = 8
	var facts []fact
	for _, rail := range test.Rails[:min(len(test.Rails), mostRails)] {
		facts = append(facts, fact{"Client", describeEnd(run, rail.Client)})
		facts = append(facts, fact{"Server", describeEnd(run, rail.Server)})
	}
	if more := len(test.Rails) - mostRails; more > 0 {
		facts = append(facts, fact{"Rails", fmt.Sprintf("and %d more", more)})
	}
	for _, line := range describePorts(test.Ports) {
		facts = append(facts, fact{"Ports", line})
	}
	if spec.IsCollective(spec.Pattern.Of(test.Spec)) && run.AnyMixesRails(test.Name) {
		facts = append(facts, fact{"Layout", mixedRailsFact})
	}
	if settings := describeSettings(test); settings != "" {
		if len(test.Swept) > 0 && test.Name == test.SweepName() {
			settings += " (in the first row; --explain shows each row's)"
		}
		facts = append(facts, fact{"Settings", settings})
	}
	return facts
}

func portName(end result.RailEnd) string { return end.Device + ":" + strconv.Itoa(end.Port) }

func describeEnd(run *result.Run, end result.RailEnd) string {
	device := run.Device(end)
	words := []string{joined(" ", end.Host, portName(end)), device.Model}
	if end.LID != 0 {
		words = append(words, fmt.Sprintf("LID 0x%04x", end.LID))
	}
	if end.GID != "" {
		gid := "GID"
		if end.GIDIndex != nil {
			gid += fmt.Sprintf("[%d]", *end.GIDIndex)
		}
		gid += " " + end.GID
		if end.GIDType != "" {
			gid += " (" + end.GIDType + ")"
		}
		words = append(words, gid)
	}
	words = append(words, end.Address)
	if end.Netdev != "" {
		words = append(words, "on "+end.Netdev)
	}
	return joined(", ", words...)
}

// qpFacts gives each QP's numbers. Of many it gives the first few.
func qpFacts(test *result.Test) []fact {
	const most = 4
	var facts []fact
	total := 0
	for _, rail := range test.Rails {
		total += max(rail.QPCount, len(rail.QPs))
		perRail := max(1, most/len(test.Rails))
		for i, qp := range rail.QPs[:min(len(rail.QPs), perRail)] {
			text := fmt.Sprintf("client QPN 0x%06x PSN 0x%06x, server QPN 0x%06x PSN 0x%06x",
				qp.ClientQPN, qp.ClientPSN, qp.ServerQPN, qp.ServerPSN)
			if len(test.Rails) > 1 {
				text += " on " + portName(rail.Client)
			}
			if len(facts) < most {
				facts = append(facts, fact{fmt.Sprintf("QP %d", i), text})
			}
		}
	}
	if more := total - len(facts); more > 0 && len(facts) > 0 {
		facts = append(facts, fact{"", "and " + Plural(more, "more QP")})
	}
	return facts
}

// headline lists the settings that are shown even at their defaults, in their order.
var headline = []*spec.Option{
	spec.Connection.Option, spec.QPs.Option, spec.MTU.Option, spec.TxDepth.Option, spec.RxDepth.Option,
	spec.PostList.Option, spec.CQMod.Option, spec.Inline.Option, spec.Reads.Option,
}

// shownElsewhere lists the settings that the title, the ends or the rows already give.
var shownElsewhere = []*spec.Option{
	spec.Verb.Option, spec.Measure.Option, spec.Size.Option, spec.Device.Option, spec.RemoteDevice.Option,
	spec.Port.Option, spec.GIDIndex.Option, spec.LatencyKind.Option, spec.GPU.Option, spec.RemoteGPU.Option,
}

func rankAmong(options []*spec.Option, key string) int {
	if i := slices.IndexFunc(options, func(o *spec.Option) bool { return o.Key() == key }); i >= 0 {
		return i
	}
	return len(options)
}

// worthShowing leaves out the options that are as they would be anyway.
func worthShowing(setting result.Setting) bool {
	option, err := spec.Lookup(setting.Name)
	switch {
	case err != nil || slices.Contains(headline, option):
		return true
	case slices.Contains(shownElsewhere, option):
		return false
	}
	return setting.Source == result.FromFlag || setting.Value != option.Text(spec.Spec{})
}

// repeatsPostAPI reports whether a setting says only that an end posts as the test does.
func repeatsPostAPI(test *result.Test, ofEnd result.Setting) bool {
	isSame := func(s result.Setting) bool { return s.Name == spec.PostAPI.Key() && s.Value == ofEnd.Value }
	return strings.HasSuffix(ofEnd.Name, "_"+spec.PostAPI.Key()) && slices.ContainsFunc(test.Settings, isSame)
}

// describeSettings gives the settings in one line, under the names of their flags.
func describeSettings(test *result.Test) string {
	settings := slices.DeleteFunc(slices.Clone(test.Settings), func(s result.Setting) bool { return !worthShowing(s) })
	settings = slices.DeleteFunc(settings, func(s result.Setting) bool { return repeatsPostAPI(test, s) })
	slices.SortStableFunc(settings, func(a, b result.Setting) int {
		return rankAmong(headline, a.Name) - rankAmong(headline, b.Name)
	})
	var names, words []string
	values := map[string][]string{}
	for _, setting := range settings {
		if values[setting.Name] == nil {
			names = append(names, setting.Name)
		}
		value := setting.Value
		const longest = 200
		if len(value) > longest {
			value = strings.ToValidUTF8(value[:longest], "") + "..." // such as a list of a thousand files
		}
		if scope := settingScope(setting); scope != "" {
			value += " (" + scope + ")"
		}
		values[setting.Name] = append(values[setting.Name], value)
	}
	if len(test.Rails) > 0 {
		words = append(words, "transport "+test.Rails[0].Protocol)
	}
	for _, name := range names {
		value := strings.Join(slices.Compact(values[name]), " / ")
		if value == "true" {
			value = ""
		}
		words = append(words, joined(" ", flagName(name), value))
	}
	return strings.Join(words, ", ")
}

func flagName(key string) string { return strings.ReplaceAll(key, "_", "-") }

// settingScope names the host and sizes that a setting is limited to.
func settingScope(setting result.Setting) string {
	sizes := ""
	if len(setting.Sizes) > 0 {
		sizes = spec.FormatBytes(slices.Min(setting.Sizes))
	}
	if len(setting.Sizes) > 1 {
		sizes += "-" + spec.FormatBytes(slices.Max(setting.Sizes))
	}
	if strings.HasPrefix(setting.Name, "client") || strings.HasPrefix(setting.Name, "server") {
		return sizes
	}
	return joined(", ", setting.Host, sizes)
}

// explanation is what --explain shows.
func explanation(test *result.Test) Table {
	if len(test.Settings) == 0 {
		return Table{}
	}
	table := Table{Columns: Columns("Setting", "Value", "Source", "Why")}
	for _, rail := range test.Rails {
		addRailReasons(&table, rail)
	}
	for _, setting := range test.Settings {
		name := flagName(setting.Name)
		if scope := settingScope(setting); scope != "" {
			name += " (" + scope + ")"
		}
		table.Add(name, setting.Value, string(setting.Source), setting.Why)
	}
	return table
}

// addRailReasons says which preferences chose a rail's ports and their addresses.
func addRailReasons(table *Table, rail result.Rail) {
	address := func(end result.RailEnd) string {
		if end.GIDIndex != nil {
			return fmt.Sprintf("GID[%d]", *end.GIDIndex)
		}
		return cmp.Or(end.Address, "LID")
	}
	if rail.WhyPorts != "" {
		table.Add("ports", portName(rail.Client)+" to "+portName(rail.Server), "route", rail.WhyPorts)
	}
	if rail.WhyAddresses != "" {
		table.Add("addresses", address(rail.Client)+" to "+address(rail.Server), "route", rail.WhyAddresses)
	}
}
