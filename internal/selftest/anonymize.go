package selftest

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"stride/internal/spec"
)

// Anonymized returns a copy of the report that can be attached to a public bug report. Host names, user
// names, private paths, IP addresses, GIDs, GUIDs, MAC addresses, LIDs and boot IDs are replaced. The same
// one is always replaced by the same, so that the copy still shows what is equal to what.
func (t *Test) Anonymized() (*Report, error) {
	r := newReplacer()
	for _, names := range t.hostNames {
		r.addHost(names...)
	}
	here, _ := os.Hostname() // without it, no message has it either
	r.addHost(here)
	if me, err := user.Current(); err == nil {
		r.addUser(me.Username)
	}

	report := t.Report
	report.Checks = slices.Clone(report.Checks)
	for i, check := range report.Checks {
		// What ssh or srun printed may hold anything, such as a site's login banner.
		if check.ID == agentCheck {
			report.Checks[i].Evidence = "stride could not be started or reached on it"
		}
	}
	text, err := json.Marshal(report)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // a float64 would round a 64-bit limit
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	text, err = json.Marshal(r.value("", "", tree))
	if err != nil {
		return nil, err
	}
	var anonymized Report
	return &anonymized, json.Unmarshal(text, &anonymized)
}

// keptKeys hold versions such as 226.0.145.1, which are no addresses, and words of stride's and of
// vendors', which must stay even if a host is named ubuntu.
var keptKeys = []string{
	"firmware", "driver_version", "kernel", "os", "arch", "cpu", "board", "vendor", "model", "family",
	"driver", "id", "status", "verdict", "severity", "kind", "role", "protocol", "schema", "started",
}

// keptMaps hold only such texts, under any key.
var keptMaps = []string{"versions", "ops", "paging"}

// hostKeys hold nothing but the names of hosts.
var hostKeys = []string{"host", "hosts", "client", "server"}

// namingOptions take the names of devices or interfaces, which may be called after their host.
var namingOptions = []string{spec.Device.Key(), spec.RemoteDevice.Key(), spec.DataAddress.Key()}

// value replaces all that is private in a JSON value. It is the field key of an object, which is in turn
// the field parent.
func (r *replacer) value(parent, key string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := map[string]any{}
		for _, field := range slices.Sorted(maps.Keys(value)) {
			name := field
			if key == "nodes" { // it has a field for each device, whose name may hold its GUID or its host's name
				name = r.prose(field)
			}
			fields[name] = r.value(key, field, value[field])
		}
		return fields
	case []any:
		for i := range value {
			value[i] = r.value(parent, key, value[i])
		}
	case json.Number:
		if key == "lid" || strings.HasSuffix(key, "_lid") {
			return r.number("LID", value.String())
		}
	case string:
		return r.field(parent, key, value)
	}
	return value
}

func (r *replacer) field(parent, key, text string) string {
	isHost := slices.Contains(hostKeys, key) || key == "name" && (parent == "hosts" || parent == "facts")
	switch {
	case slices.Contains(keptKeys, key) || slices.Contains(keptMaps, parent):
		return text
	case key == "boot_id":
		return "boot-" + strconv.Itoa(r.number("boot", text))
	case isHost && text != "":
		return r.host(text)
	case key == "pair":
		client, server, _ := strings.Cut(text, " to ")
		return r.host(client) + " to " + r.host(server)
	case parent == "spec" && slices.Contains(namingOptions, key):
		return r.addresses(r.namesWithin(text))
	case parent == "spec": // it must still parse
		return r.addresses(text)
	}
	return r.prose(text)
}
