//go:build cgo

package perftest_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// reading is what a consumer gets: the console with stderr merged in, and the JSON file.
type reading struct{ console, file string }

func number(text string) float64 {
	value, _ := strconv.ParseFloat(strings.TrimSpace(text), 64) // what is no number reads as 0, and fails the test
	return value
}

// firstMatch gives a group of the pattern's first match.
func firstMatch(text, pattern string, group int) float64 {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return number(match[group])
	}
	return 0
}

// consumers read a figure as the scripts that call perftest do. Each returns 0 where its script would fail.
var consumers = map[string]struct {
	bandwidth, latency bool
	read               func(r reading, size string) float64
}{
	"SuperBench ib-loopback": {true, false, func(r reading, size string) float64 {
		for line := range strings.Lines(r.console) {
			if fields := strings.Fields(line); len(fields) == 5 && fields[0] == size {
				return number(fields[3])
			}
		}
		return 0
	}},
	"SuperBench ib-traffic": {true, true, func(r reading, _ string) (largest float64) {
		pattern := `\d+\s+\d+` + strings.Repeat(`\s+(\d+\.\d+)`, 7)
		group := 4
		if strings.Contains(r.console, "BW") {
			pattern = `\d+\s+\d+` + strings.Repeat(`\s+(\d+\.\d+)`, 3)
			group = 2
		}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.console, -1) {
			largest = max(largest, number(match[group]))
		}
		return largest
	}},
	"Azure HPC health checks": {true, false, func(r reading, size string) float64 {
		for line := range strings.Lines(r.console) {
			if fields := strings.Fields(line); strings.Contains(line, size) && len(fields) >= 4 {
				return number(fields[3])
			}
		}
		return 0
	}},
	"nvidia-ci": {true, false, func(r reading, _ string) float64 {
		_, after, _ := strings.Cut(r.console, "RDMA_Write BW Test")
		settings, _, _ := strings.Cut(after, strings.Repeat("-", 87))
		if !regexp.MustCompile(`Link type\s+: (IB|Ethernet)`).MatchString(settings) {
			return 0
		}
		return firstMatch(after, `\s(\d+)\s+(\d+)\s+([\d.]+)\s+([\d.]+)\s+([\d.]+)\s`, 4)
	}},
	"NVIDIA k8s-launch-kit": {true, false, func(r reading, _ string) float64 {
		const five = `(?m)^[ \t]*\d+[ \t]+\d+[ \t]+([\d.]+)[ \t]+([\d.]+)[ \t]+[\d.]+[ \t]*$`
		if firstMatch(r.console, five, 1) <= 0 {
			return 0
		}
		return firstMatch(r.console, five, 2)
	}},
	"NVIDIA ngc_multinode_perf": {true, true, func(r reading, _ string) float64 {
		for line := range strings.Lines(r.file) {
			if strings.Contains(line, "BW_average") || strings.Contains(line, "t_avg") {
				return number(strings.FieldsFunc(line, func(c rune) bool { return c == ':' || c == ',' })[1])
			}
		}
		return 0
	}},
	"ROCm cvs": {true, true, func(r reading, size string) float64 {
		if latency := firstMatch(r.console, `(?m)^ *`+size+strings.Repeat(`[ \t]+([\d.]+)`, 8), 5); latency > 0 {
			return latency
		}
		return firstMatch(r.console, `(?m)^ *`+size+strings.Repeat(`[ \t]+([\d.]+)`, 4), 3)
	}},
}

// skeleton is output without what differs between two runs: numbers, switches, padding, and the
// keys and addresses of buffers, which stride leaves out.
func skeleton(output string) string {
	output = regexp.MustCompile(` (OUT|RKey|VAddr) 0x[0-9a-f]+`).ReplaceAllString(output, "")
	output = regexp.MustCompile(`0x[0-9a-f]+|[\d.]+|\bON\b|\bOFF\b`).ReplaceAllString(output, "_")
	return strings.ReplaceAll(output, " ", "")
}

func keysOf(file string) []string {
	return regexp.MustCompile(`(?m)^[A-Za-z_0-9.]+`).FindAllString(strings.ReplaceAll(file, `"`, ""), -1)
}

func TestConsumersReadBothToolsAlike(t *testing.T) {
	for _, c := range []struct {
		line, size string
		// column is where the row has the figure that consumers want.
		column int
	}{
		{"ib_write_bw --iters=50 -F -x 3 --report_gbit --perform_warm_up -s 1048576", "1048576", 3},
		{"ib_read_lat -n 50 -F -s 1048576", "1048576", 5},
	} {
		t.Run(c.line, func(t *testing.T) {
			t.Parallel()
			readings := map[tool]reading{}
			for _, which := range []tool{stock, stride} {
				outcome, dir := between(t, which, which, c.line+" --out_json", "PAYLOAD=64", "RATE=100")
				file, err := os.ReadFile(filepath.Join(dir, "perftest_out.json"))
				if outcome.Err() != nil || err != nil {
					t.Fatal(outcome.Err(), err)
				}
				r := reading{outcome.Client.Stderr + outcome.Client.Stdout, string(file)}
				readings[which] = r
				want := rows(r.console)[0][c.column]
				for name, consumer := range consumers {
					applies := consumer.bandwidth && c.column == 3 || consumer.latency && c.column == 5
					if got := consumer.read(r, c.size); applies && (got != want || got == 0) {
						t.Errorf("%s reads %v from %s, whose figure is %v:\n%s%s",
							name, got, which, want, r.console, r.file)
					}
				}
			}
			ours := readings[stride]
			theirs := readings[stock]
			if skeleton(ours.console) != skeleton(theirs.console) {
				t.Errorf("the layouts differ:\n%s\n%s", ours.console, theirs.console)
			}
			if !json.Valid([]byte(ours.file)) || !slices.Equal(keysOf(ours.file), keysOf(theirs.file)) {
				t.Errorf("want valid JSON with perftest's keys:\n%s\n%s", ours.file, theirs.file)
			}
		})
	}
}
