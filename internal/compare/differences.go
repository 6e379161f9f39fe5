package compare

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// Difference is something besides the numbers that is not the same on two sides.
type Difference struct {
	// Side is the index of the side that differs from the baseline.
	Side int `json:"side"`
	// What is such as "kernel", "firmware" or a setting's name.
	What string `json:"what"`
	// Where names the hosts, devices or tests concerned.
	Where []string `json:"where,omitempty"`
	// Baseline and Candidate list the values, and are empty where the side recorded none.
	Baseline  string `json:"baseline,omitempty"`
	Candidate string `json:"candidate,omitempty"`
}

// facts holds, by name, the values that a side's runs recorded.
type facts map[string]map[string]bool

func (f facts) add(name, value string) {
	if value == "" {
		return
	}
	if f[name] == nil {
		f[name] = map[string]bool{}
	}
	f[name][value] = true
}

func (f facts) text(name string) string {
	return strings.Join(slices.Sorted(maps.Keys(f[name])), ", ")
}

// differ collects differences, one for each change however many places show it.
type differ struct {
	side  int
	found []Difference
	// index finds a change in found.
	index map[change]int
}

type change struct {
	what, from, to string
}

// compare skips what only one side recorded, unless oneSided names it.
func (d *differ) compare(where string, base, other facts, oneSided ...string) {
	either := facts{}
	maps.Copy(either, base)
	maps.Copy(either, other)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		from := base.text(name)
		to := other.text(name)
		onOneSide := from == "" || to == ""
		if from == to || onOneSide && !slices.Contains(oneSided, name) {
			continue
		}
		key := change{name, from, to}
		i, known := d.index[key]
		if !known {
			i = len(d.found)
			d.index[key] = i
			d.found = append(d.found, Difference{Side: d.side, What: name, Baseline: from, Candidate: to})
		}
		places := d.found[i].Where
		justListed := len(places) > 0 && places[len(places)-1] == where
		if where != "" && !justListed {
			d.found[i].Where = append(d.found[i].Where, where)
		}
	}
}

func differences(base, other Side, pairs []pair, side int) []Difference {
	d := differ{side: side, index: map[change]int{}}
	baseHosts := hostFacts(base)
	otherHosts := hostFacts(other)
	// Hosts that both sides used are held against themselves, and the others as a whole.
	baseRest := facts{}
	otherRest := facts{}
	for _, name := range slices.Sorted(maps.Keys(baseHosts)) {
		if otherHosts[name] != nil {
			d.compare(name, baseHosts[name], otherHosts[name])
			delete(otherHosts, name)
		} else {
			baseRest.addAll(baseHosts[name])
		}
	}
	for _, host := range otherHosts {
		otherRest.addAll(host)
	}
	d.compare("", baseRest, otherRest, "host")

	for _, p := range pairs {
		if p.base != nil && p.other != nil {
			asked := []string{"tool"}
			for _, option := range slices.Concat(p.base.test.Spec.Options(), p.other.test.Spec.Options()) {
				asked = append(asked, option.Key())
			}
			d.compare(p.base.test.Name, p.base.settings(), p.other.settings(), asked...)
		}
	}
	return d.found
}

func (f facts) addAll(more facts) {
	for name, values := range more {
		for value := range values {
			f.add(name, value)
		}
	}
}

func hostFacts(side Side) map[string]facts {
	hosts := map[string]facts{}
	seen := map[*result.Host]bool{} // the runs of a long history share their hosts
	for _, run := range side.Runs {
		for i := range run.Hosts {
			host := &run.Hosts[i]
			if seen[host] {
				continue
			}
			seen[host] = true
			if hosts[host.Name] == nil {
				hosts[host.Name] = facts{}
			}
			f := hosts[host.Name]
			f.add("host", host.Name)
			f.add("kernel", host.Kernel)
			f.add("cpu", host.CPU)
			for _, device := range host.Devices {
				f.add("device", device.Name)
				f.add("model", strings.TrimSpace(device.Vendor+" "+device.Model))
				f.add("function", device.Function)
				f.add("firmware", device.Firmware)
			}
		}
	}
	return hosts
}

// unlisted options are plain from the points, from the hosts, or have no bearing on the numbers.
var unlisted = []*spec.Option{
	spec.Size.Option, spec.Repeat.Option, spec.PatternSize.Option, spec.Senders.Option, spec.Streams.Option,
	spec.Device.Option, spec.RemoteDevice.Option, spec.DataPort.Option,
}

// settings gives what the series' tests used, and what they asked for where that is not recorded.
func (s *series) settings() facts {
	all := facts{}
	seen := map[*result.Test]bool{}
	for _, test := range s.tests {
		if seen[test] {
			continue
		}
		seen[test] = true
		f := facts{}
		for _, setting := range test.Settings {
			if setting.HoldsAt(s.size) {
				f.add(setting.Name, setting.Value)
			}
		}
		for _, option := range test.Spec.Options() {
			if f[option.Key()] == nil && option.Scope != spec.Judging {
				f.add(option.Key(), option.Text(test.Spec))
			}
		}
		for _, rail := range test.Rails {
			f.add("protocol", rail.Protocol)
			f.add("gid_type", rail.Client.GIDType)
			f.add("loopback", strconv.FormatBool(test.Loopback))
		}
		all.addAll(f)
	}
	for _, option := range unlisted {
		delete(all, option.Key())
	}
	return all
}
