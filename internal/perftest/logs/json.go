package logs

import (
	"regexp"
	"slices"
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

var jsonObject = regexp.MustCompile(`\b(test_info|results)"?\s*:\s*\{([^{}]*)\}`)

// readJSON finds every --out_json document in text. Its two objects may come in either order.
func readJSON(text string) []*transcript {
	if !strings.Contains(text, "test_info") {
		return nil
	}
	var all []*transcript
	var t *transcript
	line, counted := 1, 0
	for _, at := range jsonObject.FindAllStringSubmatchIndex(text, -1) {
		line, counted = line+strings.Count(text[counted:at[0]], "\n"), at[0]
		isInfo, body := text[at[2]:at[3]] == "test_info", text[at[4]:at[5]]
		if t == nil || isInfo && t.title != "" || !isInfo && t.rows != nil {
			t = &transcript{line: line, ends: 1, settings: map[string]string{}}
			all = append(all, t)
		}
		values := map[string]string{}
		for _, pair := range jsonPair.FindAllStringSubmatch(body, -1) {
			if isInfo {
				t.settings[settingKey(pair[1])] = strings.TrimSpace(pair[2])
			} else if column, known := jsonColumns[pair[1]]; known {
				values[column] = strings.TrimSpace(pair[2])
			}
		}
		if t.title = t.settings["test"]; !isInfo {
			t.rows = []row{{line: line, cells: values}}
		}
	}
	return slices.DeleteFunc(all, func(t *transcript) bool { return t.title == "" })
}
