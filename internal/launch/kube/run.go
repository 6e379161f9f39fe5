package kube

// A run's pods and its Secret belong to a Job that has no pods of its own. That Job is a lease: stride keeps
// putting off its deadline, and once it fails to, the cluster deletes the Job and all that belongs to it.
// So a run may last for weeks, and a killed one leaves nothing, not even a pod that never started.

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.yaml.in/yaml/v4"
	"golang.org/x/sync/errgroup"

	"stride/internal/control"
	"stride/internal/fabric/hostlist"
)

const (
	// shortestLease leaves room for a few slow renewals, of which there are renewalsPerLease.
	shortestLease    = 20 * time.Second
	renewalsPerLease = 4
	// removalTimeout fits in the time that an interrupted stride takes to end.
	removalTimeout = 12 * time.Second
	// podsPerCall keeps a call well within its timeout, since kubectl creates its objects in turn.
	podsPerCall = 32

	// Agents listen on a port that is drawn for the run, since pods on the host's network share their ports.
	// The range lies below those of node ports and of outgoing connections.
	firstPort, ports = 20000, 10000

	runLabel = "stride-run"
	// unchecked spares kubectl the cluster's schemas. A misspelt key has shown in the Job, which holds the same pod.
	unchecked = "--validate=false"
)

// Config says how to run pods.
type Config struct {
	Kubectl  Kubectl
	Template *Template
	// Command gives the command line of an agent that listens on a port.
	Command func(port string) []string
	// Wait is how long a pod gets to start.
	Wait time.Duration
	// Notice receives what the user should know, a line at a time.
	Notice func(line string)
}

// Run is the objects of one run. Its methods are safe from many goroutines once Create has returned.
type Run struct {
	Config
	// Token admits the coordinator to the agents, which listen on Port.
	Token, Port string

	name string
	// uid is the Job's, and is empty until that exists.
	uid   string
	began time.Time
	// pods counts the names that have been given out.
	pods         atomic.Int64
	stopRenewing context.CancelFunc
	renewing     sync.WaitGroup
}

// Placement is a pod and its node.
type Placement struct {
	Pod  string
	Node Node
	// Address is the pod's. Await sets it.
	Address string
}

// NewRun names a run, and creates nothing.
func NewRun(config Config) *Run {
	const idLength = 10
	return &Run{
		Config: config,
		Token:  control.NewSecret(),
		Port:   strconv.Itoa(firstPort + mathrand.IntN(ports)),
		name:   "stride-" + strings.ToLower(rand.Text()[:idLength]),
	}
}

// leaseOf is how long the objects outlast the last renewal.
func leaseOf(wait time.Duration) time.Duration { return max(2*wait, shortestLease) }

// deadlineAfter is the Job's activeDeadlineSeconds, which count from its start.
func (r *Run) deadlineAfter(elapsed time.Duration) int {
	return int((elapsed + leaseOf(r.Wait)).Seconds())
}

// manifest adds to an object what all of the run's have.
func (r *Run) manifest(version, kind, name string, body object) object {
	var e editor
	metadata := e.at(body, "metadata")
	metadata["name"] = name
	if r.Template.Namespace != "" {
		metadata["namespace"] = r.Template.Namespace
	}
	maps.Copy(e.at(metadata, "labels"), object{"app.kubernetes.io/managed-by": "stride", runLabel: r.name})
	if r.uid != "" {
		metadata["ownerReferences"] = []any{
			object{"apiVersion": "batch/v1", "kind": "Job", "name": r.name, "uid": r.uid},
		}
	}
	body["apiVersion"] = version
	body["kind"] = kind
	return body
}

func (r *Run) jobManifest() object {
	return r.manifest("batch/v1", "Job", r.name, object{"spec": object{
		"parallelism":             0,
		"activeDeadlineSeconds":   r.deadlineAfter(0),
		"ttlSecondsAfterFinished": 0,
		// It is never run, but must pass the policies that the pods do.
		"template": r.Template.pod(r.Command(r.Port), r.name, ""),
	}})
}

func (r *Run) secretManifest(token string) object {
	return r.manifest("v1", "Secret", r.name, object{"immutable": true, "stringData": object{secretKey: token}})
}

func (r *Run) podManifest(name, node string) object {
	return r.manifest("v1", "Pod", name, r.Template.pod(r.Command(r.Port), r.name, node))
}

func (r *Run) newPodName() string { return fmt.Sprint(r.name, "-", r.pods.Add(1)) }

// Print writes the manifests of a run on these nodes.
func (r *Run) Print(w io.Writer, nodes []string) error {
	const heading = "# A real run draws other names and a token, and makes the Job the owner of the rest.\n" +
		"# The Job runs nothing: when stride stops putting off its deadline, the cluster deletes them all.\n"
	if _, err := io.WriteString(w, heading); err != nil {
		return err
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	// No agent takes so short a token.
	err := cmp.Or(encoder.Encode(r.jobManifest()), encoder.Encode(r.secretManifest("(withheld)")))
	for _, node := range nodes {
		err = cmp.Or(err, encoder.Encode(r.podManifest(r.newPodName(), strings.ToLower(node))))
	}
	return cmp.Or(err, encoder.Close())
}

// create sends the manifests on standard input, which no other user can read.
func (r *Run) create(ctx context.Context, task string, manifests []object, words ...string) ([]byte, error) {
	var input bytes.Buffer
	for _, manifest := range manifests {
		if err := json.NewEncoder(&input).Encode(manifest); err != nil {
			return nil, err
		}
	}
	return r.Kubectl.call(ctx, task, input.Bytes(), append([]string{"create", "--filename=-"}, words...)...)
}

// Create makes the Job and the Secret. Call Remove even after an error.
func (r *Run) Create(ctx context.Context) error {
	r.began = time.Now()
	// If Ctrl-C cut this short, Remove could come before the Job.
	output, err := r.create(context.WithoutCancel(ctx), "create the Job that owns the pods",
		[]object{r.jobManifest()}, "--output=json")
	if err != nil {
		return err
	}
	var job struct{ Metadata metadata }
	if err := json.Unmarshal(output, &job); err != nil || job.Metadata.UID == "" {
		return fmt.Errorf("kubectl did not show the Job %s that it made; check --launch-arg", r.name)
	}
	r.uid = job.Metadata.UID
	// Without the right to renew, the run would lose its pods halfway.
	if err := r.renew(ctx); err != nil {
		return err
	}
	var renewals context.Context
	renewals, r.stopRenewing = context.WithCancel(context.WithoutCancel(ctx))
	r.renewing.Go(func() { r.keepRenewing(renewals) })
	_, err = r.create(ctx, "create the token's Secret", []object{r.secretManifest(r.Token)}, unchecked)
	return err
}

func (r *Run) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaseOf(r.Wait)/2)
	defer cancel()
	// Only the wall clock runs while a laptop sleeps, and only the other never steps back.
	elapsed := max(time.Since(r.began), time.Since(r.began.Round(0)))
	patch := fmt.Sprintf(`--patch={"spec":{"activeDeadlineSeconds":%d}}`, r.deadlineAfter(elapsed))
	_, err := r.Kubectl.callNow(ctx, "put off the deadline of the Job that owns the pods", nil,
		"patch", "jobs.batch", r.name, "--type=merge", patch)
	return err
}

func (r *Run) keepRenewing(ctx context.Context) {
	ticker := time.NewTicker(leaseOf(r.Wait) / renewalsPerLease)
	defer ticker.Stop()
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := r.renew(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
		case isNotFound(err):
			r.Notice(fmt.Sprintf("the Job %s has expired or was deleted, and this run's pods with it", r.name))
			return
		case !failing:
			r.Notice(fmt.Sprintf("the pods expire within %v unless this passes: %v", leaseOf(r.Wait), err))
		}
		failing = err != nil
	}
}

func isNotFound(err error) bool { return err != nil && strings.Contains(err.Error(), "(NotFound)") }

// Expired asks whether the Job has gone, so that the run can have no more pods.
func (r *Run) Expired(ctx context.Context) bool { return isNotFound(r.renew(ctx)) }

// CreatePods makes a pod for each node.
func (r *Run) CreatePods(ctx context.Context, nodes []Node) ([]Placement, error) {
	var placements []Placement
	for _, node := range nodes {
		placements = append(placements, Placement{Pod: r.newPodName(), Node: node})
	}
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(maxCalls)
	for some := range slices.Chunk(placements, podsPerCall) {
		calls.Go(func() error {
			var manifests []object
			for _, placement := range some {
				manifests = append(manifests, r.podManifest(placement.Pod, placement.Node.Metadata.Name))
			}
			_, err := r.create(ctx, "create the pods", manifests, unchecked)
			return err
		})
	}
	return placements, calls.Wait()
}

// DeletePod does not wait for the pod to go.
func (r *Run) DeletePod(ctx context.Context, name string) error {
	_, err := r.Kubectl.call(ctx, "delete a pod", nil, "delete", "pod", name, "--ignore-not-found", "--wait=false")
	return err
}

// listPods gives the run's pods by name.
func (r *Run) listPods(ctx context.Context, words ...string) (map[string]*pod, error) {
	pods, err := list[pod](ctx, r.Kubectl, "pods", append(words, "--selector="+runLabel+"="+r.name)...)
	byName := map[string]*pod{}
	for i := range pods {
		byName[pods[i].Metadata.Name] = &pods[i]
	}
	return byName, err
}

// Remove deletes the run's objects, and waits a while for its pods to go.
func (r *Run) Remove() {
	if r.stopRenewing != nil {
		r.stopRenewing()
		r.renewing.Wait()
	}
	if r.uid == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), removalTimeout)
	defer cancel()
	_, err := r.Kubectl.call(ctx, "delete this run's Job and Secret", nil,
		"delete", "jobs.batch/"+r.name, "secret/"+r.name, "--ignore-not-found", "--wait=false")
	if err != nil {
		r.Notice(fmt.Sprintf("what is left of %s expires within %v: %v", r.name, leaseOf(r.Wait), err))
		return
	}
	var left []string
	for pause := firstPause; ctx.Err() == nil; pause = sleep(ctx, pause) {
		pods, err := r.listPods(ctx)
		if err != nil {
			break
		}
		if len(pods) == 0 {
			return
		}
		left = slices.Sorted(maps.Keys(pods))
	}
	if left != nil {
		r.Notice("the cluster is still removing " + hostlist.Brief(left))
	}
}
