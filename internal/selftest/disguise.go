package selftest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Disguised returns a copy of the report that can be sent to strangers. Every host name, IP address, GID,
// GUID, MAC address, LID and boot ID is replaced, the same one always by the same, so that the report
// still shows what is equal to what.
func (t *Test) Disguised() (*Report, error) {
	here, _ := os.Hostname() // without it, no message has it either
	d := disguise{numbers: map[string]int{}, counts: map[string]int{}}
	d.learnHosts(append(slices.Clip(t.hostNames), here))

	text, err := json.Marshal(t.Report)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber() // a float64 would round a 64-bit limit
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	if text, err = json.Marshal(d.value("", tree)); err != nil {
		return nil, err
	}
	var disguised Report
	return &disguised, json.Unmarshal(text, &disguised)
}

type disguise struct {
	// hosts matches any host's name, with or without a user and a domain. It is nil if there are none.
	hosts *regexp.Regexp
	// numbers holds each thing's number among those of its kind, and counts how many each kind has.
	numbers, counts map[string]int
}

func (d *disguise) number(kind, thing string) int {
	key := kind + " " + strings.ToLower(thing)
	if d.numbers[key] == 0 {
		d.counts[kind]++
		d.numbers[key] = d.counts[kind]
	}
	return d.numbers[key]
}

// shortName is a host's name without its user and its domain.
func shortName(name string) string {
	name = name[strings.LastIndex(name, "@")+1:]
	name, _, _ = strings.Cut(name, ".")
	return name
}

func (d *disguise) learnHosts(names []string) {
	var patterns []string
	for _, name := range names {
		short := shortName(name)
		isAddress := addressLike.FindString(name) == name || strings.Trim(short, "0123456789") == ""
		if !isAddress {
			d.number("host", short)
			patterns = append(patterns, regexp.QuoteMeta(short))
		}
	}
	if len(patterns) == 0 {
		return
	}
	// gpu-1 must not take the start of gpu-1-b.
	slices.SortFunc(patterns, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	d.hosts = regexp.MustCompile(`(?i)(?:[\w.-]+@)?\b(?:` + strings.Join(patterns, "|") + `)\b(?:\.[a-z0-9][\w-]*)*`)
}

// versionKeys hold numbers such as 226.0.145.1, which are no addresses.
var versionKeys = []string{"firmware", "driver_version", "versions", "kernel"}

// vocabularyKeys hold stride's own words, which must stay even if a host has one as its name.
var vocabularyKeys = []string{
	"id", "status", "verdict", "severity", "source", "kind", "role", "ops", "paging", "verb", "measure", "schema",
}

func (d *disguise) value(key string, value any) any {
	if slices.Contains(versionKeys, key) || slices.Contains(vocabularyKeys, key) {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			value[key] = d.value(key, value[key])
		}
	case []any:
		for i := range value {
			value[i] = d.value(key, value[i])
		}
	case json.Number:
		if key == "lid" || strings.HasSuffix(key, "_lid") {
			return d.number("LID", value.String())
		}
	case string:
		if key == "boot_id" {
			return fmt.Sprint("boot-", d.number("boot", value))
		}
		return d.text(value)
	}
	return value
}

var (
	// hardwareID matches a GUID or a MAC address, also as udev puts it into a device's name.
	hardwareID = regexp.MustCompile(
		`(?i)\b(?:[0-9a-f]{4}:){3}[0-9a-f]{4}\b|\b(?:[0-9a-f]{2}:){5,}[0-9a-f]{2}\b|[0-9a-f]{12,}`)
	addressLike = regexp.MustCompile(`(?i)[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*[0-9a-f]|\d+(?:\.\d+){3}`)
	lidInText   = regexp.MustCompile(`\bLID \d+`)
)

func (d *disguise) text(text string) string {
	if d.hosts != nil {
		text = d.hosts.ReplaceAllStringFunc(text, func(name string) string {
			return fmt.Sprint("host-", d.number("host", shortName(name)))
		})
	}
	text = addressLike.ReplaceAllStringFunc(text, d.address)
	text = hardwareID.ReplaceAllStringFunc(text, func(id string) string {
		if strings.Trim(id, "0123456789") == "" && id[0] != '0' {
			return id // a count
		}
		return fmt.Sprint("id-", d.number("id", strings.ReplaceAll(id, ":", "")))
	})
	return lidInText.ReplaceAllStringFunc(text, func(lid string) string {
		return "LID " + strconv.Itoa(d.number("LID", strings.TrimPrefix(lid, "LID ")))
	})
}

// address gives an address of the same kind, from a range that no network uses.
func (d *disguise) address(text string) string {
	address, err := netip.ParseAddr(text)
	if err != nil || address.Unmap().IsLoopback() || address.IsUnspecified() {
		return text
	}
	n := d.number("address", address.Unmap().String())
	const reservedIPv4 = 240
	ipv4 := netip.AddrFrom4([4]byte{reservedIPv4, byte(n >> 16), byte(n >> 8), byte(n)})
	switch {
	case address.Is4():
		return ipv4.String()
	case address.Is4In6():
		return netip.AddrFrom16(ipv4.As16()).String()
	case address.IsLinkLocalUnicast():
		return fmt.Sprintf("fe80::dead:%x:%x", n>>16, n&0xffff)
	}
	return fmt.Sprintf("3fff::%x:%x", n>>16, n&0xffff)
}
