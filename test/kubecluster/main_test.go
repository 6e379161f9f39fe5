package kubecluster_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	_ "stride/internal/cli" // so that go test's cache notices a change to the binary
	"stride/test/kubecluster"
	"stride/test/need"
)

// waitTimeout bounds each wait, generously, for a busy machine.
const waitTimeout = 5 * time.Minute

// cluster serves every test. It is nil where this machine cannot run one, and in the process that enters it.
var cluster *kubecluster.Cluster

// lacking names what this machine would need to run the cluster, or is empty.
func lacking() string {
	for _, name := range kubecluster.Programs {
		if _, err := exec.LookPath(name); err != nil {
			return "the program " + name + ", which scripts/setup ci installs"
		}
	}
	if kubecluster.Enter("true").Run() != nil {
		return "the right to make namespaces"
	}
	return ""
}

func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	switch {
	case kubecluster.Inside():
		err = startCluster()
	case !testing.Short() && lacking() == "":
		os.Exit(runInside())
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// runInside builds stride, and runs these tests again beside a cluster.
func runInside() int {
	bin, err := os.MkdirTemp("", "stride-")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(bin) }()
	if output, err := exec.Command("go", "build", "-ldflags=-s", "-o", bin, "stride/cmd/stride").
		CombinedOutput(); err != nil {
		log.Printf("%s%v", output, err)
		return 1
	}
	// The tests mostly wait.
	tests := kubecluster.Enter(append(os.Args, "-test.parallel=8")...)
	tests.Env = append(tests.Env, "PATH="+bin+":"+os.Getenv("PATH"), "STRIDE_TOKEN=")
	tests.Stdout = os.Stdout
	tests.Stderr = os.Stderr
	if tests.Run() != nil {
		return 1
	}
	return 0
}

func startCluster() (err error) {
	cluster, err = kubecluster.Start()
	for _, node := range []kubecluster.Node{
		{Name: "cordoned", Devices: "1k", Cordoned: true},
		{Name: "down", Devices: "1k", NotReady: true},
		{Name: "bare"},
		{Name: "mute", Devices: "1k", NoForwards: true},
		{Name: "tainted", Devices: "1k", Taint: "example.com/gpu"},
		{Name: "busy", Devices: "1"},
	} {
		if err == nil {
			err = cluster.AddNode(node)
		}
	}
	return err
}

// user has a namespace, a home and a history of its own.
type user struct {
	*testing.T
	home, namespace string
}

var namespaces atomic.Int64

func newUser(t *testing.T) *user {
	t.Helper()
	if testing.Short() {
		t.Skip("starts a Kubernetes control plane")
	}
	if cluster == nil {
		need.Missing(t, lacking())
	}
	t.Parallel()
	u := &user{T: t, home: t.TempDir(), namespace: fmt.Sprint("user", namespaces.Add(1))}
	if err := cluster.AddNamespace(u.namespace, nil); err != nil {
		t.Fatal(err)
	}
	return u
}

// process is a shell's command line. In it, $K launches on soft0 in the user's namespace, which is $NS.
type process struct {
	*exec.Cmd
	u            *user
	line, output string
}

func (u *user) start(line string) *process {
	u.Helper()
	ctx, cancel := context.WithTimeout(u.Context(), waitTimeout)
	u.Cleanup(cancel)
	output, err := os.CreateTemp(u.home, "output")
	if err != nil {
		u.Fatal(err)
	}
	defer func() { _ = output.Close() }()
	command := exec.CommandContext(ctx, "bash", "-eo", "pipefail", "-c", line)
	command.Dir = u.home
	packaging, _ := filepath.Abs("../../packaging/kubernetes")
	command.Env = append(
		os.Environ(),
		"HOME="+u.home,
		"XDG_CONFIG_HOME=",
		"XDG_DATA_HOME=",
		"NS="+u.namespace,
		"PACKAGING="+packaging,
		"K=--launch kubernetes --image stride --launch-arg=--namespace="+u.namespace+" -d soft0 --wait 3m",
	)
	command.Stdout = output
	command.Stderr = output
	if err := command.Start(); err != nil {
		u.Fatal(err)
	}
	return &process{Cmd: command, u: u, line: line, output: output.Name()}
}

func (p *process) printed() string {
	text, _ := os.ReadFile(p.output)
	return string(text)
}

// ends waits for the process. Its exit status must be one of the words of statuses, and its output match each pattern.
func (p *process) ends(statuses string, patterns ...string) string {
	p.u.Helper()
	_ = p.Wait() // the status says the same
	if !strings.Contains(" "+statuses+" ", fmt.Sprintf(" %d ", p.ProcessState.ExitCode())) {
		p.u.Fatalf("%s\n%v, and not %s:\n%s", p.line, p.ProcessState, statuses, p.printed())
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(strings.Join(strings.Fields(p.printed()), " ")) {
			p.u.Errorf("%s\nprints nothing like %s:\n%s", p.line, pattern, p.printed())
		}
	}
	return p.printed()
}

func (u *user) run(line, statuses string, patterns ...string) string {
	u.Helper()
	return u.start(line).ends(statuses, patterns...)
}

// until waits for a condition. shown gives what to print if it never holds.
func (u *user) until(what string, holds func() bool, shown func() string) {
	u.Helper()
	for giveUp := time.Now().Add(waitTimeout); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(giveUp) {
			u.Fatalf("waited in vain for %s:\n%s", what, shown())
		}
	}
}

// object is the little that the tests read of any kind.
type object struct {
	Metadata struct{ Name string }
	Spec     struct {
		NodeName              string
		ActiveDeadlineSeconds int
	}
	Status struct{ Phase string }
	Data   map[string][]byte
}

func (u *user) path(kind string) string {
	group := map[bool]string{false: "/api/v1", true: "/apis/batch/v1"}[kind == "jobs"]
	return group + "/namespaces/" + u.namespace + "/" + kind
}

func (u *user) list(kinds ...string) (all []object) {
	u.Helper()
	for _, kind := range kinds {
		var found struct{ Items []object }
		if err := cluster.Call("GET", u.path(kind), nil, &found); err != nil {
			u.Fatal(err)
		}
		all = append(all, found.Items...)
	}
	return all
}

func (u *user) everything() []object { return u.list("jobs", "secrets", "pods") }

func (u *user) untilPods(phase string, count int) {
	u.Helper()
	reached := func() bool {
		found := 0
		for _, pod := range u.list("pods") {
			if pod.Status.Phase == phase {
				found++
			}
		}
		return found == count
	}
	u.until(fmt.Sprint(count, " pods to be ", phase), reached, func() string { return fmt.Sprint(u.list("pods")) })
}

// nothingLeft needs the Job to be gone at once, so that it was stride that deleted it. A busy cluster may lag with the rest.
func (u *user) nothingLeft() {
	u.Helper()
	if jobs := u.list("jobs"); len(jobs) > 0 {
		u.Fatalf("stride left %v", jobs)
	}
	u.untilEmpty()
}

func (u *user) untilEmpty() {
	u.Helper()
	u.until(
		"an empty namespace",
		func() bool { return len(u.everything()) == 0 },
		func() string { return fmt.Sprint(u.everything()) },
	)
}
