package kube

// Why a pod does not run, who answers for that, and what to do about it.

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"stride/internal/control"
)

// culprit is who answers for an obstacle.
type culprit int

const (
	// nobody is for a cluster that is busy or slow.
	nobody culprit = iota
	theUser
	// theAdministrator has withheld the node. The run goes on without it, and does not blame it.
	theAdministrator
	theNode
	// theNodeUnlessAll is the user if the pods fail on every node.
	theNodeUnlessAll
)

// obstacle keeps a pod from running.
type obstacle struct {
	blames culprit
	// lasts is set where waiting will not help.
	lasts bool
	text  string
}

func lasting(blames culprit, format string, args ...any) *obstacle {
	return &obstacle{blames: blames, lasts: true, text: fmt.Sprintf(format, args...)}
}

func passing(blames culprit, format string, args ...any) *obstacle {
	return &obstacle{blames: blames, text: fmt.Sprintf(format, args...)}
}

// NotReady is an error for a node whose kubelet would neither start a pod nor let it go, or nil.
func (n Node) NotReady() error {
	ready := conditionOf(n.Status.Conditions, "Ready")
	if ready.Status == "True" {
		return nil
	}
	message := fmt.Sprintf("the node is not Ready (%s); see kubectl describe node %s",
		quote(cmp.Or(ready.Message, "its kubelet has not reported")), n.Metadata.Name)
	return &control.Error{Cause: control.HostLost, Message: message}
}

// sighting is what is known of one pod.
type sighting struct {
	// pod is nil if it has gone.
	pod  *pod
	node Node
	// warning is the last event that is one, if there is any.
	warning event
	// container is the name of the agent's.
	container string
	// most holds the largest amount of each device that any chosen node has.
	most map[string]quantity
}

// obstacle is nil if the agent runs.
func (s sighting) obstacle() *obstacle {
	if s.pod == nil || s.pod.Metadata.DeletionTimestamp != "" {
		return lasting(
			nobody,
			"its pod was deleted, as by a drain or for a pod of higher priority; see kubectl get events",
		)
	}
	status := s.pod.Status
	if status.Phase == "Failed" && status.Reason != "" {
		blames := theNode
		switch {
		case strings.HasPrefix(status.Reason, "OutOf"), status.Reason == "Preempting": // another pod took the room
			blames = nobody
		case slices.Contains(ownDoings, status.Reason), ownLimit.MatchString(status.Message):
			blames = theUser
		}
		return lasting(blames, "the kubelet ended its pod (%s: %s); see kubectl describe node %s",
			status.Reason, quote(status.Message), s.node.Metadata.Name)
	}
	if s.pod.Spec.NodeName == "" {
		return s.unscheduled()
	}
	// Sidecars neither hold the agent up nor stand for it.
	isSidecar := func(c containerStatus) bool { return c.Name != s.container }
	agent := slices.DeleteFunc(slices.Clone(status.ContainerStatuses), isSidecar)
	runs := status.Phase == "Running"
	if len(agent) > 0 {
		runs = agent[0].State.Running != nil
	}
	if runs {
		return nil
	}
	for _, container := range slices.Concat(status.InitContainerStatuses, agent) {
		if found := s.stuck(container); found != nil {
			return found
		}
	}
	lackedNetwork := s.warning.Reason == "FailedCreatePodSandBox"
	hasNetwork := conditionOf(status.Conditions, "PodReadyToStartContainers").Status == "True"
	switch {
	case lackedNetwork && !hasNetwork:
		return passing(theNodeUnlessAll, "its pod gets no network (%s); check --pod-network against "+
			"kubectl get network-attachment-definitions, and the node's network plugins", quote(s.warning.Message))
	case s.warning.Reason != "" && !lackedNetwork:
		return passing(theUser, "its pod does not start (%s: %s); check what --pod-template names, or raise --wait",
			s.warning.Reason, quote(s.warning.Message))
	case len(status.ContainerStatuses) == 0:
		return passing(theNode, "its kubelet has not taken up the pod; check that the node is up, or raise --wait")
	}
	return passing(nobody, "its container is still being created, as while an image is pulled; raise --wait")
}

var (
	// ownDoings are the kubelet's reasons for ending a pod that lie in the pod's spec.
	ownDoings = []string{"DeadlineExceeded", "SysctlForbidden"}
	// ownLimit holds its words for the eviction of a pod that has outgrown its own storage.
	ownLimit = regexp.MustCompile(`exceeds the (total )?limit|exceeded its local ephemeral storage limit`)
)

// noSuchImage holds the registries' words for a wrong name or login. Other failures to pull may pass.
var noSuchImage = regexp.MustCompile(`(?i)not found|manifest unknown|denied|unauthorized|no such host|no match for`)

// stuck is the obstacle that one container shows, or nil.
func (s sighting) stuck(container containerStatus) *obstacle {
	if ended := container.State.Terminated; ended != nil {
		switch {
		case ended.Reason == "OOMKilled":
			return lasting(theUser, "its container ran out of memory; allow more, as with --pod-resource memory=8Gi")
		case container.Name != s.container && ended.ExitCode != 0:
			return lasting(theNodeUnlessAll, "its init container %s ended with status %d (%s); check --pod-template",
				container.Name, ended.ExitCode, quote(cmp.Or(ended.Message, ended.Reason)))
		case container.Name == s.container:
			return lasting(theNodeUnlessAll, "its container %s ended with status %d (%s); "+
				"the image must hold this release of stride, on its PATH or at --agent-path",
				container.Name, ended.ExitCode, quote(cmp.Or(ended.Message, ended.Reason)))
		}
	}
	waiting := container.State.Waiting
	if waiting == nil {
		return nil
	}
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		found := passing(theUser, "it cannot pull the image %s (%s); check its name, and that the node reaches the "+
			"registry; a private one needs imagePullSecrets in --pod-template", container.Image, quote(waiting.Message))
		mayPass := waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff"
		found.lasts = !mayPass || noSuchImage.MatchString(waiting.Message)
		return found
	case "CreateContainerConfigError":
		return passing(theUser, "its container cannot be set up (%s); check --pod-template", quote(waiting.Message))
	case "CreateContainerError", "RunContainerError":
		return passing(theNodeUnlessAll, "its container cannot be created (%s)", quote(waiting.Message))
	}
	return nil
}

// unscheduled goes by the node where it can, since the scheduler's message sums up every node of the cluster.
func (s sighting) unscheduled() *obstacle {
	scheduled := conditionOf(s.pod.Status.Conditions, "PodScheduled")
	if scheduled.Status != "False" {
		return passing(nobody, "no scheduler has placed its pod; check the cluster's scheduler, or raise --wait")
	}
	if found := cmp.Or(s.tooSmall(), s.tainted()); found != nil {
		return found
	}
	why := afterthoughts.ReplaceAllString(scheduled.Message, "")
	if short := insufficient.FindStringSubmatch(why); short != nil {
		return passing(nobody, "its pod stays pending, since other pods leave too little %s; kubectl describe node %s "+
			"lists them. Wait for them with a longer --wait, ask for less, or leave the node out",
			strings.TrimRight(short[1], ".,"), s.node.Metadata.Name)
	}
	return passing(theUser, "its pod stays pending (%s); check --pod-template against this node", quote(why))
}

var (
	insufficient = regexp.MustCompile(`Insufficient (\S+)`)
	// afterthoughts are the scheduler's words on what else it tried.
	afterthoughts = regexp.MustCompile(` (preemption:|no new claims).*`)
)

// tooSmall finds a resource of which the node could never give enough. A device that another of the chosen nodes
// has enough of is this node's fault.
func (s sighting) tooSmall() *obstacle {
	for _, container := range s.pod.Spec.Containers {
		requests := container.Resources.Requests
		for _, name := range slices.Sorted(maps.Keys(requests)) {
			wanted := requests[name]
			has := cmp.Or(s.node.Status.Allocatable[name], "0")
			switch {
			case has.value() >= wanted.value():
			case !isDevice(name):
				return lasting(
					theUser,
					"its pod needs %s of %s, and the node has %s in all; ask for less",
					wanted,
					name,
					has,
				)
			case s.most[name].value() >= wanted.value():
				return lasting(
					theNode,
					"its pod needs %s of %s, and the node has %s; check its NICs and its device plugin",
					wanted,
					name,
					has,
				)
			default:
				return lasting(theUser, "its pod needs %s of %s, which none of these nodes has; they offer %s. "+
					"Name one of those with --pod-resource, or start the RDMA device plugin", wanted, name, s.offered())
			}
		}
	}
	return nil
}

func (s sighting) offered() string {
	var amounts []string
	for _, name := range slices.Sorted(maps.Keys(s.most)) {
		amounts = append(amounts, fmt.Sprintf("%s=%s", name, s.most[name]))
	}
	return cmp.Or(strings.Join(amounts, ", "), "no devices")
}

const (
	// conditionTaint starts the taints by which the cluster marks a node as unwell.
	conditionTaint = "node.kubernetes.io/"
	cordonTaint    = conditionTaint + "unschedulable"
)

// tainted finds a taint that keeps the pod away.
func (s sighting) tainted() *obstacle {
	taints := s.node.Spec.Taints
	if s.node.Spec.Unschedulable {
		taints = append([]taint{{Key: cordonTaint, Effect: "NoSchedule"}}, taints...)
	}
	for _, t := range taints {
		covers := func(tolerated toleration) bool { return tolerated.covers(t) }
		if t.Effect == "PreferNoSchedule" || slices.ContainsFunc(s.pod.Spec.Tolerations, covers) {
			continue
		}
		toleration := fmt.Sprintf("give a --pod-template with tolerations: [{key: %s, operator: Exists}]", t.Key)
		switch {
		case t.Key == cordonTaint:
			return lasting(theAdministrator, "the node is cordoned; to test it as it is, %s", toleration)
		case strings.HasPrefix(t.Key, conditionTaint):
			return lasting(
				theNode,
				"the node has the taint %s; see kubectl describe node %s",
				t.Key,
				s.node.Metadata.Name,
			)
		}
		return lasting(theUser, "the node has the taint %s:%s; leave it out, or %s", t.Key, t.Effect, toleration)
	}
	return nil
}

// isDevice reports whether a resource is a device plugin's, whose names have a domain.
func isDevice(resource string) bool { return strings.Contains(resource, "/") }

func mostDevices(placements []Placement) map[string]quantity {
	most := map[string]quantity{}
	for _, placement := range placements {
		for name, amount := range placement.Node.Status.Allocatable {
			if isDevice(name) && amount.value() >= most[name].value() {
				most[name] = amount
			}
		}
	}
	return most
}

// quote makes one line of the cluster's text, and keeps the end of a long one, which has the cause.
func quote(text string) string {
	const most = 300
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > most {
		return "..." + string(line[len(line)-most:])
	}
	return string(line)
}
