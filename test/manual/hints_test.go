package manual_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"stride/internal/cli"
	"stride/internal/perftest"
	"stride/test/manual/hints"
)

// A hint must name only flags that the running command has. These tests read every string in the product.
// Those of test/cli also check what each of their commands prints.

// Groups of commands, with one of each kind.
var (
	pairTests  = []string{"write bw", "write lat", "suite run"}
	pairs      = slices.Concat(pairTests, []string{"tune"})
	plans      = []string{"fabric run", "fabric check"}
	fabrics    = slices.Concat(plans, []string{"fabric scan"})
	judged     = slices.Concat(pairTests, []string{"fabric run"})
	traffic    = slices.Concat(pairs, fabrics)
	connecting = slices.Concat(traffic, []string{"doctor", "selftest"})
	withPorts  = slices.Concat(connecting, []string{"fabric monitor"})
	launching  = slices.Concat(withPorts, []string{"gds bench"})
	// sized are the commands whose users choose the size of the traffic. The others send little.
	sized = slices.Concat(pairs, []string{"fabric run", "fabric scan"})
	// anyCommand is the root, which has the flags of all the commands below it.
	anyCommand = []string{""}
)

// audiences says which commands show the messages of a file. The longest prefix that fits decides.
var audiences = map[string][]string{
	"":                        connecting,
	"cli/":                    anyCommand,
	"spec/":                   anyCommand,
	"cli/launch":              launching,
	"cli/peer":                slices.Concat(pairs, []string{"doctor"}),
	"cli/measure.go":          pairTests,
	"cli/doctor.go":           {"doctor"},
	"cli/fabric_monitor.go":   {"fabric monitor"},
	"cli/fabric_plan.go":      plans,
	"cli/fabric_scan.go":      {"fabric scan"},
	"cli/gds_bench.go":        {"gds bench"},
	"cli/selftest.go":         {"selftest"},
	"cli/tune.go":             {"tune"},
	"launch/":                 launching,
	"control/":                launching,
	"cluster/":                withPorts,
	"route/":                  withPorts,
	"pinger/":                 {"fabric scan", "fabric monitor"},
	"suite/":                  judged,
	"suite/edit.go":           {"suite save"},
	"compare/":                anyCommand,
	"report/view/":            anyCommand,
	"report/describe.go":      judged,
	"store/":                  slices.Concat(pairTests, fabrics),
	"store/resolve.go":        {"report"},
	"store/export.go":         {"history export"},
	"doctor/":                 {"doctor"},
	"monitor/":                {"fabric monitor"},
	"storage/":                {"gds bench"},
	"agent/storage.go":        {"gds bench"},
	"engine/blocks.go":        pairs,
	"pair/memory.go":          pairTests,
	"selftest/":               {"selftest"},
	"gds/":                    {"gds bench"},
	"gpu/":                    traffic,
	"engine/":                 sized,
	"rdma/errors.go":          sized,
	"rdma/memory.go":          sized,
	"rdma/iwarp/":             sized,
	"rdma/verbs/create.go":    sized,
	"rdma/verbs/multicast.go": pairs,
	"rdma/verbs/refusal.go":   sized,
	"rdma/verbs/region.go":    sized,
	"tuning/":                 traffic,
	"tuning/saved.go":         {"tune"},
	"tuning/search.go":        {"tune"},
	"diagnose/":               slices.Concat(judged, []string{"fabric scan"}),
	"diagnose/check_":         {"doctor", "suite run"},
	"diagnose/gaps.go":        connecting,
	"diagnose/delivery.go":    judged,
	"diagnose/experiment":     pairTests,
	"diagnose/limits":         judged,
	"diagnose/parts.go":       pairTests,
	"diagnose/pace.go":        judged,
	"diagnose/steady.go":      pairTests,
	"pair/":                   slices.Concat(pairs, []string{"doctor"}),
	"pair/latency.go":         pairTests,
	"pair/measure.go":         pairTests,
	"pair/record.go":          pairs,
	"pair/stall.go":           pairs,
	"fabric/":                 {"fabric run"},
	"fabric/findings.go":      fabrics,
	"fabric/plan/keysight":    plans,
	"fabric/planrun/":         plans,
	"fabric/precheck/":        plans,
	"fabric/scan/":            {"fabric scan"},
	"topology/":               {"fabric scan"},
}

// onlyIfGiven lists the flags that a file names only about traffic that some command's flag asked for.
// A command that lacks the flag cannot get the message.
var onlyIfGiven = map[string]string{
	"agent/affinity.go":         "--cpus",
	"agent/caps.go":             "--qps", // doctor and selftest ask for a few
	"agent/choices.go":          "--gpu --remote-gpu --remote-device",
	"agent/protocol/plan.go":    "--threads",
	"agent/queues.go":           "--multicast",
	"cli/measure.go":            "--samples",
	"cli/tune.go":               "--tuned", // its help says how a test uses the winner
	"cli/launch.go":             "--data-addr",
	"engine/exchange.go":        "--verify",
	"engine/exchange_verify.go": "--verify",
	"engine/memory.go":          "--working-set --odp --regions",
	"fabric/planrun/planrun.go": "--min-bw",
	"route/choose.go":           "--pkey",
	"tuning/saved.go":           "--tuned",
	"launch/stdio.go":           "--stdio",               // it quotes an older agent
	"diagnose/findings.go":      "--threads --post-list", // fabric runs measure no use of CPUs
	"rdma/iwarp/listener.go":    "--data-port",
	"rdma/verbs/accept.go":      "--data-port",
	"rdma/verbs/connect.go":     "-c",
	"rdma/verbs/create.go":      "--rx-depth",
	"rdma/verbs/loop.go":        "--post-list",
	"rdma/verbs/refusal.go":     "-c",
	"tuning/paging.go":          "--warm-up",
	"tuning/posting.go":         "--srq --lock-free",
	"tuning/queues.go":          "--immediate",
	"tuning/tuned.go":           "-c -s", // they are pieces of a stride tune command
	"tuning/transport.go":       "--immediate",
}

// notHints are the folders that hold perftest's own table of flags, and a style sheet.
var notHints = []string{"perftest/", "report/chart/"}

// runPrograms are the files in which a string of one word is another program's argument.
var runPrograms = []string{"agent/infiniband.go", "agent/perftest.go", "launch/"}

func isAmong(file string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(file, prefix) })
}

// messagesOf lists the strings in a Go file. options gives the flag of each option's Go name.
func messagesOf(file *ast.File, options map[string]string) (messages []string) {
	var visit func(ast.Node) bool
	// joined is the text of an expression, with %s in the place of each piece that is not a literal.
	var joined func(ast.Expr) string
	joined = func(expression ast.Expr) string {
		switch expression := expression.(type) {
		case *ast.BasicLit:
			text, _ := strconv.Unquote(expression.Value) // a number gives none
			return text
		case *ast.BinaryExpr:
			if expression.Op == token.ADD {
				return joined(expression.X) + joined(expression.Y)
			}
		}
		ast.Inspect(expression, visit)
		return "%s"
	}
	visit = func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BasicLit:
			messages = append(messages, joined(node))
		case *ast.BinaryExpr:
			if node.Op == token.ADD {
				text := joined(node)
				messages = append(messages, text)
				return false
			}
		case *ast.SelectorExpr:
			// spec.QPs.Errorf starts its message with --qps.
			if option, ok := node.X.(*ast.SelectorExpr); ok && node.Sel.Name == "Errorf" {
				messages = append(messages, options[option.Sel.Name])
			}
		}
		return true
	}
	ast.Inspect(file, visit)
	return messages
}

// optionFlags gives the flag of each option in package spec, by its Go name.
func optionFlags(t *testing.T) map[string]string {
	flags := map[string]string{}
	declaration := regexp.MustCompile(`(\w+) += declare\(\s*Option\{\s*Name: +"([\w-]+)"`)
	for _, match := range declaration.FindAllStringSubmatch(sourceOf(t, "spec"), -1) {
		flags[match[1]] = "--" + match[2]
	}
	flags["PatternSize"] = flags["Size"] // it is renamed before it is shown
	delete(flags, "Dir")                 // an argument, and a key in suites
	return flags
}

// productFiles lists the product's Go files by their paths below internal/.
func productFiles(t *testing.T) (files []string) {
	onlyForTests := regexp.MustCompile(`_test\.go$|\b(testdata|spectest|rdmatest|hosttest|clustertest)/`)
	internal := filepath.Join(root, "internal")
	err := filepath.WalkDir(internal, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !onlyForTests.MatchString(path) {
			files = append(files, must(filepath.Rel(internal, path)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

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
	options := optionFlags(t)
	for _, file := range productFiles(t) {
		if isAmong(file, notHints) {
			continue
		}
		excused := strings.Fields(onlyIfGiven[file])
		source := must(parser.ParseFile(token.NewFileSet(), filepath.Join(root, "internal", file), nil, 0))
		for _, message := range messagesOf(source, options) {
			if isAmong(file, runPrograms) && !strings.Contains(message, " ") {
				continue
			}
			misses := slices.DeleteFunc(hints.Misses(tree, message, audienceOf(file)...), func(miss hints.Miss) bool {
				return slices.Contains(excused, miss.Flag)
			})
			if len(misses) > 0 {
				t.Errorf("%s: %q names flags that commands lack: %v; reword it, or correct audiences or onlyIfGiven",
					file, message, misses)
			}
		}
	}
}

// A file that was renamed would silently take its folder's audience.
func TestTheTablesOfHintsNameRealFilesAndCommands(t *testing.T) {
	files := productFiles(t)
	prefixes := slices.Concat(notHints, runPrograms)
	prefixes = slices.AppendSeq(prefixes, maps.Keys(audiences))
	prefixes = slices.AppendSeq(prefixes, maps.Keys(onlyIfGiven))
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(files, func(file string) bool { return strings.HasPrefix(file, prefix) }) {
			t.Errorf("no file is named %s", prefix)
		}
	}
	tree := cli.Commands()
	for _, command := range slices.Concat(slices.Collect(maps.Values(audiences))...) {
		if _, rest, _ := tree.Find(strings.Fields(command)); len(rest) > 0 {
			t.Errorf("stride %s is no command", command)
		}
	}
}

func TestWrongHintsAreCaught(t *testing.T) {
	tree := cli.Commands()
	options := optionFlags(t)
	for _, c := range []struct{ code, shownBy, want string }{
		{`"did you mean -H?"`, "write lat", "-H"},
		{`"check --service-level"`, "", "--service-level"},
		{`"check " + "--mtu/--tx-" + "depth"`, "doctor", "--tx-depth"},
		{`host + fmt.Sprintf(": lower --qps to %d", n)`, "doctor", "--qps"},
		{`spec.QPs.Errorf("too many")`, "doctor", "--qps"},
		{`"run stride probe --hosts LIST"`, "doctor", "--hosts"},
		{`"run stride write bw --qps 4; or ethtool -S eth0; or lower --mtu"`, "doctor", ""},
	} {
		source := must(parser.ParseFile(token.NewFileSet(), "", "package p; var _ = "+c.code, 0))
		got := ""
		for _, message := range messagesOf(source, options) {
			for _, miss := range hints.Misses(tree, message, c.shownBy) {
				got += miss.Flag
			}
		}
		if got != c.want {
			t.Errorf("%s: caught %q, want %q", c.code, got, c.want)
		}
	}
}

func TestAdviceOnPerftestsFlagsNamesFlagsOfTheCommand(t *testing.T) {
	var flags []string
	table := regexp.MustCompile(`name: "([\w-]+)"|short: '(\w)'`)
	for _, match := range table.FindAllStringSubmatch(sourceOf(t, "perftest"), -1) {
		if _, known := perftest.OwnForm(match[1] + match[2]); !known {
			continue
		}
		if match[1] != "" {
			flags = append(flags, "--"+match[1])
		} else {
			flags = append(flags, "-"+match[2])
		}
	}
	if !slices.Contains(flags, "-U") || !slices.Contains(flags, "--report_gbits") {
		t.Fatalf("perftest's table gives only %v", flags)
	}
	tree := cli.Commands()
	for _, command := range []string{"write bw", "write lat", "tune"} {
		for _, unknown := range hints.Misses(tree, strings.Join(flags, " "), command) {
			var out strings.Builder
			cli.Main(t.Context(), strings.Fields("stride "+command+" "+unknown.Flag), &out, &out)
			_, advice, _ := strings.Cut(out.String(), "; ")
			if misses := hints.Misses(tree, advice, command); len(misses) > 0 {
				t.Errorf("%v: %s", misses, &out)
			}
		}
	}
}
