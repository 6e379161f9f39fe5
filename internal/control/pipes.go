package control

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"
)

// ClientOver opens a connection over two pipes, such as a child's standard output and input. There is
// no token and no TLS: whoever set the pipes up has vouched for the other end.
func ClientOver(in, out *os.File) (*Conn, error) {
	conn, err := greetServer(pipes{in: in, out: out}, ownHello(tokenAbsent), "")
	if err != nil {
		return nil, fmt.Errorf("the agent %w", err)
	}
	return conn, nil
}

// ServerOver is the other end of ClientOver. The connection's LocalAddr is address.
func ServerOver(in, out *os.File, address netip.Addr) (*Conn, error) {
	local := net.TCPAddrFromAddrPort(netip.AddrPortFrom(address, 0))
	conn, err := greetClient(pipes{in: in, out: out, local: local}, ownHello(tokenAbsent), "", nil)
	if err != nil {
		return nil, fmt.Errorf("the coordinator %w", err)
	}
	return conn, nil
}

// pipes makes a net.Conn of two files that take deadlines.
type pipes struct {
	in, out *os.File
	local   net.Addr
}

func (p pipes) Read(b []byte) (int, error)         { return p.in.Read(b) }
func (p pipes) Write(b []byte) (int, error)        { return p.out.Write(b) }
func (p pipes) Close() error                       { return errors.Join(p.in.Close(), p.out.Close()) }
func (p pipes) LocalAddr() net.Addr                { return p.local }
func (p pipes) RemoteAddr() net.Addr               { return nil }
func (p pipes) SetReadDeadline(t time.Time) error  { return p.in.SetReadDeadline(t) }
func (p pipes) SetWriteDeadline(t time.Time) error { return p.out.SetWriteDeadline(t) }

func (p pipes) SetDeadline(t time.Time) error {
	return errors.Join(p.SetReadDeadline(t), p.SetWriteDeadline(t))
}

// peerName is what messages call the other end. Over pipes it has no address.
func (c *Conn) peerName() string {
	if c.socket.RemoteAddr() == nil {
		return "the peer"
	}
	return "the peer at " + c.RemoteAddr().String()
}
