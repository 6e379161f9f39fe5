package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"stride/internal/control"
	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

const (
	// AddressVariable is the environment variable that gives an agent its pod's address.
	AddressVariable = "STRIDE_POD_IP"

	containerName      = "stride"
	networksAnnotation = "k8s.v1.cni.cncf.io/networks"
	secretKey          = "token"
	// gracePeriodSeconds is ample for an agent, which has nothing to save.
	gracePeriodSeconds = 5
)

// PodOptions are the user's choices for the pods. The others apply on top of the template.
type PodOptions struct {
	Image string
	// Resources holds NAME or NAME=AMOUNT.
	Resources []string
	// Network is the value of Multus' annotation.
	Network string
	// TemplateFile may be empty.
	TemplateFile string
}

// object is a manifest, or a part of one. It reaches kubectl only through an encoder, so text stays text.
type object = map[string]any

// Template is what all pods have in common.
type Template struct {
	// Namespace is the one that the user's file names, or empty.
	Namespace string

	options PodOptions
	// metadata and spec are the user's, and may be nil.
	metadata, spec *tree.Node
	// claimed lists the labels by which a controller would take stride's pods for its own.
	claimed []string
	// container is the name of the one that runs the agent.
	container string
}

// NewTemplate reads the user's file, if there is one. Every error is a *spec.Error.
func NewTemplate(options PodOptions) (*Template, error) {
	t := &Template{options: options}
	if options.TemplateFile != "" {
		root, err := tree.Read(options.TemplateFile, textfile.PodTemplate)
		if err == nil {
			err = t.take(root)
		}
		if err != nil {
			return nil, &spec.Error{Option: "pod-template", Reason: err.Error()}
		}
	}
	return t, t.check()
}

// take finds the pod in a Pod, a PodTemplate, a workload such as a DaemonSet, or a pod's spec by itself.
func (t *Template) take(root *tree.Node) error {
	if root.Kind != tree.Map {
		return root.Errorf("expected a Pod's manifest, found %v", root.Kind)
	}
	kind := root.Get("kind")
	isKind := func(name string) bool { return strings.EqualFold(name, kind.Text) }
	if kind != nil && !slices.ContainsFunc(kindsWithPods, isKind) {
		return kind.Errorf("%.40q is not one of %s", kind.Text, strings.Join(kindsWithPods, ", "))
	}
	isWhole := func(key string) bool { return root.Get(key) != nil }
	wholeKeys := []string{"apiVersion", "kind", "metadata", "spec", "template", "status"}
	if !slices.ContainsFunc(wholeKeys, isWhole) {
		t.spec = root
		return nil
	}
	if _, err := root.Fields(wholeKeys...); err != nil {
		return err
	}
	if namespace := root.Get("metadata").Get("namespace"); namespace != nil {
		t.Namespace = namespace.Text
	}
	pod := cmp.Or(root.Get("spec").Get("template"), root.Get("template"), root)
	if _, err := pod.Fields(wholeKeys...); err != nil {
		return err
	}
	t.metadata = pod.Get("metadata")
	t.claimed = claimedLabels(root, t.metadata)
	t.spec = pod.Get("spec")
	if t.spec == nil || t.spec.Kind != tree.Map {
		return cmp.Or(t.spec, pod).Errorf("a pod needs a spec, with keys such as containers or tolerations")
	}
	return nil
}

// claimedLabels are those that a workload selects by, or all those of a pod that has an owner.
func claimedLabels(root, podMetadata *tree.Node) (keys []string) {
	childrenOf := func(node *tree.Node) []*tree.Node { return cmp.Or(node, new(tree.Node)).Children }
	selector := root.Get("spec").Get("selector")
	labels := selector.Get("matchLabels")
	if podMetadata.Get("ownerReferences") != nil {
		labels = podMetadata.Get("labels")
	}
	for _, label := range childrenOf(labels) {
		keys = append(keys, label.Key)
	}
	for _, expression := range childrenOf(selector.Get("matchExpressions")) {
		if key := expression.Get("key"); key != nil {
			keys = append(keys, key.Text)
		}
	}
	return keys
}

var kindsWithPods = []string{"Pod", "PodTemplate", "DaemonSet", "Deployment", "StatefulSet", "Job"}

// check builds a pod, so that a mistake shows before the cluster is asked for anything.
func (t *Template) check() error {
	for _, resource := range t.options.Resources {
		name, amount, hasAmount := strings.Cut(resource, "=")
		if strings.TrimSpace(name) == "" || hasAmount && strings.TrimSpace(amount) == "" {
			reason := fmt.Sprintf("%.60q is no NAME or NAME=AMOUNT, such as rdma/hca_shared or memory=8Gi", resource)
			return &spec.Error{Option: "pod-resource", Reason: reason}
		}
	}
	var e editor
	pod, container := t.build(&e, nil, "")
	pin(&e, e.at(pod, "spec"), "")
	t.container, _ = container["name"].(string)
	encoded, err := json.Marshal(pod)
	if err == nil && len(encoded) > 2*textfile.PodTemplate.MaxBytes {
		err = errors.New("its aliases make it too large for a pod")
	}
	if err := cmp.Or(e.mistake, err); err != nil {
		return &spec.Error{Option: "pod-template", Reason: fmt.Sprintf("%s: %v", t.options.TemplateFile, err)}
	}
	if image, _ := container["image"].(string); image == "" {
		return &spec.Error{Reason: "the pods need an image that holds stride; give --image, or a --pod-template " +
			"that names one. packaging/Containerfile builds it"}
	}
	return nil
}

// pod gives a pod's metadata and spec. It runs command with the token in a Secret, on any node if node is empty.
func (t *Template) pod(command []string, secret, node string) object {
	var e editor // check has seen its mistakes
	pod, _ := t.build(&e, command, secret)
	if node != "" {
		pin(&e, e.at(pod, "spec"), node)
	}
	return pod
}

func (t *Template) build(e *editor, command []string, secret string) (pod, container object) {
	pod = object{
		"metadata": object{
			"labels":      valueOf(t.metadata.Get("labels")),
			"annotations": valueOf(t.metadata.Get("annotations")),
		},
		"spec": valueOf(t.spec),
	}
	labels := e.at(pod, "metadata", "labels")
	for _, key := range t.claimed {
		delete(labels, key)
	}
	annotations := e.at(pod, "metadata", "annotations")
	if t.options.Network != "" {
		annotations[networksAnnotation] = t.options.Network
	}
	if len(annotations) == 0 {
		delete(e.at(pod, "metadata"), "annotations")
	}

	podSpec := e.at(pod, "spec")
	podSpec["restartPolicy"] = "Never"
	delete(podSpec, "nodeName")
	setDefault(podSpec, "automountServiceAccountToken", false)
	setDefault(podSpec, "enableServiceLinks", false)
	setDefault(podSpec, "terminationGracePeriodSeconds", gracePeriodSeconds)

	container = agentContainer(e, podSpec)
	if t.options.Image != "" {
		container["image"] = t.options.Image
	}
	for _, resource := range t.options.Resources {
		name, amount, _ := strings.Cut(resource, "=")
		name = strings.TrimSpace(name)
		e.at(container, "resources", "limits")[name] = cmp.Or(strings.TrimSpace(amount), "1")
		// A request that is left out equals its limit.
		if requests, given := e.at(container, "resources")["requests"].(object); given {
			delete(requests, name)
		}
	}
	runAgent(e, container, command, secret)
	return pod, container
}

// agentContainer is the one called stride, or else the first. A spec with none gets stride's own.
func agentContainer(e *editor, podSpec object) object {
	containers := e.listAt(podSpec, "containers")
	if len(containers) == 0 {
		// Registering memory takes IPC_LOCK, since a pod cannot raise its limit on locked memory.
		capabilities := object{"drop": []any{"ALL"}, "add": []any{"IPC_LOCK"}}
		containers = []object{{"securityContext": object{"capabilities": capabilities}}}
		podSpec["containers"] = containers
	}
	named := slices.IndexFunc(containers, func(c object) bool { return c["name"] == containerName })
	container := containers[max(named, 0)]
	setDefault(container, "name", containerName)
	return container
}

// runAgent replaces what the container ran, and the probes of that.
func runAgent(e *editor, container object, command []string, secret string) {
	for _, key := range []string{"args", "livenessProbe", "readinessProbe", "startupProbe"} {
		delete(container, key)
	}
	var words []string
	for _, word := range command {
		// The kubelet would expand $(NAME).
		words = append(words, strings.ReplaceAll(word, "$", "$$"))
	}
	container["command"] = words
	container["terminationMessagePolicy"] = "FallbackToLogsOnError"
	isOurs := func(v object) bool { return v["name"] == control.TokenVariable || v["name"] == AddressVariable }
	container["env"] = append(slices.DeleteFunc(e.listAt(container, "env"), isOurs),
		object{
			"name":      control.TokenVariable,
			"valueFrom": object{"secretKeyRef": object{"name": secret, "key": secretKey}},
		},
		object{"name": AddressVariable, "valueFrom": object{"fieldRef": object{"fieldPath": "status.podIP"}}},
	)
}

// pin holds a pod to one node as a DaemonSet does. Unlike nodeName, that leaves the scheduler to hand out
// devices and to respect taints.
func pin(e *editor, podSpec object, node string) {
	named := object{"key": "metadata.name", "operator": "In", "values": []any{node}}
	required := e.at(podSpec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
	// The terms are alternatives, so each must name the node.
	terms := e.listAt(required, "nodeSelectorTerms")
	if len(terms) == 0 {
		terms = []object{{}}
		required["nodeSelectorTerms"] = terms
	}
	for _, term := range terms {
		term["matchFields"] = []any{named}
	}
}

func setDefault(in object, key string, value any) {
	if in[key] == nil {
		in[key] = value
	}
}

// editor reaches into a user's manifest, and keeps the first place that has the wrong shape.
type editor struct{ mistake error }

// at gives the object under some keys, and makes those that are missing.
func (e *editor) at(in object, keys ...string) object {
	for _, key := range keys {
		setDefault(in, key, object{})
		inner, fits := in[key].(object)
		if !fits {
			e.mistake = cmp.Or(e.mistake, fmt.Errorf("%s must hold keys with values", key))
			return object{}
		}
		in = inner
	}
	return in
}

// listAt gives the objects that are listed under a key.
func (e *editor) listAt(in object, key string) (objects []object) {
	items, fits := in[key].([]any)
	for _, item := range items {
		if inner, isObject := item.(object); isObject {
			objects = append(objects, inner)
		}
	}
	if in[key] != nil && (!fits || len(objects) < len(items)) {
		e.mistake = cmp.Or(e.mistake, fmt.Errorf("%s must be a list, whose items start with - and hold keys", key))
	}
	return objects
}

// valueOf makes a copy of a node that may be edited.
func valueOf(node *tree.Node) any {
	switch {
	case node == nil || node.Kind == tree.Null:
		return nil
	case node.Kind == tree.Map:
		values := object{}
		for _, child := range node.Children {
			values[child.Key] = valueOf(child)
		}
		return values
	case node.Kind == tree.List:
		values := []any{}
		for _, child := range node.Children {
			values = append(values, valueOf(child))
		}
		return values
	}
	var value any
	if !node.IsString() && yaml.Unmarshal([]byte(node.Text), &value) == nil {
		switch value.(type) {
		case bool, int, float64:
			return value
		}
	}
	return node.Text
}
