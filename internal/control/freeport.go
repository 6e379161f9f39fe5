package control

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// Ports are taken from below the kernel's ephemeral range, where any connection could take one before its
// server has started, and from below Kubernetes' node ports. Each process goes through them in turn, from a
// place of its own.
const (
	firstFreePort = 20000
	freePortCount = 10000
)

var (
	freePortOffset = rand.IntN(freePortCount)
	freePortsGiven atomic.Int64
)

// FreePort returns a TCP port that nothing uses now, for another program to listen on.
func FreePort() (port int, err error) {
	const tries = 100
	for range tries {
		port = firstFreePort + (freePortOffset+int(freePortsGiven.Add(1)))%freePortCount
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}
