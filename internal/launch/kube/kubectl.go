// Package kube runs pods on a Kubernetes cluster through the user's kubectl, so that the site's logins work.
//
// A Template gives each node's pod (template.go). A Run creates the pods, waits for them and removes them
// (run.go, await.go), and says why one does not start (obstacle.go).
package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"stride/internal/spec"
)

const (
	// maxCalls bounds the kubectl processes that work for a moment, and so the load on the API server.
	maxCalls = 8
	// callTimeout is the API server's own limit on a request.
	callTimeout = time.Minute
	// maxComplaint bounds how much of kubectl's output an error quotes.
	maxComplaint = 700
)

// Kubectl runs kubectl with the user's words, which choose the cluster and the namespace.
type Kubectl struct {
	args   []string
	places chan struct{}
}

// NewKubectl takes the words that go before each command.
func NewKubectl(args []string) Kubectl {
	return Kubectl{args: args, places: make(chan struct{}, maxCalls)}
}

// Command is a whole command line.
func (k Kubectl) Command(words ...string) []string {
	return slices.Concat([]string{"kubectl"}, k.args, words)
}

// call runs a command once it is its turn, and returns its output. task completes "cannot ..." in an error.
func (k Kubectl) call(ctx context.Context, task string, input []byte, words ...string) ([]byte, error) {
	select {
	case k.places <- struct{}{}:
		defer func() { <-k.places }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return k.callNow(ctx, task, input, words...)
}

func (k Kubectl) callNow(ctx context.Context, task string, input []byte, words ...string) ([]byte, error) {
	late := fmt.Errorf("cannot %s: kubectl had no answer in %v; %s", task, callTimeout, reachFix)
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, late)
	defer cancel()
	argv := k.Command(words...)
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Stdin = bytes.NewReader(input)
	command.WaitDelay = time.Second
	// A session of its own keeps the terminal's Ctrl-C from it.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	output, err := command.Output()
	failed, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return output, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !ran:
		return nil, fmt.Errorf("cannot %s: %w; install kubectl, or choose another launcher with --launch", task, err)
	}
	return nil, Explain(task, string(failed.Stderr))
}

// list gets the objects of one kind. words select among them.
func list[T any](ctx context.Context, k Kubectl, kind string, words ...string) ([]T, error) {
	output, err := k.call(ctx, "list the "+kind, nil, append([]string{"get", kind, "--output=json"}, words...)...)
	if err != nil {
		return nil, err
	}
	var found struct{ Items []T }
	if err := json.Unmarshal(output, &found); err != nil {
		return nil, fmt.Errorf("cannot read kubectl's list of the %s (%w); check --launch-arg", kind, err)
	}
	return found.Items, nil
}

const reachFix = "check that kubectl reaches the cluster from here, with the same --launch-arg"

// refusals are the ways in which a command can be the user's mistake. The first that fits gives the fix.
var refusals = []struct {
	words *regexp.Regexp
	fix   string
}{
	{
		regexp.MustCompile(`violates PodSecurity`),
		"a pod needs IPC_LOCK to register memory, so use a namespace with the label " +
			"pod-security.kubernetes.io/enforce=privileged (--launch-arg=--namespace=NAME), " +
			"or give a --pod-template whose container meets this namespace's level",
	},
	{
		regexp.MustCompile(`exceeded quota`),
		"choose fewer nodes, or have the quota raised; kubectl describe quota shows what is left",
	},
	{
		regexp.MustCompile(`failed quota`),
		"the namespace's quota needs those amounts; give them with --pod-resource, as in cpu=4,memory=8Gi",
	},
	{
		regexp.MustCompile(`cannot \w+ resource`),
		"ask the cluster's administrator for the rights in packaging/kubernetes/rights.yaml",
	},
	{
		regexp.MustCompile(`namespaces? .* not found|is being terminated|the namespace from the provided`),
		"name a namespace that exists with --launch-arg=--namespace=NAME, or in the kubeconfig",
	},
	{
		regexp.MustCompile(`(?i)unable to parse requirement|unable to find .* that match label`),
		"write --selector as kubectl takes it, such as pool=gpu or 'zone in (a,b)'",
	},
	{
		regexp.MustCompile(`is invalid|\(Invalid\)|error when creating.*(forbidden|denied|cannot be handled)|` +
			`error validating data|strict decoding`),
		"check --pod-template and the other pod flags; --dry-run shows the manifests",
	},
	{
		regexp.MustCompile(
			`(?i)unknown (flag|command|shorthand)|flags cannot be placed|context .*(not exist|not found)|` +
				`invalid (namespace|argument|configuration)|no such file|error loading config|logged in|Unauthorized`,
		),
		"check the kubeconfig and --launch-arg, which passes one word at a time, as in --launch-arg=--context=NAME",
	},
}

// chatter matches kubectl's warnings, and its log, which may quote what was sent.
var chatter = regexp.MustCompile(`^(Warning: |[IWEF]\d{4} |\s)`)

// padding matches the parts of a complaint that are of no use to stride's user.
var padding = regexp.MustCompile(`^error: |error (when creating|validating) "STDIN": |; if you choose to ignore.*`)

// Explain turns what a failed kubectl printed into an error with a fix. The user's mistakes are a *spec.Error.
func Explain(task, printed string) error {
	complaint := "kubectl failed, and did not say why"
	found := false
	for line := range strings.Lines(printed) {
		switch {
		case chatter.MatchString(line):
		case !found:
			complaint = strings.TrimSpace(line)
			found = true
		case strings.HasPrefix(line, "* "): // one of several invalid fields
			complaint += " " + strings.TrimSpace(line)
		}
	}
	quoted := padding.ReplaceAllString(complaint, "")
	message := fmt.Sprintf("cannot %s: %.*s", task, maxComplaint, quoted)
	for _, refusal := range refusals {
		if refusal.words.MatchString(complaint) {
			return &spec.Error{Reason: message + "; " + refusal.fix}
		}
	}
	return errors.New(message + "; " + reachFix)
}
