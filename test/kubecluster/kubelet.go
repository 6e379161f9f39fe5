package kubecluster

// The stand-in for every node's kubelet. It runs the first container of each bound pod as a process with a network
// namespace and a host name of its own, and reports as a kubelet does. It has no images, cgroups, capabilities,
// volumes, probes or DNS.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	knownImage   = "stride"
	knownNetwork = "rdma-net"
	// restartDelay stands for a kubelet's back-off.
	restartDelay = time.Second
)

type pod struct {
	Metadata struct {
		Name, Namespace, UID, DeletionTimestamp string
		Annotations                             map[string]string
	}
	Spec struct {
		NodeName, RestartPolicy, ServiceAccountName string
		AutomountServiceAccountToken                *bool
		TerminationGracePeriodSeconds               int
		Containers                                  []container
	}
}

type container struct {
	Name, Image   string
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef struct{ Name, Key string }
			FieldRef     struct{ FieldPath string }
		}
	}
}

type kubelet struct {
	*Cluster
	// sandboxes holds the name of each running pod's network namespace, by NAMESPACE/NAME.
	sandboxes sync.Map
	started   atomic.Int64
}

func (c *Cluster) startKubelet() error {
	k := &kubelet{Cluster: c}
	routes := http.NewServeMux()
	routes.HandleFunc("/portForward/{namespace}/{pod}", k.forwardPorts)
	server := httptest.NewTLSServer(routes)
	c.kubeletPort = int(netip.MustParseAddrPort(server.Listener.Addr().String()).Port())
	go func() {
		stops := map[string]context.CancelFunc{}
		for {
			log.Print("kubelet: watching pods again after: ", k.watch(stops))
			time.Sleep(restartDelay)
		}
	}()
	return nil
}

// watch starts and stops the pods. stops holds, by UID, those that have been started.
func (k *kubelet) watch(stops map[string]context.CancelFunc) error {
	events, err := k.open(
		http.MethodGet,
		"/api/v1/pods?watch=true&resourceVersion=0&fieldSelector=spec.nodeName!=",
		nil,
	)
	if err != nil {
		return err
	}
	defer func() { _ = events.Close() }()
	for decoder := json.NewDecoder(events); ; {
		var event struct {
			Type   string
			Object pod
		}
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		if event.Type == "ERROR" {
			return errors.New("the watch has expired")
		}
		p := event.Object
		if stops[p.Metadata.UID] == nil {
			ctx, stop := context.WithCancel(context.Background())
			stops[p.Metadata.UID] = stop
			go k.keep(ctx, p)
		}
		if event.Type == "DELETED" || p.Metadata.DeletionTimestamp != "" {
			stops[p.Metadata.UID]()
		}
	}
}

func (p pod) inNamespace(kind string) string {
	return "/api/v1/namespaces/" + p.Metadata.Namespace + "/" + kind
}

// keep runs a pod until ctx ends, and then confirms its deletion.
func (k *kubelet) keep(ctx context.Context, p pod) {
	if err := k.runPod(ctx, p); err != nil {
		log.Printf("kubelet: %s: %v", p.Metadata.Name, err)
	}
	<-ctx.Done()
	options := Object{"gracePeriodSeconds": 0, "preconditions": Object{"uid": p.Metadata.UID}}
	_ = k.Call(http.MethodDelete, p.inNamespace("pods/"+p.Metadata.Name), options, nil) // it may have gone
}

// report gives the pod a phase, and its container a state such as "waiting".
func (k *kubelet) report(p pod, phase, address, state string, details Object) {
	first := p.Spec.Containers[0]
	running := state == "running"
	ready := Object{"type": "Ready", "status": map[bool]string{true: "True", false: "False"}[running]}
	status := Object{"phase": phase, "conditions": []any{ready}, "containerStatuses": []any{Object{
		"name": first.Name, "image": first.Image, "ready": running, "state": Object{state: details},
	}}}
	if address != "" {
		status["podIP"] = address
	}
	// This fails for a pod that has gone.
	_ = k.Call(http.MethodPatch, p.inNamespace("pods/"+p.Metadata.Name+"/status"), Object{"status": status}, nil)
}

func (k *kubelet) runPod(ctx context.Context, p pod) error {
	first := p.Spec.Containers[0]
	k.report(p, "Pending", "", "waiting", Object{"reason": "ContainerCreating"})
	network := p.Metadata.Annotations["k8s.v1.cni.cncf.io/networks"]
	if network != "" && network != knownNetwork {
		return k.Call(http.MethodPost, p.inNamespace("events"), Object{
			"metadata":       Object{"generateName": p.Metadata.Name},
			"involvedObject": Object{"kind": "Pod", "namespace": p.Metadata.Namespace, "name": p.Metadata.Name},
			"type":           "Warning", "reason": "FailedCreatePodSandBox",
			"message": fmt.Sprintf("network-attachment-definitions.k8s.cni.cncf.io %q not found", network),
		}, nil)
	}
	if first.Image != knownImage {
		message := fmt.Sprintf("failed to pull and unpack image %q: %s: not found", first.Image, first.Image)
		k.report(p, "Pending", "", "waiting", Object{"reason": "ErrImagePull", "message": message})
		return nil
	}

	box, err := k.newSandbox(p, network != "")
	if err != nil {
		return err
	}
	defer k.removeSandbox(p, box)
	for ctx.Err() == nil {
		command, err := k.commandOf(ctx, p, box)
		if err != nil {
			k.report(
				p,
				"Pending",
				box.address,
				"waiting",
				Object{"reason": "CreateContainerConfigError", "message": err.Error()},
			)
			time.Sleep(restartDelay)
			continue
		}
		ended := k.runContainer(p, box, command)
		if p.Spec.RestartPolicy == "Never" {
			phase := map[bool]string{true: "Succeeded", false: "Failed"}[ended["exitCode"] == 0]
			k.report(p, phase, box.address, "terminated", ended)
			break
		}
		k.report(p, "Running", box.address, "terminated", ended)
		if ctx.Err() == nil {
			time.Sleep(restartDelay)
		}
	}
	return nil
}

// runContainer returns the container's terminated state.
func (k *kubelet) runContainer(p pod, box sandbox, command *exec.Cmd) Object {
	output, err := os.Create(k.LogOf(p.Metadata.Name))
	if err == nil {
		defer func() { _ = output.Close() }()
		command.Stdout = output
		command.Stderr = output
		err = command.Start()
	}
	if err != nil {
		return Object{"exitCode": 128, "reason": "StartError", "message": err.Error()}
	}
	k.report(p, "Running", box.address, "running", Object{})
	if command.Wait() == nil {
		return Object{"exitCode": 0, "reason": "Completed"}
	}
	const kept = 2048
	printed, _ := io.ReadAll(io.NewSectionReader(output, 0, kept))
	return Object{"exitCode": command.ProcessState.ExitCode() & 0xff, "reason": "Error", "message": string(printed)}
}

// LogOf is the file that holds a pod's output.
func (c *Cluster) LogOf(pod string) string { return c.path(pod + ".log") }

var reference = regexp.MustCompile(`\$\$|\$\(\w+\)`)

// commandOf prepares the container's process, which ends with ctx.
func (k *kubelet) commandOf(ctx context.Context, p pod, box sandbox) (*exec.Cmd, error) {
	first := p.Spec.Containers[0]
	variables, err := k.environmentOf(p, box)
	if err != nil {
		return nil, err
	}
	home := k.path(box.name)
	if err := k.writeCredentials(p, filepath.Join(home, "secrets")); err != nil {
		return nil, err
	}
	const start = `mount --bind "$HOME/secrets" /run/secrets; echo "$0" >/proc/sys/kernel/hostname; exec "$@"`
	argv := []string{"netns", "exec", box.name, "unshare", "--uts", "sh", "-ec", start, p.Metadata.Name}
	if first.Command == nil {
		argv = append(argv, knownImage) // the image's entry point
	}
	for _, word := range slices.Concat(first.Command, first.Args) {
		argv = append(argv, reference.ReplaceAllStringFunc(word, func(found string) string {
			if found == "$$" {
				return "$"
			}
			return cmp.Or(variables[strings.Trim(found, "$()")], found)
		}))
	}
	command := exec.CommandContext(ctx, "ip", argv...)
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home,
		"KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=" + apiPort,
	}
	for name, value := range variables {
		command.Env = append(command.Env, name+"="+value)
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = time.Duration(max(p.Spec.TerminationGracePeriodSeconds, 1)) * time.Second
	return command, nil
}

func (k *kubelet) environmentOf(p pod, box sandbox) (map[string]string, error) {
	fields := map[string]string{"status.podIP": box.address, "spec.nodeName": p.Spec.NodeName}
	variables := map[string]string{}
	for _, variable := range p.Spec.Containers[0].Env {
		variables[variable.Name] = cmp.Or(variable.Value, fields[variable.ValueFrom.FieldRef.FieldPath])
		if source := variable.ValueFrom.SecretKeyRef; source.Name != "" {
			var secret struct{ Data map[string][]byte }
			if err := k.Call(http.MethodGet, p.inNamespace("secrets/"+source.Name), nil, &secret); err != nil {
				return nil, fmt.Errorf("secret %q not found", source.Name)
			}
			variables[variable.Name] = string(secret.Data[source.Key])
		}
	}
	return variables, nil
}

// writeCredentials fills what the pod sees as /var/run/secrets with its service account's.
func (k *kubelet) writeCredentials(p pod, secrets string) error {
	dir := filepath.Join(secrets, "kubernetes.io/serviceaccount")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if wanted := p.Spec.AutomountServiceAccountToken; wanted != nil && !*wanted {
		return nil
	}
	var reply struct{ Status struct{ Token string } }
	path := p.inNamespace("serviceaccounts/" + p.Spec.ServiceAccountName + "/token")
	return errors.Join(
		k.Call(http.MethodPost, path, Object{"spec": Object{}}, &reply),
		os.WriteFile(filepath.Join(dir, "token"), []byte(reply.Status.Token), 0o600),
		os.WriteFile(filepath.Join(dir, "namespace"), []byte(p.Metadata.Namespace), 0o600),
		shell(`cp "$1" "$2"`, k.path("apiserver.crt"), filepath.Join(dir, "ca.crt")),
	)
}
