package kube

import (
	"errors"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"stride/internal/spec"
)

func TestWhoAnswersForAPodThatDoesNotRun(t *testing.T) {
	const refused = `status: {conditions: [{type: PodScheduled, status: "False", message: "1 Insufficient rdma/a. preemption: no"}]}`
	asking := func(requests string) string {
		return "spec: {containers: [{resources: {requests: {" + requests + "}}}]}, " + refused
	}
	inState := func(state string) string {
		return "spec: {nodename: n}, status: {containerstatuses: [{name: stride, state: {" + state + "}}]}"
	}
	creating := inState("waiting: {reason: ContainerCreating}")
	for _, c := range []struct {
		pod, node, warning string
		want               obstacle
	}{
		{"", "", "", obstacle{nobody, false, "no scheduler"}},
		{"metadata: {deletiontimestamp: now}", "", "", obstacle{nobody, true, "was deleted"}},
		{asking("rdma/a: 1k"), `status: {allocatable: {rdma/a: "1000"}}`, "", obstacle{nobody, false, "too little rdma/a;"}},
		{asking("rdma/a: 1k"), `status: {allocatable: {rdma/a: "999"}}`, "", obstacle{theNode, true, "the node has 999"}},
		{asking(`rdma/a: "1001"`), "", "", obstacle{theUser, true, "they offer rdma/a=1k"}},
		{asking("memory: 2Gi"), "status: {allocatable: {memory: 2147M}}", "", obstacle{theUser, true, "ask for less"}},
		{asking("memory: 2Gi"), "status: {allocatable: {memory: 2148M}}", "", obstacle{nobody, false, "too little"}},
		{asking(`cpu: "2"`), "status: {allocatable: {cpu: 1999m}}", "", obstacle{theUser, true, "ask for less"}},
		{refused, "spec: {unschedulable: true}", "", obstacle{theAdministrator, true, "cordoned"}},
		{refused, "spec: {taints: [{key: node.kubernetes.io/disk-pressure}]}", "", obstacle{theNode, true, "disk-pressure"}},
		{refused, "spec: {taints: [{key: gpu, effect: NoSchedule}]}", "", obstacle{theUser, true, "[{key: gpu, operator: Exists}]"}},
		{refused, "spec: {taints: [{key: gpu, effect: PreferNoSchedule}]}", "", obstacle{nobody, false, "too little"}},
		{"spec: {tolerations: [{operator: Exists}]}, " + refused, "spec: {unschedulable: true}", "", obstacle{nobody, false, "too little"}},
		{"spec: {tolerations: [{key: gpu, value: a}]}, " + refused, "spec: {taints: [{key: gpu, value: b}]}", "", obstacle{theUser, true, "taint"}},
		{"spec: {nodename: n}", "", "", obstacle{theNode, false, "kubelet has not taken up"}},
		{"status: {phase: Failed, reason: OutOfcpu}", "", "", obstacle{nobody, true, "OutOfcpu"}},
		{"status: {phase: Failed, reason: UnexpectedAdmissionError}", "", "", obstacle{theNode, true, "Admission"}},
		{"status: {phase: Failed, reason: Preempting}", "", "", obstacle{nobody, true, "Preempting"}},
		{"status: {phase: Failed, reason: DeadlineExceeded}", "", "", obstacle{theUser, true, "Deadline"}},
		{"status: {phase: Failed, reason: Evicted, message: The node was low on memory}", "", "", obstacle{theNode, true, "low"}},
		{"status: {phase: Failed, reason: Evicted, message: Usage of a volume exceeds the limit}", "", "", obstacle{theUser, true, "Usage"}},
		{
			"spec: {nodename: n}, status: {initcontainerstatuses: [{name: first, state: {terminated: {exitcode: 1}}}]}", "", "",
			obstacle{theNodeUnlessAll, true, "init container first"},
		},
		{creating, "", "", obstacle{nobody, false, "raise --wait"}},
		{creating, "", "FailedCreatePodSandBox", obstacle{theNodeUnlessAll, false, "--pod-network"}},
		{creating, "", "FailedMount", obstacle{theUser, false, "FailedMount"}},
		{inState("waiting: {reason: ErrImagePull, message: 'x: not found'}"), "", "", obstacle{theUser, true, "cannot pull"}},
		{inState("waiting: {reason: ErrImagePull, message: Too Many Requests}"), "", "", obstacle{theUser, false, "cannot pull"}},
		{inState("terminated: {reason: OOMKilled}"), "", "", obstacle{theUser, true, "out of memory"}},
		{inState("terminated: {exitcode: 2, message: unknown flag}"), "", "", obstacle{theNodeUnlessAll, true, "status 2 (unknown flag)"}},
	} {
		seen := sighting{
			container: "stride",
			most:      map[string]quantity{"rdma/a": "1k"},
			warning:   event{Reason: c.warning},
		}
		if err := errors.Join(
			yaml.Unmarshal([]byte("{"+c.pod+"}"), &seen.pod),
			yaml.Unmarshal([]byte("{"+c.node+"}"), &seen.node),
		); err != nil {
			t.Fatal(err)
		}
		got := seen.obstacle()
		if got == nil || got.blames != c.want.blames || got.lasts != c.want.lasts ||
			!strings.Contains(got.text, c.want.text) {
			t.Errorf("%s on %s gives %+v, and not %+v", c.pod, c.node, got, c.want)
		}
	}
}

func TestKubectlsLogIsNeverQuoted(t *testing.T) {
	err := Explain("go on", "I1230 08:00:00.1 1 request.go:1] \"Request Body\" body=<\n\t{\"token\":\"SECRET\"}\n >\n"+
		"Warning: would violate PodSecurity\nUnable to connect to the server: EOF\n")
	_, isMistake := errors.AsType[*spec.Error](err)
	if isMistake || err.Error() != "cannot go on: Unable to connect to the server: EOF; "+reachFix {
		t.Error(err)
	}
}

func TestOnlyTheAgentsContainerCounts(t *testing.T) {
	const failed, running = "state: {terminated: {exitcode: 1}}", "state: {running: {}}"
	for statuses, runs := range map[string]bool{
		"{name: a, " + failed + "}, {name: stride, " + running + "}": true,
		"{name: a, " + running + "}, {name: stride, " + failed + "}": false,
		"": true,
	} {
		seen := sighting{container: "stride"}
		text := "{spec: {nodename: n}, status: {phase: Running, containerstatuses: [" + statuses + "]}}"
		if err := yaml.Unmarshal([]byte(text), &seen.pod); err != nil {
			t.Fatal(err)
		}
		if got := seen.obstacle(); (got == nil) != runs {
			t.Errorf("%s gives %+v", statuses, got)
		}
	}
}
