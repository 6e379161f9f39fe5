// Package logs turns what perftest printed, or wrote with --out_json, into results.
package logs

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/textfile"
)

// ErrNotPerftest is Parse's error for text that holds no perftest run.
var ErrNotPerftest = errors.New("no perftest run found")

// Parse returns a result for each run in text, as textfile.Read returns it. Errors call it name.
// A run's id comes from its content, so the same log gives the same ids. Started is left unset.
func Parse(name string, text []byte) ([]*result.Run, error) {
	var all []*transcript
	lines := strings.Split(terminalCodes.ReplaceAllString(string(text), ""), "\n")
	readers := map[string]*reader{"": {all: &all}}
	for _, line := range lines {
		if host := launcherPrefix(line); host != "" && strings.Contains(line, "Test") && consoleTitle.MatchString(line) {
			readers[host] = &reader{all: &all, host: host}
		}
	}
	for i, line := range lines {
		r := readers[""]
		if host := launcherPrefix(line); host != "" && readers[host] != nil {
			r, line = readers[host], strings.TrimSpace(line)[len(host)+1:]
		}
		if err := r.read(i+1, strings.TrimSpace(line)); err != nil {
			return nil, &textfile.Error{File: name, Line: i + 1, Err: err}
		}
	}
	all = append(all, readJSON(string(text))...)
	if len(all) == 0 {
		return nil, ErrNotPerftest
	}
	runs := make([]*result.Run, len(all))
	seen := map[string]int{}
	for i, t := range all {
		run, err := t.result(name)
		if err != nil {
			return nil, err
		}
		run.ID = t.id(seen)
		runs[i] = run
	}
	return runs, nil
}

// launcherPrefix returns the "host:" or "rank:" that pdsh, clush and srun -l put before each line.
func launcherPrefix(line string) string {
	host, _, found := strings.Cut(strings.TrimSpace(line), ": ")
	if !found || strings.ContainsAny(host, " \t:") {
		return ""
	}
	return host
}

var (
	terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)
	consoleTitle  = regexp.MustCompile(`\b(?:RDMA_Write(?:_imm)?|RDMA_Read|Send|Atomic) [\w ]*?(?:BW|Latency) Test\b`)
	// A banner line has one or two settings.
	bannerSetting = regexp.MustCompile(`(Dual-port|Device|Number of qps|Transport type|Connection type|Using SRQ|PCIe relax order|` +
		`Lock-free|ibv_wr\* API|[TR]X depth|Post List|CQ Moderation|Mtu|Link type|G[Ii][Dd] index|Max inline data|Outstand reads|rdma_cm QPs|TOS)` +
		`\s*: (\w[\w.-]*)`)
	headerColumn = regexp.MustCompile(`#bytes|#iterations|(?:\w+ |[\d.]+% )?\w+\[[^\]]*\]|tps average`)
	failure      = regexp.MustCompile(`(?i)completion with error|failed|couldn't|unable to|\berror\b`)
)

// reader follows the console output of one process, or of a server and its client mixed together.
type reader struct {
	all     *[]*transcript
	host    string
	current *transcript
	columns []string
	// skip is how many words, such as a time stamp, stand before the header and so before each row.
	skip    int
	headers int
	// aside is what the next header belongs to, if it starts no run.
	aside aside
	// gpu is set from the line that tells of a GPU buffer until the title of its run.
	gpu bool
}

type aside int

const (
	// samples are -H's and -U's, after which the header is repeated.
	samples aside = iota + 1
	// oneDirection is --report-both's, whose row is a part of the one before.
	oneDirection
)

func (r *reader) read(number int, line string) error {
	if line == "" {
		return nil
	}
	t := r.current
	if strings.Contains(line, "Test") && consoleTitle.MatchString(line) {
		r.readTitle(number, consoleTitle.FindString(line))
		r.current.gpu, r.gpu = r.current.gpu || r.gpu, false
		return nil
	}
	r.gpu = r.gpu || strings.Contains(line, "allocated") && strings.Contains(line, "GPU buffer")
	if before, _, isHeader := strings.Cut(line, "#bytes"); isHeader && strings.Contains(line, "#iterations") {
		return r.readHeader(number, line[len(before):], len(strings.Fields(before)))
	}
	if t == nil {
		return nil
	}
	words := strings.Fields(line)
	words = words[min(r.skip, len(words)):]
	switch {
	case r.columns != nil && len(words) >= 2 && isDigits(words[0]) && isDigits(words[1]):
		r.readRow(number, words)
	case strings.HasSuffix(line, "#, usec"):
		r.aside = samples
	case strings.HasSuffix(line, "#, cycles"):
		return errors.New("the latency is in cycles (-C), which cannot be turned into time")
	case strings.HasSuffix(line, "Local results:") || strings.HasSuffix(line, "Remote results:"):
		r.aside = oneDirection
	case strings.Contains(line, "----------"):
		t.closed = t.closed || len(t.rows) > 0 && t.failure == ""
	case strings.Contains(line, " address: LID"):
		t.addresses = append(t.addresses, strings.Join(words, " "))
	case !t.closed && t.failure == "" && failure.MatchString(line):
		t.failure = strings.Join(words, " ")
	case len(t.rows) == 0:
		for _, match := range bannerSetting.FindAllStringSubmatch(line, -1) {
			t.settings[settingKey(match[1])] = match[2]
		}
	}
	return nil
}

func (r *reader) readTitle(number int, title string) {
	// Both ends print their banners before either prints a header.
	if t := r.current; t != nil && t.title == title && t.ends == 1 && r.headers == 0 && t.failure == "" {
		t.ends++
		return
	}
	r.start(&transcript{line: number, host: r.host, title: title, ends: 1, settings: map[string]string{}})
}

func (r *reader) start(t *transcript) {
	*r.all = append(*r.all, t)
	r.current, r.columns, r.headers, r.aside = t, nil, 0, 0
}

func (r *reader) readHeader(number int, line string, skip int) error {
	t := r.current
	if t == nil {
		return errors.New(`no title such as "RDMA_Write BW Test" stands above this table, so the test is not known; add that line`)
	}
	if r.aside != 0 && r.headers > 0 {
		return nil
	}
	if r.headers >= t.ends {
		r.start(&transcript{line: number, host: r.host, title: t.title, ends: 1, settings: t.settings, gpu: t.gpu})
	}
	r.headers++
	r.columns, r.skip = headerColumn.FindAllString(line, -1), skip
	return nil
}

func (r *reader) readRow(number int, words []string) {
	t, part := r.current, r.aside == oneDirection
	if r.aside = 0; part {
		return
	}
	numbers := slices.IndexFunc(words, func(word string) bool { return !isNumber(word) })
	if numbers < 0 {
		numbers = len(words)
	}
	if numbers != len(r.columns) {
		if !t.closed {
			t.unread = cmp.Or(t.unread, fmt.Sprintf("line %d has %d numbers under %d columns, and was left out", number, numbers, len(r.columns)))
		}
		return
	}
	entry := row{line: number, cells: make(map[string]string, numbers)}
	for i, column := range r.columns {
		name, unit, _ := strings.Cut(strings.TrimSuffix(column, "]"), "[")
		entry.cells[name] = words[i]
		if name == average {
			entry.unit = unit
		}
	}
	// What came before a row was only a warning.
	t.rows, t.failure = append(t.rows, entry), ""
}

func isDigits(word string) bool { return word != "" && strings.Trim(word, "0123456789") == "" }

func isNumber(word string) bool {
	whole, fraction, hasPoint := strings.Cut(word, ".")
	return isDigits(whole) && (!hasPoint || isDigits(fraction)) || slices.Contains([]string{"inf", "nan"}, strings.TrimPrefix(word, "-"))
}
