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

// readJSON finds every --out_json document in text, up to one past the limit. Its two objects may
// come in either order.
func readJSON(text string) []*transcript {
	if !strings.Contains(text, "test_info") {
		return nil
	}
	var all []*transcript
	var t *transcript
	line := 1
	for len(all) <= maxRuns {
		before, after, found := strings.Cut(text, "{")
		if !found {
			break
		}
		line += strings.Count(before, "\n")
		text = after
		key := strings.TrimRight(before, "\": \t\n")
		isInfo := strings.HasSuffix(key, "test_info")
		if !isInfo && !strings.HasSuffix(key, "results") {
			continue
		}
		end := strings.IndexAny(after, "{}")
		if end < 0 || end > maxLineBytes || after[end] != '}' {
			continue
		}
		// A document has one object of each kind, so a second one starts the next document.
		startsDocument := t == nil || isInfo && len(t.settings) > 0 || !isInfo && t.rows != nil
		if startsDocument {
			t = newTranscript("")
			t.line = line
			all = append(all, t)
		}
		pairs := jsonPair.FindAllStringSubmatch(after[:end], mostPairs)
		if isInfo {
			t.readInfo(pairs)
		} else {
			t.rows = []row{rowOf(line, pairs)}
		}
	}
	if len(all) > maxRuns {
		return all
	}
	return slices.DeleteFunc(all, func(t *transcript) bool { return t.title == "" })
}

// mostPairs is more than perftest writes in one object.
const mostPairs = 64

func (t *transcript) readInfo(pairs [][]string) {
	for _, pair := range pairs {
		t.settings[settingKey(pair[1])] = strings.TrimSpace(pair[2])
	}
	t.title = t.settings["test"]
}

func rowOf(line int, pairs [][]string) row {
	entry := row{line: line, table: new(table)}
	for _, pair := range pairs {
		if column, known := jsonColumns[pair[1]]; known {
			entry.table.columns = append(entry.table.columns, column)
			entry.cells = append(entry.cells, strings.TrimSpace(pair[2]))
		}
	}
	return entry
}
