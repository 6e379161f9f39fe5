package manual_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"stride/internal/cli"
	"stride/internal/perftest"
)

// A hint must name only flags that the running command has. These tests read every string in the product.

// Groups of commands, with one of each kind.
var (
	pairTests  = []string{"write bw", "write lat", "suite run"}
	pairs      = slices.Concat(pairTests, []string{"tune"})
	plans      = []string{"fabric run", "fabric check"}
	fabrics    = slices.Concat(plans, []string{"fabric scan"})
	judged     = slices.Concat(pairTests, []string{"fabric run"})
	traffic    = slices.Concat(pairs, fabrics)
	connecting = slices.Concat(traffic, []string{"doctor"})
	// sized are the commands whose users choose the size of the traffic. doctor and fabric check send little.
	sized = slices.Concat(pairs, []string{"fabric run", "fabric scan"})
)

// audiences says which commands show the messages of a file. The longest prefix that fits decides.
// Where the list is empty, the file belongs to the commands that have its flags.
var audiences = map[string][]string{
	"":                     connecting,
	"cli/":                 {},
	"spec/":                {},
	"suite/edit.go":        {"suite save"},
	"compare/":             {},
	"report/view/":         {},
	"report/describe.go":   judged,
	"store/":               slices.Concat(pairTests, fabrics),
	"doctor/":              {"doctor"},
	"monitor/":             {"fabric monitor"},
	"storage/":             {"gds bench"},
	"agent/storage.go":     {"gds bench"},
	"engine/blocks.go":     pairs,
	"pair/memory.go":       pairTests,
	"selftest/":            {"selftest"},
	"gds/":                 {"gds bench"},
	"gpu/":                 traffic,
	"engine/":              traffic,
	"rdma/":                sized,
	"tuning/":              traffic,
	"tuning/saved.go":      {"tune"},
	"tuning/search.go":     {"tune"},
	"diagnose/":            slices.Concat(judged, []string{"fabric scan"}),
	"diagnose/check_":      {"doctor", "suite run"},
	"diagnose/gaps.go":     connecting,
	"diagnose/delivery.go": judged,
	"diagnose/experiment":  pairTests,
	"diagnose/limits":      judged,
	"diagnose/pace.go":     judged,
	"diagnose/steady.go":   pairTests,
	"pair/":                slices.Concat(pairs, []string{"doctor"}),
	"pair/latency.go":      pairTests,
	"pair/measure.go":      pairTests,
	"pair/record.go":       pairs,
	"pair/stall.go":        pairs,
	"fabric/":              {"fabric run"},
	"fabric/findings.go":   fabrics,
	"fabric/plan/keysight": plans,
	"fabric/planrun/":      plans,
	"fabric/precheck/":     plans,
	"fabric/scan/":         {"fabric scan"},
	"topology/":            {"fabric scan"},
}

// onlyIfGiven lists the flags that a file names only about traffic that some command's flag asked for.
// A command that lacks the flag cannot get the message.
var onlyIfGiven = map[string]string{
	"agent/choices.go":       "--gpu",
	"diagnose/findings.go":   "--threads --post-list", // fabric runs measure no use of CPUs
	"rdma/iwarp/listener.go": "--data-port",
	"rdma/verbs/accept.go":   "--data-port",
	"rdma/verbs/connect.go":  "-c",
	"rdma/verbs/create.go":   "--rx-depth",
	"rdma/verbs/loop.go":     "--post-list",
	"rdma/verbs/refusal.go":  "-c",
	"tuning/paging.go":       "--warm-up",
	"tuning/posting.go":      "--srq --lock-free",
	"tuning/queues.go":       "--immediate",
	"tuning/transport.go":    "--immediate",
}

// serversFlags are named to a client as the server's, which is another command.
var serversFlags = []string{"--max-qps", "--max-memory", "--open", "--scratch"}

// speakOfOthers are the files whose strings are other programs' arguments, or hold their own table of flags.
var speakOfOthers = []string{"agent/infiniband.go", "agent/perftest.go", "launch/", "perftest/", "report/chart/"}

// otherProgram starts a command of somebody else's, which runs to the end of its clause.
var otherProgram = regexp.MustCompile(
	`\b(sudo|docker|kubectl|ping|ethtool|ip|tc|ulimit|gdscheck|numactl|mlnx_qos|a container|in a container, pass) [^;,]*`,
)

var flagInText = regexp.MustCompile(`(?:^|[ (])(--[a-z][\w-]*|-[a-zA-Z])\b`)

func hasFlag(cmd *cobra.Command, flag string) bool {
	cmd.InitDefaultHelpFlag()
	if long, isLong := strings.CutPrefix(flag, "--"); isLong {
		return cmd.Flag(long) != nil
	}
	return cmd.Flags().ShorthandLookup(flag[1:]) != nil
}

// joined is the text of a string expression, with %s in the place of each piece that is not a literal.
func joined(expression ast.Expr) string {
	switch expression := expression.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(expression.Value) // a number gives none
		return text
	case *ast.BinaryExpr:
		if expression.Op == token.ADD {
			return joined(expression.X) + joined(expression.Y)
		}
	}
	return "%s"
}

// eachString visits the product's strings, with the path of their file below internal/.
func eachString(t *testing.T, visit func(file, text string)) {
	internal := filepath.Join(root, "internal")
	err := filepath.WalkDir(internal, func(path string, _ fs.DirEntry, err error) error {
		isProduct := strings.HasSuffix(path, ".go") && !strings.Contains(path, "test")
		if err != nil || !isProduct {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		ast.Inspect(file, func(node ast.Node) bool {
			sum, isSum := node.(*ast.BinaryExpr)
			literal, isLiteral := node.(*ast.BasicLit)
			switch {
			case isSum && sum.Op == token.ADD:
				visit(must(filepath.Rel(internal, path)), joined(sum))
				return false
			case isLiteral:
				visit(must(filepath.Rel(internal, path)), joined(literal))
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// ownCommand matches a command of stride's within a message, with its arguments and flags.
var ownCommand = regexp.MustCompile(`\bstride((?: [a-z]+){1,2})((?: [A-Z%][\w%]*| -[\w-]+(?: [^-\s;,]+)?)*)`)

func audienceOf(file string) []string {
	longest := ""
	for prefix := range audiences {
		if strings.HasPrefix(file, prefix) && len(prefix) > len(longest) {
			longest = prefix
		}
	}
	return audiences[longest]
}

func TestHintsNameOnlyFlagsOfTheirCommands(t *testing.T) {
	tree := cli.Commands()
	find := func(words string) *cobra.Command {
		cmd, _, _ := tree.Find(strings.Fields(words)) // it falls back on the nearest command above
		return cmd
	}
	everyCommand := allCommands(tree)
	eachString(t, func(file, text string) {
		if slices.ContainsFunc(speakOfOthers, func(prefix string) bool { return strings.HasPrefix(file, prefix) }) {
			return
		}
		rest := ownCommand.ReplaceAllStringFunc(text, func(line string) string {
			match := ownCommand.FindStringSubmatch(line)
			cmd := find(match[1])
			if cmd.HasSubCommands() {
				return line
			}
			for _, flag := range flagInText.FindAllStringSubmatch(match[2], -1) {
				if !hasFlag(cmd, flag[1]) && !cmd.DisableFlagParsing {
					t.Errorf("%s: %s has no %s: %q", file, cmd.CommandPath(), flag[1], text)
				}
			}
			return ""
		})
		for _, match := range flagInText.FindAllStringSubmatch(otherProgram.ReplaceAllString(rest, ""), -1) {
			flag := match[1]
			if !slices.ContainsFunc(everyCommand, func(cmd *cobra.Command) bool { return hasFlag(cmd, flag) }) {
				t.Errorf("%s: no command has %s: %q", file, flag, text)
				continue
			}
			if slices.Contains(strings.Fields(onlyIfGiven[file]), flag) || slices.Contains(serversFlags, flag) {
				continue
			}
			lacking := slices.DeleteFunc(slices.Clone(audienceOf(file)), func(name string) bool {
				return hasFlag(find(name), flag)
			})
			if len(lacking) > 0 {
				t.Errorf("%s: %s is not a flag of %s: %q", file, flag, strings.Join(lacking, ", "), text)
			}
		}
	})
}

func TestAdviceOnPerftestsFlagsNamesFlagsOfTheCommand(t *testing.T) {
	flags := regexp.MustCompile(`name: "([\w-]+)"`).FindAllStringSubmatch(sourceOf(t, "perftest"), -1)
	if len(flags) == 0 {
		t.Fatal("perftest's table has no flags")
	}
	for _, name := range []string{"write bw", "write lat", "tune"} {
		cmd, _, _ := cli.Commands().Find(strings.Fields(name))
		for _, flag := range flags {
			if _, known := perftest.OwnForm(flag[1]); !known || cmd.Flag(flag[1]) != nil {
				continue
			}
			var out strings.Builder
			cli.Main(t.Context(), strings.Fields("stride "+name+" --"+flag[1]), &out, &out)
			_, advice, _ := strings.Cut(out.String(), "; ")
			advice = ownCommand.ReplaceAllString(advice, "")
			for _, named := range flagInText.FindAllStringSubmatch(advice, -1) {
				if !hasFlag(cmd, named[1]) {
					t.Errorf("stride %s lacks %s: %s", name, named[1], &out)
				}
			}
		}
	}
}
