// Package ttl sends probes that expire on the way, and reads the ICMP errors that come back. It needs
// no privileges: each probe is an ordinary socket, whose error queue names who answered (see ip(7)).
package ttl

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// MaxProbes is the most that Send takes at once.
	MaxProbes = 256
	// Wait is how long a switch has to answer. Its slow CPU does that, and not its forwarding chip.
	Wait = 150 * time.Millisecond
)

// Probe is one packet: a UDP datagram of one byte, or a TCP SYN.
type Probe struct {
	TCP          bool           `json:"tcp,omitempty"`
	Source       netip.AddrPort `json:"source"`
	Destination  netip.AddrPort `json:"destination"`
	TrafficClass int            `json:"traffic_class,omitempty"`
	// FlowLabel counts for UDP over IPv6.
	FlowLabel uint32 `json:"flow_label,omitempty"`
	// Bound sends from the interface that has the source address, as a RoCE NIC does whatever the routes say.
	Bound bool `json:"bound,omitempty"`
	TTL   int  `json:"ttl"`
}

// Answer is what came of a probe. It is zero where nothing did.
type Answer struct {
	// Expired is the address of the switch where the TTL ran out.
	Expired netip.Addr `json:"expired,omitzero"`
	// Refused says that the destination itself refused the probe, and TTL is what was left of its answer's.
	Refused bool `json:"refused,omitempty"`
	TTL     int  `json:"ttl,omitempty"`
	// Unsent says why the probe did not leave, as when another socket has its ports.
	Unsent string `json:"unsent,omitempty"`
}

// Send sends the probes in order, and returns when all are answered or Wait is over. No two may have
// the same addresses and ports.
func Send(probes []Probe) ([]Answer, error) {
	if len(probes) > MaxProbes {
		return nil, fmt.Errorf("%d probes at once are more than %d", len(probes), MaxProbes)
	}
	answers := make([]Answer, len(probes))
	sockets := make([]unix.PollFd, len(probes))
	// poll skips a negative descriptor.
	const done = -1
	pending := 0
	interfaces := interfaceNames(probes)
	for i, probe := range probes {
		sockets[i].Fd = done
		socket, err := send(probe, interfaces)
		if err != nil {
			answers[i].Unsent = err.Error()
			continue
		}
		defer func() { _ = unix.Close(socket) }()
		sockets[i].Fd = int32(socket)
		pending++
	}
	deadline := time.Now().Add(Wait)
	for left := Wait; pending > 0 && left > 0; left = time.Until(deadline) {
		// poll reports errors unasked.
		_, err := unix.Poll(sockets, int(left.Milliseconds())+1)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("waiting for answers to probes: %w", err)
		}
		for i := range sockets {
			if sockets[i].Revents == 0 {
				continue
			}
			if answer, late := readAnswer(int(sockets[i].Fd), probes[i]); !late {
				answers[i] = answer
				sockets[i].Fd = done
				pending--
			}
		}
	}
	return answers, nil
}
