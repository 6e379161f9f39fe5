package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stride/internal/control"
	"stride/internal/fabric/hostlist"
	"stride/internal/spec"
)

const (
	// The pause between two looks at the pods doubles from firstPause to longestPause.
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
	// reminderAfter is how long the user waits for pods before being told why.
	reminderAfter = 10 * time.Second
)

// idleWarnings are events that the pod's status tells better, or that hold up no pod.
var idleWarnings = []string{"FailedScheduling", "DNSConfigForming", "MissingClusterDNS"}

// sleep pauses, and returns the next pause.
func sleep(ctx context.Context, pause time.Duration) time.Duration {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return min(2*pause, longestPause)
}

// Await waits until each pod runs or is known not to. It returns, for each, nil or a failure that concerns its
// node alone. Whatever else keeps a pod from a healthy node fails them all, so that such a node is never listed as bad.
func (r *Run) Await(ctx context.Context, placements []Placement) ([]error, error) {
	began := time.Now()
	reminded := false
	for pause := firstPause; ; pause = sleep(ctx, pause) {
		overdue := time.Since(began) >= r.Wait
		reminds := !reminded && time.Since(began) >= reminderAfter
		obstacles, err := r.look(ctx, placements, overdue || reminds)
		_, refused := errors.AsType[*spec.Error](err)
		mayPass := !refused && !overdue && ctx.Err() == nil
		if err != nil && mayPass {
			continue
		}
		if err != nil {
			return nil, err
		}
		settled := func(o *obstacle) bool { return o.lasts || overdue }
		blaming := func(who culprit) string {
			return describe(placements, obstacles, func(o *obstacle) bool { return settled(o) && o.blames == who })
		}
		if text := blaming(theUser); text != "" {
			return nil, &spec.Error{Reason: "no pod runs on " + text}
		}
		if text := blaming(nobody); text != "" {
			return nil, errors.New("no pod runs on " + text)
		}
		pending := describe(placements, obstacles, func(o *obstacle) bool { return !settled(o) })
		if pending == "" {
			return failuresOf(obstacles), nil
		}
		if reminds {
			r.Notice("still waiting for " + pending)
			reminded = true
		}
	}
}

// look gives each pod's obstacle, which is nil if it runs, and notes its address. Events tell more, and cost a
// second call.
func (r *Run) look(ctx context.Context, placements []Placement, withEvents bool) ([]*obstacle, error) {
	if len(placements) == 0 {
		return nil, nil
	}
	var narrowed []string
	if len(placements) == 1 {
		narrowed = []string{"--field-selector=metadata.name=" + placements[0].Pod}
	}
	pods, err := r.listPods(ctx, narrowed...)
	if err != nil {
		return nil, err
	}
	warnings := map[string]event{}
	if withEvents {
		// Without them, the pods' own status must do.
		events, _ := list[event](ctx, r.Kubectl, "events", "--field-selector=type=Warning,involvedObject.kind=Pod")
		for _, e := range events {
			if !slices.Contains(idleWarnings, e.Reason) {
				warnings[e.InvolvedObject.Name] = e
			}
		}
	}
	most := mostDevices(placements)
	obstacles := make([]*obstacle, len(placements))
	for i, placement := range placements {
		seen := sighting{
			pod: pods[placement.Pod], node: placement.Node, warning: warnings[placement.Pod],
			container: r.Template.container, most: most,
		}
		obstacles[i] = seen.obstacle()
		if seen.pod != nil {
			placements[i].Address = seen.pod.Status.PodIP
		}
	}
	return obstacles, nil
}

// describe names the nodes whose obstacles are picked, and gives the first of those. It is empty if there are none.
func describe(placements []Placement, obstacles []*obstacle, picks func(*obstacle) bool) string {
	var nodes []string
	first := ""
	for i, o := range obstacles {
		if o == nil || !picks(o) {
			continue
		}
		if nodes == nil {
			first = o.text
		}
		nodes = append(nodes, placements[i].Node.Metadata.Name)
	}
	switch len(nodes) {
	case 0:
		return ""
	case 1:
		return nodes[0] + ": " + first
	}
	return fmt.Sprintf("%s; %s: %s", hostlist.Brief(nodes), nodes[0], first)
}

func failuresOf(obstacles []*obstacle) []error {
	failures := make([]error, len(obstacles))
	for i, o := range obstacles {
		switch {
		case o == nil:
		case o.blames == theAdministrator:
			failures[i] = &control.Error{Cause: control.Withheld, Message: o.text}
		case o.blames == theNode:
			failures[i] = &control.Error{Cause: control.HostLost, Message: o.text}
		default:
			failures[i] = &control.Error{Cause: control.Usage, Message: o.text}
		}
	}
	return failures
}

// Excuses says, by placement, why the cluster took pods from nodes that are well. It also deletes the pods of a
// node that has died, which is no excuse.
func (r *Run) Excuses(ctx context.Context, placements []Placement) map[int]string {
	excuses := map[int]string{}
	obstacles, err := r.look(ctx, placements, false)
	if err != nil {
		// The agents may have been lost with the API server, which carried their connections.
		for i := range placements {
			excuses[i] = fmt.Sprintf("its agent was lost, and the cluster does not say why (%v)", err)
		}
		return excuses
	}
	for i, o := range obstacles {
		if o == nil || !o.lasts || o.blames != nobody && o.blames != theUser {
			continue
		}
		nodes, err := r.Kubectl.Nodes(ctx, []string{placements[i].Node.Metadata.Name})
		if err != nil || nodes[0].NotReady() == nil {
			excuses[i] = o.text
		}
	}
	return excuses
}

// ExplainLosses tells the user of pods that the cluster ended. Their agents could only be seen to vanish.
func (r *Run) ExplainLosses(placements []Placement) {
	ctx, cancel := context.WithTimeout(context.Background(), longestPause)
	defer cancel()
	obstacles, err := r.look(ctx, placements, false)
	if text := describe(placements, obstacles, func(o *obstacle) bool { return o.lasts }); err == nil && text != "" {
		r.Notice("lost the agent on " + text)
	}
}
