//go:build cgo

package manual_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"stride/internal/cli"
	"stride/internal/host/hosttest"
	"stride/internal/report"
	"stride/test/calnic"
	"stride/test/duet"
	"stride/test/fakecuda/library"
	"stride/test/need"
)

// onlyParsed holds the lines of stride's that cannot run here, with the reason.
var onlyParsed = map[string]string{
	"stride fabric scan --launch serve --hosts 'node[1-8]' --token-file ./token": "it would dial those hosts; " +
		"test/endtoend runs it in namespaces",
	"stride fabric agent --coordinator 10.0.0.1:7000 --rank 0 --token-file ./token": "it would dial that address; the fabric scripts of test/cli and test/endtoend run agents",
}

// notStrides matches the lines that build or copy, which are other programs' business. An export
// would not outlast its line, and every line's PATH already has perftest's names.
var notStrides = regexp.MustCompile(`^(make|go|sudo|scp|export|kubectl|podman)\b`)

// needsACluster reports whether a line would run kubectl. test/kubecluster runs such commands.
func needsACluster(line string) bool {
	return strings.Contains(line, "--launch kubernetes") && !strings.Contains(line, "--dry-run") ||
		strings.Contains(line, "--selector")
}

// systemFolders are those that the manual names. Each page gets its own, under its working folder.
var systemFolders = []string{
	"/etc",
	"/mnt/data",
	"/mnt/data/model",
	"/mnt/a",
	"/mnt/b",
	"/var/lib/node_exporter/textfile",
}

// preparation makes what the manual takes a reader to have already. Every page starts from a copy.
var preparation = []string{
	"stride write bw node2 --repeat 3 --label before",
	"stride write bw node2 --repeat 3 --label after --out result.json",
	"ib_write_bw node2 -n 100 > old.log",
	"stride suite save nightly -- read bw",
	"stride gds init /etc/cufile.json",
	"mkdir -p copy/sys",
	"head -c 16M /dev/urandom | tee mnt/data/shard.bin > mnt/data/model/weights.bin",
	"cp etc/cufile.json other.json",
	"cp ~/.config/stride/token token",
	"printf 'node%d\\n' 1 2 3 4 > hosts.txt",
	"mkdir -p etc/slurm && echo 'SwitchName=leaf1 Nodes=node[1-8]' > etc/slurm/topology.conf",
}

// world is two hosts with two NICs and four GPUs each, and a folder that is the reader's home.
type world struct {
	*testing.T
	home   string
	shared []string
	client []string
	server []string
	// port is that of the server that the next client reaches, once there is one.
	port string
	// waiting is a server that ends after one client.
	waiting *exec.Cmd
}

func newWorld(t *testing.T, home string, shared []string) *world {
	fabric := calnic.New(t)
	// Long payloads are not copied, so write latency must not wait for their last byte.
	nics := []string{
		"DEVICES=2",
		"0_NAME=mlx5_0",
		"1_NAME=mlx5_1",
		"RATE=200",
		"OVERHEAD=1",
		"PAYLOAD=64",
		"DMABUF=1",
		"PKEYS=0xffff,0x8001",
		"IN_ORDER=0",
	}
	shared = append(slices.Clip(shared), "HOME="+home, "CUFILE_ENV_PATH_JSON="+home+"/etc/cufile.json")
	return &world{
		T:      t,
		home:   home,
		shared: shared,
		client: fabric.Host(nics...).Env(),
		server: fabric.Host(nics...).Env(),
	}
}

func (w *world) shell(line string, host []string) *exec.Cmd {
	// The end of the test kills the line's whole process group, and so the servers.
	ctx, cancel := context.WithTimeout(w.Context(), 5*time.Minute)
	cmd := exec.CommandContext(ctx, "bash", "-c", line)
	cmd.Dir = w.home
	cmd.Env = slices.Concat(w.shared, host, []string{portVariable + "=" + w.port})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	w.Cleanup(cancel)
	return cmd
}

var (
	startsServer = regexp.MustCompile(`^stride (serve|(write|read|send|atomic) (bw|lat))( |$)`)
	announcement = regexp.MustCompile(`^(Serving|Waiting for a client) on port (\d+)`)
)

// serve starts a server on node2, and leaves it running once it has named its port.
func (w *world) serve(line string) {
	cmd := w.shell(line, w.server)
	messages := bufio.NewScanner(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { _ = cmd.Wait() }) // it has been killed, or waited for
	var said []string
	for messages.Scan() {
		if match := announcement.FindStringSubmatch(messages.Text()); match != nil {
			w.port = match[2]
			if match[1] != "Serving" {
				w.waiting = cmd
			}
			go func() {
				for messages.Scan() { // a full pipe would hold the server up
				}
			}()
			return
		}
		said = append(said, messages.Text())
	}
	w.Fatalf("%s\n%s", line, strings.Join(said, "\n"))
}

var (
	// judgesSpeed matches the lines that may exit 3 on a busy machine.
	judgesSpeed = regexp.MustCompile(
		`--min-|--max-p99|--rate|--paths|--fail-on-regression|fabric scan|(run|save) (acceptance|nightly|firmware.yaml|plan.yaml)`,
	)
	// notForSpeed matches the other reasons for exit 3, each of which is a broken example.
	notForSpeed = regexp.MustCompile(
		`nothing could be compared|too few repeats|missing|refused|no known ceiling|no-port|unreachable`,
	)
	// notForPeople matches the lines whose output is for programs, in perftest's layout, or names a FILE:LINE.
	notForPeople = regexp.MustCompile(`--format|--template|--schema|ib_\w+|gds check`)
	runsBothEnds = regexp.MustCompile(`--loopback|--hosts`)
	reachesNode  = regexp.MustCompile(`^stride .* ` + namedServer + `( |$)`)
)

func (w *world) run(line string) {
	w.Helper()
	if startsServer.MatchString(line) && !reachesNode.MatchString(line) && !runsBothEnds.MatchString(line) {
		w.serve(line)
		return
	}
	if reachesNode.MatchString(line) && w.port == "" {
		w.serve("stride serve")
	}
	end := duet.One(w.shell(line, w.client))
	slow := judgesSpeed.MatchString(line) && !notForSpeed.MatchString(end.Stdout+end.Stderr)
	// The stand-in ends a monitor before it can pass.
	endedEarly := strings.Contains(end.Stderr, "and a pass takes")
	// An ordinary user may lock only 8 MiB, which doctor --strict fails.
	lacksMemlock := strings.Contains(end.Stderr, ": 1 check failed; memlock")
	excused := end.State.ExitCode() == 3 && (slow || endedEarly || lacksMemlock)
	// A substitution hides the exit code of the command within it.
	hidden := strings.Contains(line, "(stride ") && end.Stderr != ""
	if end.Err() != nil && !excused || hidden {
		w.Fatalf("%s\nexit %d\n%s%s", line, end.State.ExitCode(), end.Stdout, end.Stderr)
	}
	for row := range strings.SplitSeq(end.Stdout, "\n") {
		// A row of figures alone is as wide as this machine is busy.
		if utf8.RuneCountInString(row) > report.Width && strings.ContainsFunc(row, unicode.IsLetter) &&
			!notForPeople.MatchString(line) {
			w.Errorf("%s prints a line wider than %d:\n%s", line, report.Width, row)
		}
	}
	w.Logf("%.1fs %s", end.Took.Seconds(), line)
	if w.waiting != nil && reachesNode.MatchString(line) {
		if err := w.waiting.Wait(); err != nil {
			w.Errorf("the server of %s: %v", line, err)
		}
		w.waiting = nil
		w.port = ""
	}
}

func parse(t *testing.T, line string) {
	cmd, args, err := cli.Commands().Find(strings.Fields(line)[1:])
	if err == nil {
		err = cmd.ParseFlags(args)
	}
	if err == nil {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	if err != nil {
		t.Errorf("%s: %v", line, err)
	}
}

// sharedEnvironment builds stride and the stand-ins, and gives the variables that every line runs with.
func sharedEnvironment(t *testing.T) []string {
	need.Program(t, "bash")
	product := filepath.Join(t.TempDir(), "stride")
	path := t.TempDir()
	if err := duet.One(exec.Command("go", "build", "-buildvcs=false", "-o", product, "stride/cmd/stride")).
		Err(); err != nil {
		t.Fatal(err)
	}
	for _, name := range standInNames() {
		if err := os.Symlink(must(os.Executable()), filepath.Join(path, name)); err != nil {
			t.Fatal(err)
		}
	}
	tree := hosttest.New(t)
	for _, name := range []string{"mlx5_0", "mlx5_1"} {
		tree.RoCE(name, "15b3:101b").Function.Write("local_cpulist", "0-1023")
	}
	return []string{
		"PATH=" + path + ":" + os.Getenv("PATH"),
		"EDITOR=true",
		productVariable + "=" + product,
		sysfsVariable + "=" + tree.Sys.Path,
		"LD_LIBRARY_PATH=" + library.Build(t),
		"FAKECUDA_GPUS=0000:81:00.0,0000:82:00.0,0000:83:00.0,0000:84:00.0",
	}
}

// prepare returns a home that has the manual's example files, and what preparation makes.
func prepare(t *testing.T, shared []string, pages []*page) string {
	home := t.TempDir()
	for _, folder := range systemFolders {
		if err := os.MkdirAll(home+folder, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, p := range pages {
		for name, content := range p.files {
			if !slices.ContainsFunc(p.commands, func(line string) bool { return strings.Contains(line, name) }) {
				t.Fatalf("%s: a YAML block must start with # NAME, and a command must use it: %s", p.name, name)
			}
			if err := os.WriteFile(filepath.Join(home, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	w := newWorld(t, home, shared)
	for _, line := range preparation {
		w.run(line)
	}
	return home
}

func TestEveryCommandLineRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("runs some 200 command lines")
	}
	pages := append(markdownPages(t), helpPages()...)
	shared := sharedEnvironment(t)
	prepared := prepare(t, shared, pages)
	for line := range onlyParsed {
		if !slices.ContainsFunc(pages, func(p *page) bool { return slices.Contains(p.commands, line) }) {
			t.Errorf("no page has %s", line)
		}
	}
	for _, p := range pages {
		lines := slices.DeleteFunc(p.commands, func(line string) bool {
			return notStrides.MatchString(line) ||
				slices.Contains(forMaintainers, p.name) && !runsStride.MatchString(line)
		})
		if len(lines) == 0 {
			continue
		}
		t.Run(filepath.Base(p.name), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, t.TempDir(), shared)
			if err := os.CopyFS(w.home, os.DirFS(prepared)); err != nil {
				t.Fatal(err)
			}
			for _, line := range lines {
				if onlyParsed[line] != "" || needsACluster(line) {
					parse(t, line)
				} else {
					w.run(line)
				}
			}
		})
	}
}
