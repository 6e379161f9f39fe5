package kube

// The parts of Kubernetes' objects that stride reads, and the lookup of nodes and of a DaemonSet's pods.

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"stride/internal/fabric/hostlist"
	"stride/internal/spec"
)

type metadata struct {
	Name, UID         string
	Labels            map[string]string
	DeletionTimestamp string
	OwnerReferences   []owner
}

type owner struct{ Kind, Name string }

type condition struct{ Type, Status, Reason, Message string }

func conditionOf(conditions []condition, kind string) condition {
	for _, c := range conditions {
		if c.Type == kind {
			return c
		}
	}
	return condition{}
}

// Node is a host as the cluster knows it.
type Node struct {
	Metadata metadata
	Spec     struct {
		Unschedulable bool
		Taints        []taint
	}
	Status struct {
		Allocatable map[string]quantity
		Conditions  []condition
	}
}

// quantity is an amount as the API server writes it, such as 500m, 1k or 8Gi.
type quantity string

var multiples = map[string]float64{
	"": 1, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15,
	"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50,
}

// value is 0 for the empty quantity.
func (q quantity) value() float64 {
	digits := strings.TrimRight(string(q), "mkKMGTPi")
	number, _ := strconv.ParseFloat(digits, 64)
	return number * multiples[string(q[len(digits):])]
}

type taint struct{ Key, Value, Effect string }

type toleration struct{ Key, Operator, Value, Effect string }

func (t toleration) covers(taint taint) bool {
	fitsKey := t.Key == "" || t.Key == taint.Key
	fitsValue := t.Operator == "Exists" || t.Value == taint.Value
	fitsEffect := t.Effect == "" || t.Effect == taint.Effect
	return fitsKey && fitsValue && fitsEffect
}

type pod struct {
	Metadata metadata
	Spec     struct {
		NodeName    string
		Tolerations []toleration
		Containers  []struct {
			Resources struct{ Requests map[string]quantity }
		}
	}
	Status struct {
		Phase, Reason, Message, PodIP            string
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

type containerStatus struct {
	Name, Image string
	State       struct {
		Running             *struct{}
		Waiting, Terminated *containerState
	}
}

type containerState struct {
	Reason, Message string
	ExitCode        int
}

type event struct {
	InvolvedObject  struct{ Name string }
	Reason, Message string
}

// Select gives the names of the nodes that have some labels, with node2 before node10.
func (k Kubectl) Select(ctx context.Context, selector string) ([]string, error) {
	nodes, err := list[Node](ctx, k, "nodes", "--selector="+selector)
	if err != nil {
		return nil, err
	}
	if len(nodes) == 0 {
		reason := fmt.Sprintf("no node matches %.100q; kubectl get nodes --show-labels lists their labels", selector)
		return nil, &spec.Error{Option: "selector", Reason: reason}
	}
	var names []string
	for _, node := range nodes {
		names = append(names, node.Metadata.Name)
	}
	return hostlist.Expand(hostlist.Compress(names))
}

// Nodes finds the nodes with these names. A name that no node has is the user's mistake.
func (k Kubectl) Nodes(ctx context.Context, names []string) ([]Node, error) {
	var narrowed []string
	if len(names) == 1 {
		narrowed = []string{"--field-selector=metadata.name=" + names[0]}
	}
	all, err := list[Node](ctx, k, "nodes", narrowed...)
	if err != nil {
		return nil, err
	}
	byName := map[string]Node{}
	for _, node := range all {
		byName[node.Metadata.Name] = node
	}
	var nodes []Node
	var unknown []string
	for _, name := range names {
		node, found := byName[strings.ToLower(name)]
		if !found {
			unknown = append(unknown, name)
		}
		nodes = append(nodes, node)
	}
	if unknown == nil {
		return nodes, nil
	}
	reason := "the cluster has no node called " + hostlist.Brief(unknown)
	if len(all) > 0 {
		reason += "; the nearest name is " + spec.Nearest(unknown[0], slices.Sorted(maps.Keys(byName)))
	}
	return nil, &spec.Error{Reason: reason + "; use the names that kubectl get nodes shows"}
}

// DaemonSetAddresses gives the addresses of a DaemonSet's pods by their nodes: on one node, or on all if that is empty.
func (k Kubectl) DaemonSetAddresses(ctx context.Context, name, node string) (map[string]string, error) {
	var narrowed []string
	if node != "" {
		narrowed = []string{"--field-selector=spec.nodeName=" + node}
	}
	pods, err := list[pod](ctx, k, "pods", narrowed...)
	if err != nil {
		return nil, err
	}
	addresses := map[string]string{}
	exists := false
	for _, p := range pods {
		if !slices.Contains(p.Metadata.OwnerReferences, owner{Kind: "DaemonSet", Name: name}) {
			continue
		}
		exists = true
		// The address of a pod that has ended may already be another's.
		if p.Status.Phase == "Running" && p.Metadata.DeletionTimestamp == "" {
			addresses[p.Spec.NodeName] = p.Status.PodIP
		}
	}
	if !exists && node == "" {
		reason := fmt.Sprintf("this namespace has no pod of a DaemonSet called %.100q; check kubectl get daemonsets, "+
			"and the namespace (--launch-arg=--namespace=NAME)", name)
		return nil, &spec.Error{Option: "daemonset", Reason: reason}
	}
	return addresses, nil
}
