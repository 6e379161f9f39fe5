package logs

import (
	"regexp"
	"strings"
)

// jsonPair matches a key and a plain value. Before 24.01 perftest quoted neither, and it still
// leaves trailing commas, so no JSON parser reads these files.
var jsonPair = regexp.MustCompile(`"?([\w.*-]+)"?[ \t]*:[ \t]*"?([^",{}\n]*)`)

// jsonColumns gives the console's name for each result.
var jsonColumns = map[string]string{
	"MsgSize": size, "n_iterations": iterations, "BW_average": average, "MsgRate": messageRate,
	"t_min": minimum, "t_max": maximum, "t_typical": typical, "t_avg": mean, "t_stdev": deviation,
	"percentile_99": p99, "percentile_99.9": p999,
}

// readJSON finds every --out_json document in text.
func readJSON(text string) []*transcript {
	var all []*transcript
	before, text, found := strings.Cut(text, "test_info")
	for line := 1; found; {
		line += strings.Count(before, "\n")
		before, text, found = strings.Cut(text, "test_info")
		if t := readDocument(before, line); t.title != "" {
			all = append(all, t)
		}
	}
	return all
}

// readDocument reads from just after "test_info" to the end of the results.
func readDocument(text string, line int) *transcript {
	t := &transcript{line: line, ends: 1, settings: map[string]string{}}
	info, results, _ := strings.Cut(text, "results")
	for _, pair := range jsonPair.FindAllStringSubmatch(info, -1) {
		t.settings[settingKey(pair[1])] = strings.TrimSpace(pair[2])
	}
	t.title = t.settings["test"]
	results, _, complete := strings.Cut(results, "}")
	if !complete {
		return t
	}
	entry := row{line: line + strings.Count(info, "\n"), cells: map[string]string{}}
	for _, pair := range jsonPair.FindAllStringSubmatch(results, -1) {
		if column, known := jsonColumns[pair[1]]; known {
			entry.cells[column] = strings.TrimSpace(pair[2])
		}
	}
	if len(entry.cells) > 0 {
		t.rows = []row{entry}
	}
	return t
}
