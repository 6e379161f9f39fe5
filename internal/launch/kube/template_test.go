package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"stride/internal/spec"
)

func templateOf(t testing.TB, text string, options PodOptions) (*Template, error) {
	t.Helper()
	options.TemplateFile = filepath.Join(t.TempDir(), "pod.yaml")
	if err := os.WriteFile(options.TemplateFile, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return NewTemplate(options)
}

func podAsJSON(t *testing.T, text string, options PodOptions) string {
	t.Helper()
	template, err := templateOf(t, text, options)
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := json.Marshal(template.pod([]string{"/opt/$(HOME)/stride"}, "the-secret", "node7"))
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func TestEveryWrappingGivesTheSamePod(t *testing.T) {
	const inner = "{containers: [{image: a}], hostNetwork: true}"
	want := podAsJSON(t, inner, PodOptions{})
	for _, text := range []string{
		"spec: " + inner,
		"{apiVersion: v1, kind: Pod, metadata: {name: x, uid: y}, spec: " + inner + ", status: {}}",
		"{kind: PodTemplate, template: {spec: " + inner + "}}",
		"{kind: DaemonSet, spec: {selector: {}, template: {spec: " + inner + "}}}",
		"\ufeff---\r\ncontainers:\r\n- image: a\r\nhostNetwork: True\r\n",
	} {
		if got := podAsJSON(t, text, PodOptions{}); got != want {
			t.Errorf("%s gives\n%s\nand not\n%s", text, got, want)
		}
	}
}

func TestNoOtherControllerCanClaimThePods(t *testing.T) {
	const labels, podSpec = "labels: {app: a, tier: b, team: c}", "spec: {containers: [{image: a}]}"
	const selector = "selector: {matchLabels: {app: a}, matchExpressions: [{key: tier, operator: Exists}]}"
	for text, want := range map[string]string{
		"{kind: DaemonSet, spec: {" + selector + ", template: {metadata: {" + labels + "}, " + podSpec + "}}}": `{"team":"c"}`,
		"{metadata: {" + labels + ", ownerReferences: [{kind: ReplicaSet}]}, " + podSpec + "}":                 `{}`,
	} {
		if got := podAsJSON(t, text, PodOptions{}); !strings.Contains(got, `"labels":`+want) {
			t.Errorf("%s gives %s", text, got)
		}
	}
}

func TestFlagsAndTheAgentGoOnTopOfTheTemplate(t *testing.T) {
	got := podAsJSON(t, `
metadata: {labels: {team: "007"}, annotations: {a: b}}
spec:
  nodeName: elsewhere
  restartPolicy: Always
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: []}, {}]}}}
  volumes: [{secret: {defaultMode: 0400}}]
  containers:
    - {name: sidecar, image: other, args: [kept]}
    - name: stride
      image: old
      args: [dropped]
      livenessProbe: {}
      env: [{name: STRIDE_TOKEN, value: dropped}, {name: MINE, value: "1"}]
      resources: {requests: {cpu: 1, memory: 1Gi}}
`, PodOptions{Image: "new", Network: "net", Resources: []string{"rdma/a", "cpu=4"}})
	const pinned = `"matchFields":[{"key":"metadata.name","operator":"In","values":["node7"]}]`
	for _, want := range []string{
		`"labels":{"team":"007"}`, `"annotations":{"a":"b","k8s.v1.cni.cncf.io/networks":"net"}`,
		`"restartPolicy":"Never"`, `"defaultMode":256`,
		`[{"matchExpressions":[],` + pinned + `},{` + pinned + `}]`,
		`{"args":["kept"],"image":"other","name":"sidecar"}`,
		`"command":["/opt/$$(HOME)/stride"]`, `"image":"new"`,
		`"env":[{"name":"MINE","value":"1"},{"name":"STRIDE_TOKEN","valueFrom":{"secretKeyRef":{"key":"token","name":"the-secret"}}}`,
		`"resources":{"limits":{"cpu":"4","rdma/a":"1"},"requests":{"memory":"1Gi"}}`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the pod lacks %s:\n%s", want, got)
		}
	}
	for _, unwanted := range []string{"dropped", "elsewhere", "livenessProbe", "IPC_LOCK"} {
		if strings.Contains(got, unwanted) {
			t.Errorf("the pod has %s:\n%s", unwanted, got)
		}
	}
	if got := podAsJSON(t, "tolerations: []", PodOptions{Image: "a"}); !strings.Contains(got, `"add":["IPC_LOCK"]`) {
		t.Errorf("stride's own container lacks IPC_LOCK:\n%s", got)
	}
}

func TestWrongTemplatesAreTheUsersMistake(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "empty",
		"- a":                              "pod.yaml:1: expected a Pod's manifest",
		"kind: Service\nspec: {}":          `pod.yaml:1: kind: "Service" is not one of Pod`,
		"kind: Pod\nspek: {}":              `pod.yaml:2: spek: unknown key; the nearest is "spec"`,
		"kind: Pod":                        "a pod needs a spec",
		"containers: {image: a}":           "containers must be a list",
		"containers: [a]":                  "containers must be a list",
		"affinity: 1":                      "affinity must hold keys",
		"containers: [{name: a}]":          "give --image",
		"spec: {}\n---\nspec: {}":          "a second document",
		"priority: .nan":                   "NaN",
		strings.Repeat("# 64 KiB\n", 8000): "larger than the limit",
	} {
		_, err := templateOf(t, text, PodOptions{})
		if _, isMistake := errors.AsType[*spec.Error](err); !isMistake || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, and not %q", text, err, want)
		}
	}
}

func printed(t testing.TB, template *Template) (*Run, []byte) {
	t.Helper()
	run := NewRun(Config{Template: template, Command: func(port string) []string { return []string{port} }})
	var out bytes.Buffer
	if err := run.Print(&out, []string{"node1"}); err != nil {
		t.Fatal(err)
	}
	return run, out.Bytes()
}

func TestADryRunKeepsTextAsTextAndShowsNoToken(t *testing.T) {
	const text = "a\"\n---\nkind: Namespace\n# {{x}}: [yes"
	template, err := NewTemplate(PodOptions{Image: text, Network: "no"})
	if err != nil {
		t.Fatal(err)
	}
	run, out := printed(t, template)
	if bytes.Contains(out, []byte(run.Token)) || !bytes.Contains(out, []byte(`networks: "no"`)) {
		t.Errorf("the token shows, or kubectl would read no as false:\n%s", out)
	}
	var kinds []string
	var last struct {
		Kind string
		Spec struct{ Containers []struct{ Image string } }
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(out)); decoder.Decode(&last) == nil; {
		kinds = append(kinds, last.Kind)
	}
	if strings.Join(kinds, " ") != "Job Secret Pod" || last.Spec.Containers[0].Image != text {
		t.Errorf("the manifests are %v, and the last is %+v", kinds, last)
	}
}

func TestTheDeadlineStaysALeaseAhead(t *testing.T) {
	for _, c := range []struct {
		wait, elapsed time.Duration
		want          int
	}{
		{time.Minute, 0, 120}, {time.Minute, 30 * 24 * time.Hour, 2_592_120}, {9 * time.Second, 0, 20}, {11 * time.Second, 0, 22},
	} {
		if got := NewRun(Config{Wait: c.wait}).deadlineAfter(c.elapsed); got != c.want {
			t.Errorf("%+v gives %d", c, got)
		}
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add(
		"kind: Pod\nmetadata: {labels: {a: b}}\nspec: {containers: [{env: [{name: a}], resources: {}}], affinity: {}}",
	)
	f.Add("{template: {metadata: {annotations: &a {b: c}}, spec: {nodeSelector: *a}}}")
	f.Fuzz(func(t *testing.T, text string) {
		template, err := templateOf(t, text, PodOptions{Image: "a", Resources: []string{"rdma/a"}})
		if err != nil {
			return
		}
		if _, out := printed(t, template); !bytes.Contains(out, []byte("- node1")) {
			t.Errorf("the pod is not held to its node:\n%s", out)
		}
	})
}
