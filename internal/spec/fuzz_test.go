package spec

import (
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"
)

// What an option accepts is saved as text and sent to the other end, so that text must read back the same.
func FuzzOptionValues(f *testing.F) {
	for _, seed := range [][2]string{
		{"size", "1.5K, 2:8M"}, {"size-mix", "4K=0.7,64K:25%,1M"}, {"rate", "11000 MB/sec"}, {"rate", "10%:80%"},
		{"min-rate", "1e15Tpps"}, {"min-bw", "1e-200%"}, {"duration", "1h30m,forever"}, {"max-p99", "1.5µs"},
		{"qps", "1-4,8:64"}, {"flow-label", "0x10,9-300"}, {"percentiles", "p99.9,50%"}, {"grid", "4 x 4×3"},
		{"gpu", "rocm:0-2,PCI:0:3B:00"}, {"device", "mlx5_0:2,ALL"}, {"data-addr", "::ffff:10.0.0.1/120"},
		{"dir", `/a\x2cb,c`}, {"pattern", "ib_send_lat"}, {"pkey", "0x8001"}, {"mtu", "1K:4K"},
	} {
		place := slices.IndexFunc(options, func(option *Option) bool { return option.Name == seed[0] })
		f.Add(uint8(place), seed[1])
	}
	f.Fuzz(func(t *testing.T, place uint8, typed string) {
		option := options[int(place)%len(options)]
		_ = option.Ambiguity(typed)
		s, err := Spec{}.ParseSweep(option.Name, typed)
		if err != nil {
			return
		}
		text := option.Text(s)
		again, err := Spec{}.ParseSweep(option.Name, text)
		if err != nil || option.Text(again) != text {
			t.Fatalf("--%s %q is written as %q, which reads as %q, %v",
				option.Name, typed, text, option.Text(again), err)
		}
		if !utf8.ValidString(text) {
			return // JSON cannot carry it, and no device or interface has such a name
		}
		for _, value := range option.Values(s) {
			message, _ := json.Marshal(value)
			var received Spec
			err := json.Unmarshal(message, &received)
			if err != nil || option.Text(received) != option.Text(value) {
				t.Fatalf("--%s %q is sent as %s, which reads as %q, %v",
					option.Name, typed, message, option.Text(received), err)
			}
		}
	})
}
