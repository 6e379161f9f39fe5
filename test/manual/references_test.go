package manual_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"stride/internal/cli"
	"stride/internal/perftest"
	"stride/internal/report"
	"stride/internal/suite"
	"stride/schema"
)

// forMaintainers are the pages that also speak of other programs' flags and of the code's own names.
var forMaintainers = []string{
	"CONTRIBUTING.md",
	"docs/architecture.md",
	"docs/install.md",
	"docs/performance.md",
	"docs/testing.md",
}

var resultSchema = string(must(schema.Of("result")))

func usersPages(t *testing.T) []*page {
	return slices.DeleteFunc(markdownPages(t), func(p *page) bool { return slices.Contains(forMaintainers, p.name) })
}

func anchorOf(heading string) string {
	return strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := markdownPages(t)
	for _, p := range pages {
		if p != pages[0] && !slices.Contains(pages[0].links, p.name) {
			t.Errorf("the README's table lacks %s", p.name)
		}
		for _, link := range p.links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := p.name
			if file != "" {
				target = filepath.Join(filepath.Dir(p.name), file)
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s: %v", p.name, err)
			} else if anchor != "" && !slices.ContainsFunc(readPage(target).headings, func(h string) bool { return anchorOf(h) == anchor }) {
				t.Errorf("%s: %s has no heading #%s", p.name, target, anchor)
			}
		}
	}
}

var flagWord = regexp.MustCompile(`(?:^| )(--[a-zA-Z][\w-]*|-[a-zA-Z]\b)`)

func flagsIn(text string) (names []string) {
	for _, match := range flagWord.FindAllStringSubmatch(text, -1) {
		names = append(names, strings.TrimLeft(match[1], "-"))
	}
	return names
}

func TestCommandsInTheTextExist(t *testing.T) {
	tree := cli.Commands()
	lowerCase := regexp.MustCompile(`^[a-z_]+$`)
	for _, p := range markdownPages(t) {
		for _, span := range p.spans {
			words := strings.Fields(span)
			if len(words) < 2 || words[0] != "stride" {
				continue
			}
			cmd, rest, err := tree.Find(words[1:])
			if err != nil || cmd.HasSubCommands() && len(rest) > 0 && lowerCase.MatchString(rest[0]) {
				t.Errorf("%s: %s: no such command", p.name, span)
				continue
			}
			cmd.InitDefaultHelpFlag()
			own, _, _ := strings.Cut(span, " -- ")
			for _, name := range flagsIn(own) {
				if !cmd.DisableFlagParsing && cmd.Flag(name) == nil &&
					(len(name) > 1 || cmd.Flags().ShorthandLookup(name) == nil) {
					t.Errorf("%s: %s: no flag %s", p.name, span, name)
				}
			}
		}
	}
}

// sourceOf joins the product's files below a folder of internal/, less tests and comment lines.
func sourceOf(t *testing.T, folder string) string {
	var all strings.Builder
	comment := regexp.MustCompile(`(?m)^\s*//.*$`)
	err := filepath.WalkDir(
		filepath.Join(root, "internal", folder),
		func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.HasSuffix(path, "_test.go") &&
				!strings.Contains(path, "testdata") {
				all.Write(comment.ReplaceAll(must(os.ReadFile(path)), nil))
			}
			return err
		},
	)
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

func TestFlagsInTheTextExist(t *testing.T) {
	known := map[string]bool{"help": true}
	for _, cmd := range allCommands(cli.Commands()) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			known[flag.Name] = true
			known[flag.Shorthand] = true
		})
	}
	table := sourceOf(t, "perftest")
	for _, p := range usersPages(t) {
		for _, span := range p.spans {
			if !strings.HasPrefix(span, "-") {
				continue
			}
			for _, name := range flagsIn(span) {
				perftests := strings.Contains(table, `name: "`+name+`"`) || strings.Contains(table, "short: '"+name+"'")
				if !known[name] &&
					(!perftests || !strings.Contains(p.text, "perftest") && !strings.Contains(p.text, "ib_write")) {
					t.Errorf("%s: %s: no flag %s", p.name, span, name)
				}
			}
		}
	}
}

// Fields, keys, counters, metrics and the ids of findings and checks are all lower-case words joined by _ or -.
func TestNamesInTheTextExist(t *testing.T) {
	known := map[string]bool{}
	for _, word := range regexp.MustCompile(`[\w-]+`).FindAllString(strings.ToLower(sourceOf(t, ""))+resultSchema, -1) {
		known[word] = true
		known[strings.ReplaceAll(word, "-", "_")] = true
	}
	for _, name := range slices.Concat(report.ColumnNames(), perftest.Programs(), suite.DefaultLibrary().Names(), schema.Names(), composed) {
		known[name] = true
	}
	name := regexp.MustCompile(`^[a-z][a-z0-9]*([_-][a-z0-9]+)*$`)
	for _, p := range usersPages(t) {
		for _, span := range p.spans {
			for _, word := range strings.FieldsFunc(span, func(r rune) bool { return strings.ContainsRune("[]{}, ", r) }) {
				if (word == span || strings.Contains(span, "[]") || strings.HasPrefix(span, "{")) &&
					name.MatchString(word) &&
					!known[word] && !known[strings.TrimPrefix(word, metricPrefix)] {
					t.Errorf("%s: the product has nothing called %s", p.name, word)
				}
			}
		}
	}
}

const metricPrefix = "stride_"

// composed are names that the product puts together from pieces, and names of other people's things.
var composed = strings.Fields(
	`stride-perf client_memory server_memory part_bandwidth_bytes_per_second rx_prio3_pause tx_prio3_pause
	pml osc mtl mtl_ofi_provider_include mpi_yield_when_idle roce-preflight-checks sendmsg
	waits_for depends_on start_time start_us`,
)

func TestFieldsOfTheResultAreInItsSchema(t *testing.T) {
	_, section, _ := strings.Cut(readPage("docs/results.md").text, "\n## The result\n")
	rows := regexp.MustCompile("(?m)^\\| (`[^|]+) \\|").FindAllStringSubmatch(section, -1)
	if len(rows) == 0 {
		t.Fatal("results.md lists no fields")
	}
	for _, row := range rows {
		for _, field := range regexp.MustCompile(`\w+`).FindAllString(row[1], -1) {
			if !strings.Contains(resultSchema, `"`+field+`": `) {
				t.Errorf("the schema has no %s", field)
			}
		}
	}
}

func TestEveryFindingIsInTheManual(t *testing.T) {
	var spans []string
	for _, p := range usersPages(t) {
		spans = append(spans, p.spans...)
	}
	ids := regexp.MustCompile(`\b(?:ID|id): +"([a-z]+(?:-[a-z]+)+)",`).FindAllStringSubmatch(sourceOf(t, ""), -1)
	if len(ids) == 0 {
		t.Fatal("the source has no findings")
	}
	for _, id := range ids {
		if !slices.Contains(spans, id[1]) {
			t.Errorf("no page has %s", id[1])
		}
	}
}
