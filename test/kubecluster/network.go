package kubecluster

// The pods' networks, and the kubelet's half of kubectl port-forward.

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"

	"github.com/moby/spdystream"
	"golang.org/x/sys/unix"
)

// sandbox is a pod's network namespace.
type sandbox struct {
	name, address string
	// service passes the pod's connections on to the API server, as kube-proxy does.
	service net.Listener
}

// newSandbox gives a pod eth0 in 10.244.0.0/16, and for the Multus network net1 in 192.168.0.0/16.
func (k *kubelet) newSandbox(p pod, withNetwork bool) (sandbox, error) {
	number := k.started.Add(1)
	host := fmt.Sprintf("%d.%d", number/200, number%200+1)
	box := sandbox{name: fmt.Sprint("pod", number), address: "10.244." + host}
	const attach = `ip link add "$1$2" master "$2" up type veth peer name "$2" netns "$1"
		ip -n "$1" address add "$3/16" dev "$2"; ip -n "$1" link set "$2" up`
	err := shell(`ip netns add "$1"; ip -n "$1" link set lo up; `+attach, box.name, "eth0", box.address)
	if err == nil && withNetwork {
		err = shell(attach, box.name, "net1", "192.168."+host)
	}
	if err != nil {
		return box, err
	}
	err = within(box.name, func() (err error) {
		box.service, err = net.Listen("tcp", apiAddress)
		return err
	})
	if err != nil {
		return box, err
	}
	go relayToAPIServer(box.service)
	k.sandboxes.Store(p.Metadata.Namespace+"/"+p.Metadata.Name, box.name)
	return box, nil
}

func (k *kubelet) removeSandbox(p pod, box sandbox) {
	k.sandboxes.Delete(p.Metadata.Namespace + "/" + p.Metadata.Name)
	_ = box.service.Close()
	_ = shell(`ip netns delete "$1"`, box.name) // at the latest, it goes with the cluster
}

func relayToAPIServer(service net.Listener) {
	for {
		client, err := service.Accept()
		if err != nil {
			return
		}
		if server, err := net.Dial("tcp", apiAddress); err == nil {
			go relay(client, server)
		}
	}
}

// relay copies both ways until the server has finished.
func relay(client io.ReadWriteCloser, server net.Conn) {
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
	_ = client.Close()
	_ = server.Close()
}

// within does work in a network namespace, on a thread that then ends.
func within(name string, work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		namespace, err := os.Open("/run/netns/" + name)
		if err != nil {
			done <- err
			return
		}
		defer func() { _ = namespace.Close() }()
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			done <- err
			return
		}
		done <- work()
	}()
	return <-done
}

// forwardPorts speaks portforward.k8s.io over SPDY. Each connection is a stream for errors, and then one for data.
func (k *kubelet) forwardPorts(w http.ResponseWriter, r *http.Request) {
	name, found := k.sandboxes.Load(r.PathValue("namespace") + "/" + r.PathValue("pod"))
	if !found {
		http.Error(w, "pod not found", http.StatusNotFound)
		return
	}
	w.Header().Set("Connection", "Upgrade")
	w.Header().Set("Upgrade", "SPDY/3.1")
	w.Header().Set("X-Stream-Protocol-Version", "portforward.k8s.io")
	w.WriteHeader(http.StatusSwitchingProtocols)
	socket, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = socket.Close() }()
	session, err := spdystream.NewConnection(socket, true)
	if err != nil {
		return
	}
	var errorStreams sync.Map
	session.Serve(func(stream *spdystream.Stream) {
		request := stream.Headers().Get("requestID")
		if stream.Headers().Get("streamType") == "error" {
			errorStreams.Store(request, stream)
		} else if errorStream, found := errorStreams.LoadAndDelete(request); found {
			defer func() { go forward(name.(string), stream, errorStream.(*spdystream.Stream)) }()
		}
		_ = stream.SendReply(http.Header{}, false)
	})
}

func forward(sandbox string, data, errorStream *spdystream.Stream) {
	defer func() { _ = errorStream.Close() }()
	var server net.Conn
	err := within(sandbox, func() (err error) {
		server, err = net.Dial("tcp", "127.0.0.1:"+data.Headers().Get("port"))
		return err
	})
	if err != nil {
		fmt.Fprint(errorStream, err)
		_ = data.Close()
		return
	}
	relay(data, server)
}
