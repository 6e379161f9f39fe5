package kubecluster_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAKilledRunExpires(t *testing.T) {
	u := newUser(t)
	// These pods never start, so no agent can notice the loss. The last kubectl stops stride short of its timeout.
	stride := u.startWithKubectl(`[[ $* != *"get pods"* ]] || kill -9 $PPID`,
		"stride doctor $K --hosts node1,node2 --pod-network missing --wait 10")
	stride.ends("-1")
	if left := u.everything(); len(left) != 4 {
		t.Fatalf("a Job, a Secret and two pods should be left, and not %v", left)
	}
	u.untilEmpty()
}

func TestARunKeepsPuttingOffItsDeadline(t *testing.T) {
	u := newUser(t)
	u.startWithKubectl(`grep -o 'Seconds":[0-9]*' <<<"$*" >>deadlines`, "stride doctor $K --hosts node1,node2 --pod-network missing --wait 16").
		ends("2", `its pod gets no network \(.*"missing" not found\); check --pod-network`)
	// The lease is 32 s, and is renewed at once and then every 8 s.
	u.run("sort -u deadlines | wc -l", "0", "^([2-9]|\\d\\d)$")
	u.nothingLeft()
}

// startWithKubectl runs a line whose every kubectl first runs a script.
func (u *user) startWithKubectl(script, line string) *process {
	u.Helper()
	const wrap = `mkdir -p bin; cat >bin/kubectl <<'END'
#!/bin/bash
%s
PATH=${PATH#*:} exec kubectl "$@"
END
chmod +x bin/kubectl; PATH=$PWD/bin:$PATH exec %s`
	return u.start(fmt.Sprintf(wrap, script, line))
}

func TestPairCommands(t *testing.T) {
	u := newUser(t)
	u.run(
		"stride write bw $K --hosts node1,node3 --pod-resource rdma/hca --pod-network rdma-net --data-addr net1 -n 50 --verify",
		"0",
		`Client node1 soft0:1, [^:]* 192\.168\.`,
		`Server node3 soft0:1`,
	)
	u.run("stride history rerun", "2", "add --image stride")
	u.run(
		"stride history rerun --image stride --launch-arg=-n=$NS --wait 3m",
		"0",
		`Client node1 soft0:1, [^:]* 192\.168\.`,
	)
	u.run("stride doctor $K --hosts node2,node4", "0 3", "pass path RDMA passes from client node2")
	u.run("stride tune send lat $K --hosts node1,node2 --budget 1 --no-save", "0", "Tuning send lat")
	u.nothingLeft()
}

func TestFabricCommands(t *testing.T) {
	u := newUser(t)
	u.run(`echo 'tests: [{verb: read, measure: lat}, {pattern: all-to-all, size: 64K}]' >suite.yaml
		stride suite run suite.yaml $K --hosts node1,node2 -n 5`, "0", "read lat", "2 ranks, 2 flows")
	u.run("stride fabric run $K --selector pool=rdma --pattern all-reduce -s 64K -n 2", "0", "4 ranks")
	u.run("stride fabric check $K --hosts node1,node2 -D 50ms", "0", `node2 10\.244\.`)
	u.run("stride gds bench $PWD ${K/-d soft0} --hosts node1,node2 --file-size 1M -s 4K -n 3", "0", "node2")
	u.nothingLeft()
}

func TestAScanBlamesNodesByNameAndLearnsTheirLeaves(t *testing.T) {
	u := newUser(t)
	u.run(
		"stride fabric scan $K --hosts 'node[1-4],cordoned,down,bare' --pod-resource rdma/hca -D 20ms --tolerance 99% --failed-hosts bad",
		"3",
		"node1/soft0 0 leaf1",
		"node4/soft0 0 leaf2",
		"cordoned could not be judged: the node is cordoned",
		"not Ready",
		"needs 1 of rdma/hca, and the node has 0",
	)
	u.run("cat bad", "0", "^bare,down$")
	u.nothingLeft()
}

func TestAScanDoesNotBlameANodeWhosePodIsDeleted(t *testing.T) {
	u := newUser(t)
	// The scan cannot begin without its third pod, whose forward first deletes the second.
	const deleteSecond = `[[ $* =~ pod/(.*)-3 ]] && sleep 2 && PATH=${PATH#*:} kubectl delete -n $NS pod ${BASH_REMATCH[1]}-2`
	u.startWithKubectl(deleteSecond, "stride fabric scan $K --hosts 'node[1-3]' -D 20ms --tolerance 99% --failed-hosts bad").
		ends("3", "node2 could not be judged: its pod was deleted")
	u.run("cat bad", "0", "^$")
	u.nothingLeft()
}

func TestWhatIsNoNodesFaultBlamesNone(t *testing.T) {
	const viewer = `kubectl create serviceaccount -n $NS viewer
		kubectl create clusterrolebinding $NS --clusterrole=system:kube-scheduler --serviceaccount=$NS:viewer`
	for name, c := range map[string]struct{ setUp, flags, status, want string }{
		"unknown node":     {"", "--hosts node1,nod2", "2", "no node called nod2; the nearest name is node2"},
		"unknown resource": {"", "--pod-resource rdma/hcb", "2", "none of these nodes has; they offer rdma/hca=1k"},
		"unknown image":    {"", "--image strid", "2", `cannot pull the image strid \(.*not found\)`},
		"unknown path":     {"", `--agent-path '/$(STRIDE_TOKEN)'`, "2", `/\$\(STRIDE_TOKEN\): not found.* --agent-path`},
		"unknown key":      {"echo 'tolerationz: []' >pod.yaml", "--pod-template pod.yaml", "2", "unknown field.*tolerationz.*--pod-template"},
		"taint":            {"", "--hosts node1,tainted", "2", "tainted: the node has the taint example.com/gpu:NoSchedule; .*tolerations"},
		"busy": {
			`kubectl run -n default holder --image=stride --overrides='{"spec": {"nodeName": "busy",
				"containers": [{"name": "a", "image": "absent", "resources": {"limits": {"rdma/hca": 1}}}]}}'`,
			"--hosts node1,busy --pod-resource rdma/hca --wait 15", "1", "busy: its pod stays pending, since other pods leave too little rdma/hca",
		},
		"Pod Security": {
			"kubectl label namespace $NS pod-security.kubernetes.io/enforce=baseline", "", "2",
			`violates PodSecurity "baseline:latest".*IPC_LOCK.*enforce=privileged`,
		},
		"quota": {
			"kubectl create quota -n $NS few --hard=pods=1; kubectl wait -n $NS quota/few --for=jsonpath={.status.used.pods}=0 --timeout=4m",
			"", "2", "exceeded quota: few.*choose fewer nodes",
		},
		"rights": {viewer, "--launch-arg=--as=system:serviceaccount:$NS:viewer", "2", `cannot (create|list) resource.*rights\.yaml`},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.run(c.setUp+"\necho earlier >bad", "0")
			u.run("stride fabric scan $K --hosts node1,node2 --failed-hosts bad "+c.flags, c.status, c.want)
			u.run("cat bad", "0", "^earlier$")
			u.nothingLeft()
		})
	}
}

func TestCtrlCRemovesEverythingAtAnyStep(t *testing.T) {
	u := newUser(t)
	for _, step := range []string{"create --filename=- --output", "patch", "validate=false", "get pods", "port-forward"} {
		script := fmt.Sprintf(`[[ $* != *"%s"* ]] || ! mkdir sent 2>/dev/null || kill -INT $PPID`, step)
		u.startWithKubectl(script, "stride write bw $K --hosts node1,node2 -D 1h --rate 10Mb/s").ends("130")
		u.nothingLeft()
		u.run("rmdir sent", "0")
	}
}

func TestTwoRunsAtOnceKeepTheirTokensAndTheirPods(t *testing.T) {
	u := newUser(t)
	const line = "exec stride write bw $K --hosts node1,node2 -D 1h --rate 10Mb/s"
	first := u.start(line)
	second := u.start(line)
	for _, p := range []*process{first, second} {
		p.awaits("Settings")
	}

	var specs json.RawMessage
	if err := cluster.Call("GET", u.path("pods"), nil, &specs); err != nil {
		t.Fatal(err)
	}
	public := fmt.Append(nil, string(specs), first.printed(), second.printed())
	commandLines, _ := filepath.Glob("/proc/*/cmdline")
	for _, path := range commandLines {
		words, _ := os.ReadFile(path) // the process may have ended
		public = append(public, words...)
	}
	secrets := u.list("secrets")
	if len(secrets) != 2 || bytes.Equal(secrets[0].Data["token"], secrets[1].Data["token"]) {
		t.Fatalf("the runs should have a token each: %v", secrets)
	}
	for _, secret := range secrets {
		if bytes.Contains(public, secret.Data["token"]) {
			t.Error("a token shows in a pod, an output or a command line")
		}
	}

	_ = first.Process.Signal(syscall.SIGINT)
	first.ends("130")
	u.untilPods("Running", 2)
	if left := u.list("jobs", "secrets"); len(left) != 2 {
		t.Errorf("the second run's Job and Secret should be left, and not %v", left)
	}
	// Agents free their nodes without waiting for the run to expire.
	_ = second.Process.Kill()
	second.ends("-1")
	u.untilPods("Failed", 2)
}

func (p *process) awaits(text string) {
	p.u.Helper()
	p.u.until(text, func() bool { return bytes.Contains([]byte(p.printed()), []byte(text)) }, p.printed)
}

func TestADryRunPassesTheAPIServerAndATemplateRuns(t *testing.T) {
	u := newUser(t)
	u.run(`cat >pod.yaml <<END
kind: Pod
metadata: {namespace: $NS}
spec:
  tolerations: [{operator: Exists}]
  containers: [{name: mine, image: stride}]
END
		kubectl label namespace $NS pod-security.kubernetes.io/enforce=baseline
		for command in 'read lat' 'suite run quick' 'fabric run --pattern incast'; do
			stride $command --launch kubernetes --hosts node1,node2 --pod-template pod.yaml --pod-network '[{"name": "no"}]' --dry-run >all.yaml
			cat all.yaml - <<<---
		done | kubectl create --dry-run=server -f - | grep -c 'created (server dry run)'`, "0", " 12$")
	u.nothingLeft()
	u.run(
		"stride read lat --launch kubernetes --hosts cordoned,tainted --pod-template pod.yaml -d soft0 -n 10 --wait 3m",
		"0",
		"Server tainted",
	)
	u.nothingLeft()
}

// One node forwards no ports, so its pod must be dialled.
func TestARunFromInsideNeedsOnlyTheShippedRights(t *testing.T) {
	u := newUser(t)
	u.namespace = "stride"
	u.run(`kubectl apply -f $PACKAGING/rights.yaml
		until kubectl get serviceaccount -n stride default; do sleep 1; done
		kubectl run -n stride coordinator --image=stride --restart=Never --overrides='{"spec": {"serviceAccountName": "stride"}}' -- \
			fabric run --launch kubernetes --image stride --hosts node1,node2,mute -d soft0 --pattern incast -s 4K -n 2 --wait 3m`, "0")
	log := func() string {
		text, _ := os.ReadFile(cluster.LogOf("coordinator"))
		return string(text)
	}
	var first object
	u.until("the coordinator to end", func() bool {
		first = u.list("pods")[0]
		return first.Status.Phase == "Succeeded" || first.Status.Phase == "Failed"
	}, log)
	if left := u.list("jobs", "secrets"); first.Status.Phase != "Succeeded" || len(left) > 0 {
		t.Errorf("the coordinator %s, and left %v:\n%s", first.Status.Phase, left, log())
	}
}
