// Package kubecluster runs Kubernetes' real API server, scheduler and controller manager, with a stand-in for
// the kubelets (kubelet.go). A real kubelet is never started, since it rewrites machine-wide settings.
//
// The cluster lives in namespaces of its own, and ends with the process that started it. That process has only
// loopback, as a laptop has only the API server: it cannot reach the pods, which share a bridge.
//
// The nodes are node1 to node4, with the label pool=rdma, two to a leaf, and 1,000 of rdma/hca each. The one
// image is called stride, and stands for this machine's programs. The one Multus network is rdma-net.
package kubecluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Programs lists what the cluster needs on PATH.
var Programs = []string{
	"etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl", "ip", "unshare", "mount",
}

const (
	insideVariable = "IN_KUBECLUSTER"
	apiPort        = "6443"
	apiAddress     = "127.0.0.1:" + apiPort
	// startTimeout is generous, for a machine that is busy with other tests.
	startTimeout = 4 * time.Minute
)

// Inside reports whether this process was started by Enter.
func Inside() bool { return os.Getenv(insideVariable) != "" }

// Enter gives the command that runs a program in new namespaces, where it may call Start.
func Enter(program ...string) *exec.Cmd {
	arguments := []string{"--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
	command := exec.Command("unshare", append(arguments, program...)...)
	command.Env = append(os.Environ(), insideVariable+"=1")
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// Cluster is a running cluster.
type Cluster struct {
	// Dir holds its files and logs, in memory.
	Dir    string
	token  string
	client *http.Client
	// kubeletPort is where the stand-in serves the API server.
	kubeletPort int
}

// Object is a manifest.
type Object = map[string]any

// Start starts the cluster, and sets KUBECONFIG to its administrator's.
func Start() (*Cluster, error) {
	if !Inside() {
		return nil, errors.New("a cluster starts only in the namespaces that Enter makes")
	}
	c := &Cluster{Dir: "/run/kubecluster", token: rand.Text()}
	steps := []func() error{c.prepare, c.startAPIServer, c.startControllers, c.startKubelet}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for n := 1; n <= 4; n++ {
		labels := map[string]string{
			"pool":                        "rdma",
			"fabric.topograph.run/tier-0": fmt.Sprint("leaf", (n+1)/2),
			"fabric.topograph.run/tier-1": "spines",
		}
		if err := c.AddNode(Node{Name: fmt.Sprint("node", n), Labels: labels, Devices: "1k"}); err != nil {
			return nil, err
		}
	}
	return c, c.awaitNamespace("default")
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *Cluster) prepare() error {
	err := shell(`mount -t tmpfs tmpfs /run; mkdir -p /run/secrets "$1"; ip link set lo up
		for bridge in eth0 net1; do ip link add $bridge up type bridge; done`, c.Dir)
	if err != nil {
		return err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	encoded, err := x509.MarshalECPrivateKey(key)
	return errors.Join(err,
		os.WriteFile(c.path("key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}), 0o600),
		os.WriteFile(c.path("tokens"), []byte(c.token+",admin,1,system:masters\n"), 0o600),
		c.writeKubeconfig(c.path("kubeconfig"), c.token),
		os.Setenv("KUBECONFIG", c.path("kubeconfig")),
		os.Setenv("KUBECACHEDIR", c.path("cache")),
	)
}

func shell(script string, args ...string) error {
	output, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, output)
	}
	return nil
}

func (c *Cluster) writeKubeconfig(path, token string) error {
	const config = `{"apiVersion": "v1", "kind": "Config", "current-context": "test",
 "clusters": [{"name": "test", "cluster": {"server": "https://%s", "certificate-authority": %q}}],
 "users": [{"name": "test", "user": {"token": %q}}],
 "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`
	return os.WriteFile(path, fmt.Appendf(nil, config, apiAddress, c.path("apiserver.crt"), token), 0o600)
}

// daemon starts a program that runs until the namespaces end. $DIR stands for the cluster's folder.
func (c *Cluster) daemon(commandLine string) error {
	argv := strings.Fields(strings.ReplaceAll(commandLine, "$DIR", c.Dir))
	log, err := os.Create(c.path(argv[0] + ".log"))
	if err != nil {
		return err
	}
	command := exec.Command(argv[0], argv[1:]...)
	command.Stdout = log
	command.Stderr = log
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return errors.Join(command.Start(), log.Close())
}

func (c *Cluster) startAPIServer() error {
	err := errors.Join(
		c.daemon(`etcd --data-dir $DIR/etcd
			--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
			--listen-peer-urls http://127.0.0.1:2380`),
		c.daemon(`kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir $DIR
			--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port `+apiPort+`
			--endpoint-reconciler-type none --service-cluster-ip-range 127.1.0.0/24
			--token-auth-file $DIR/tokens --authorization-mode RBAC --kubelet-preferred-address-types InternalIP
			--service-account-key-file $DIR/key --service-account-signing-key-file $DIR/key
			--service-account-issuer https://localhost`),
	)
	if err != nil {
		return err
	}
	return c.await("kube-apiserver", func() error {
		certificates, err := os.ReadFile(c.path("apiserver.crt"))
		if err != nil {
			return err
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(certificates)
		c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		return c.Call(http.MethodGet, "/readyz", nil, nil)
	})
}

func (c *Cluster) startControllers() error {
	const common = " --kubeconfig $DIR/kubeconfig --secure-port 0 --leader-elect=false"
	return errors.Join(
		c.daemon("kube-scheduler"+common),
		// The node lifecycle controller would miss the kubelets' heartbeats.
		c.daemon("kube-controller-manager"+common+` --controllers *,-node-lifecycle-controller
			--service-account-private-key-file $DIR/key --flex-volume-plugin-dir $DIR/flex`),
	)
}

// await repeats a check until it passes. Its error quotes the log of the program that was waited for.
func (c *Cluster) await(program string, check func() error) error {
	giveUp := time.Now().Add(startTimeout)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(giveUp) {
			log, _ := os.ReadFile(c.path(program + ".log"))
			return fmt.Errorf("waiting for %s: %w\n%s", program, err, log[max(0, len(log)-4000):])
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// AddNamespace makes a namespace, and waits until it takes pods.
func (c *Cluster) AddNamespace(name string, labels map[string]string) error {
	namespace := Object{"metadata": Object{"name": name, "labels": labels}}
	if err := c.Call(http.MethodPost, "/api/v1/namespaces", namespace, nil); err != nil {
		return err
	}
	return c.awaitNamespace(name)
}

func (c *Cluster) awaitNamespace(name string) error {
	return c.await("kube-controller-manager", func() error {
		return c.Call(http.MethodGet, "/api/v1/namespaces/"+name+"/serviceaccounts/default", nil, nil)
	})
}

// Node describes a node to add.
type Node struct {
	Name   string
	Labels map[string]string
	// Devices is its amount of rdma/hca, or empty.
	Devices string
	// Taint is the key of a NoSchedule taint, or empty.
	Taint              string
	Cordoned, NotReady bool
	// NoForwards keeps the API server from its kubelet.
	NoForwards bool
}

// AddNode makes a node, whose pods the stand-in runs.
func (c *Cluster) AddNode(node Node) error {
	resources := Object{"pods": "110", "cpu": "64", "memory": "256Gi"}
	if node.Devices != "" {
		resources["rdma/hca"] = node.Devices
	}
	ready := Object{"type": "Ready", "status": "True"}
	if node.NotReady {
		ready = Object{"type": "Ready", "status": "Unknown", "message": "Kubelet stopped posting node status."}
	}
	kubeletPort := c.kubeletPort
	if node.NoForwards {
		kubeletPort = 1 // nothing listens there
	}
	err := c.Call(http.MethodPost, "/api/v1/nodes", Object{
		"metadata": Object{"name": node.Name, "labels": node.Labels},
		"status": Object{
			"capacity": resources, "allocatable": resources, "conditions": []any{ready},
			"addresses":       []any{Object{"type": "InternalIP", "address": "127.0.0.1"}},
			"daemonEndpoints": Object{"kubeletEndpoint": Object{"Port": kubeletPort}},
		},
	}, nil)
	// This also drops the taint that a new node is given until it is ready.
	var taints []any
	if node.Taint != "" {
		taints = append(taints, Object{"key": node.Taint, "effect": "NoSchedule"})
	}
	patch := Object{"spec": Object{"taints": taints, "unschedulable": node.Cordoned}}
	return cmp.Or(err, c.Call(http.MethodPatch, "/api/v1/nodes/"+node.Name, patch, nil))
}

// Call makes a request as the administrator, and decodes the answer into reply unless that is nil.
func (c *Cluster) Call(method, path string, body, reply any) error {
	answer, err := c.open(method, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()
	text, err := io.ReadAll(answer)
	if err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(text, reply)
}

func (c *Cluster) open(method, path string, body any) (io.ReadCloser, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(context.Background(), method, "https://"+apiAddress+path, &encoded)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(response.Body)
		return nil, errors.Join(fmt.Errorf("%s %s: %s", method, path, text), response.Body.Close())
	}
	return response.Body, nil
}
