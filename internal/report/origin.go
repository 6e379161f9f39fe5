package report

import (
	"cmp"
	"slices"
	"time"

	"stride/internal/result"
)

// originFields say when and where a row was measured, so that rows of many runs can share a spreadsheet.
func originFields() []field {
	fields := []field{
		textField("sweep", "Sweep", func(r row) string { return r.point.Sweep }),
		textField("date", "Date", func(r row) string { return r.run.Started.UTC().Format(time.RFC3339) }),
	}
	addEnd := func(prefix, title string, ends func(row) []result.RailEnd) {
		add := func(name, heading string, text func(row, result.RailEnd) string) {
			cell := func(r row) string {
				var words []string
				for _, end := range ends(r) {
					words = append(words, text(r, end))
				}
				return distinctWords(words)
			}
			fields = append(fields, textField(prefix+name, joined(" ", title, heading), cell))
		}
		add("host", "Host", func(_ row, end result.RailEnd) string { return end.Host })
		add("device", "Device", func(r row, end result.RailEnd) string {
			return cmp.Or(orZero(r.rail).Device, end.Device)
		})
		add("firmware", "Firmware", func(r row, end result.RailEnd) string { return r.run.Device(end).Firmware })
	}
	addEnd("", "", row.clientEnds)
	addEnd("server_", "Server", row.serverEnds)
	return fields
}

// mostOriginEnds bounds the ports that are looked at for one cell, since a fabric test has thousands.
const mostOriginEnds = 64

// clientEnds gives the ports of the client, or of a fabric test, or else the hosts of a storage test.
func (r row) clientEnds() []result.RailEnd {
	test := r.test()
	ends := slices.Clone(test.Ports[:min(len(test.Ports), mostOriginEnds)])
	for _, rail := range r.rails() {
		ends = append(ends, rail.Client)
	}
	if r.part != nil && r.part.Host != "" {
		return []result.RailEnd{{Host: r.part.Host}}
	}
	for _, part := range r.point.Parts[:min(len(r.point.Parts), mostOriginEnds)] {
		if part.Host != "" {
			ends = append(ends, result.RailEnd{Host: part.Host})
		}
	}
	if len(ends) == 0 && len(r.run.Hosts) == 1 {
		ends = []result.RailEnd{{Host: r.run.Hosts[0].Name}}
	}
	return ends
}

func (r row) serverEnds() (ends []result.RailEnd) {
	for _, rail := range r.rails() {
		ends = append(ends, rail.Server)
	}
	return ends
}

// rails gives the test's rails, or the one that the row's part ran on.
func (r row) rails() []result.Rail {
	rails := r.test().Rails
	for i, rail := range rails {
		if orZero(r.part).Rail == portName(rail.Client)+"-"+portName(rail.Server) {
			return rails[i : i+1]
		}
	}
	return rails
}

func distinctWords(words []string) string {
	var kept []string
	for _, word := range words {
		kept = appendNew(kept, word)
	}
	return joined(" ", kept...)
}
