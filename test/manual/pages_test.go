// Package manual_test holds the manual to the product: its commands run, and what it names exists.
package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"stride/internal/cli"
)

const root = "../.."

// page is a Markdown file, or the help of a command.
type page struct {
	name, text string
	// commands are the lines of its shell blocks, and those of other blocks that run stride.
	commands []string
	// spans are the words set as code within its text.
	spans, links, headings []string
	// files are its YAML and CSV blocks, under the names in their first lines.
	files map[string]string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var runsStride = regexp.MustCompile(`^(stride|stride-perf|stride-probe|ib_\w+)( |$)`)

func readPage(name string) *page {
	source := must(os.ReadFile(filepath.Join(root, name)))
	p := &page{name: name, text: string(source), files: map[string]string{}}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // the visitor never fails
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			p.addBlock(string(node.Language(source)), string(node.Lines().Value(source)))
		case *ast.CodeBlock:
			p.addBlock("", string(node.Lines().Value(source)))
		case *ast.CodeSpan:
			span := ""
			for piece := node.FirstChild(); piece != nil; piece = piece.NextSibling() {
				span += string(piece.(*ast.Text).Value(source))
			}
			p.spans = append(p.spans, strings.ReplaceAll(span, "\n", " "))
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Heading:
			p.headings = append(p.headings, string(node.Lines().Value(source)))
		}
		return ast.WalkContinue, nil
	})
	return p
}

func (p *page) addBlock(language, block string) {
	if language == "yaml" || language == "csv" {
		first, _, _ := strings.Cut(block, "\n")
		p.files[strings.TrimPrefix(first, "# ")] = block
		return
	}
	for line := range strings.Lines(block) {
		line, _, _ = strings.Cut(line, " # ")
		line = strings.TrimSpace(line)
		if line != "" && (language == "sh" || runsStride.MatchString(line)) {
			p.commands = append(p.commands, line)
		}
	}
}

func markdownPages(t *testing.T) []*page {
	docs := must(filepath.Glob(root + "/docs/*.md"))
	if len(docs) == 0 {
		t.Fatal("docs/ has no pages")
	}
	pages := []*page{readPage("README.md"), readPage("CONTRIBUTING.md")}
	for _, path := range docs {
		pages = append(pages, readPage("docs/"+filepath.Base(path)))
	}
	return pages
}

func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		all = append(all, allCommands(sub)...)
	}
	return all
}

func helpPages() []*page {
	var pages []*page
	for _, cmd := range allCommands(cli.Commands()) {
		p := &page{name: cmd.CommandPath() + " --help"}
		p.addBlock("sh", cmd.Example)
		pages = append(pages, p)
	}
	return pages
}
