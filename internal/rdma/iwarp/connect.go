package iwarp

import (
	"context"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"stride/internal/rdma"
	"stride/internal/rdma/iwarp/wire"
)

func (q *queue) Connect([]rdma.Path) error {
	return fmt.Errorf("%s: connecting without a connection manager is %w", Name, rdma.ErrUnsupported)
}

func (q *queue) checkConnectable(paths []rdma.Path) error {
	if len(paths) != len(q.qps) {
		return fmt.Errorf("%s: %d paths for %d QPs", Name, len(paths), len(q.qps))
	}
	for i := range q.qps {
		if q.qps[i].state != unconnected {
			return fmt.Errorf("%s: QP %d has been connected already", Name, i)
		}
	}
	return nil
}

func (q *queue) Dial(
	ctx context.Context,
	from netip.Addr,
	targets []rdma.Target,
	nonce rdma.Nonce,
	paths []rdma.Path,
) error {
	if err := q.checkConnectable(paths); err != nil {
		return err
	}
	if len(targets) != len(q.qps) {
		return fmt.Errorf("%s: %d targets for %d QPs", Name, len(targets), len(q.qps))
	}
	for i, to := range targets {
		if err := q.qps[i].dial(ctx, from, to, nonce, &paths[i]); err != nil {
			// A socket can meet the deadline a moment before the context does.
			if deadline, limited := ctx.Deadline(); limited && time.Now().After(deadline) {
				<-ctx.Done()
			}
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			return fmt.Errorf("%s: cannot connect QP %d to %s: %w", Name, i, to.Listener, explainLimit(err))
		}
	}
	return nil
}

func (p *qp) dial(ctx context.Context, from netip.Addr, to rdma.Target, nonce rdma.Nonce, path *rdma.Path) error {
	conn, err := dialTCP(ctx, from, to.Listener, path)
	if err != nil && mayBeFiltered(err) {
		return fmt.Errorf("%w; check that a firewall lets that TCP port through", err)
	}
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	request := newRequest(path, binary.BigEndian.AppendUint32(nonce[:], uint32(to.QP)))
	if _, err := conn.Write(request.Append(nil)); err != nil {
		return err
	}
	reply, err := readHello(ctx, conn)
	if err != nil {
		return fmt.Errorf("no MPA reply: %w", err)
	}
	agreed, err := settle(&request, &reply)
	if err != nil {
		return err
	}
	socket, err := detach(conn.(*net.TCPConn), path)
	if err != nil {
		return err
	}
	return p.connect(socket, agreed, established)
}

// readHello reads an MPA request or reply, and not a byte more.
func readHello(ctx context.Context, conn net.Conn) (wire.Hello, error) {
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()
	frame := make([]byte, wire.HelloHeaderBytes+wire.MaxPrivateBytes)
	if _, err := io.ReadFull(conn, frame[:wire.HelloHeaderBytes]); err != nil {
		return wire.Hello{}, err
	}
	size, err := wire.HelloBytes(frame)
	if err != nil {
		return wire.Hello{}, err
	}
	if _, err := io.ReadFull(conn, frame[wire.HelloHeaderBytes:size]); err != nil {
		return wire.Hello{}, err
	}
	return wire.ParseHello(frame[:size])
}

func (q *queue) Accept(ctx context.Context, from rdma.Listener, nonce rdma.Nonce, paths []rdma.Path) error {
	var l *listener
	var requests <-chan *caller
	switch own := from.(type) {
	case *listener:
		l = own
		requests = own.requests
	case *branch:
		l = own.listener
		requests = own.requests
	default:
		return errors.New(Name + ": the listener belongs to another device")
	}
	if err := q.checkConnectable(paths); err != nil {
		return err
	}
	for connected := 0; connected < len(q.qps); {
		var err error
		select {
		case c := <-requests:
			var admitted bool
			admitted, err = q.answer(c, nonce, paths)
			if admitted {
				connected++
			}
		case err = <-l.starved:
		case <-l.ctx.Done():
			err = net.ErrClosed
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %d of %d QPs connected to %s: %w",
				Name, connected, len(q.qps), l.addr, explainLimit(err))
		}
	}
	return nil
}

// answer admits or rejects one request. Only the nonce's holder can make it fail.
func (q *queue) answer(c *caller, nonce rdma.Nonce, paths []rdma.Path) (admitted bool, err error) {
	defer func() { _ = c.conn.Close() }()
	p := q.invited(c.hello.Private, nonce)
	if p == nil || c.hello.Markers {
		rejection := wire.Hello{Reply: true, Reject: true, Revision: c.hello.Revision}
		_, _ = c.conn.Write(rejection.Append(nil))
		if p != nil {
			err = errMarkers
		}
		return false, err
	}
	path := &paths[p.index]
	socket, err := detach(c.conn, path)
	if err != nil {
		return false, err
	}
	reply, agreed := newReply(&c.hello, path)
	if err := p.connect(socket, agreed, listening); err != nil {
		return false, err
	}
	_, err = c.conn.Write(reply.Append(nil))
	return err == nil, err
}

// invited returns the waiting QP that the private data names, if it bears the nonce.
func (q *queue) invited(private []byte, nonce rdma.Nonce) *qp {
	const indexBytes = 4
	if len(private) < len(nonce)+indexBytes || subtle.ConstantTimeCompare(private[:len(nonce)], nonce[:]) != 1 {
		return nil
	}
	index := binary.BigEndian.Uint32(private[len(nonce):])
	if index >= uint32(len(q.qps)) || q.qps[index].state != unconnected {
		return nil
	}
	return &q.qps[index]
}

// mayBeFiltered reports whether a dial to a port that is known to listen failed as it does when a
// firewall drops or rejects it, and not for want of a route, an address or a descriptor.
func mayBeFiltered(err error) bool {
	signs := []error{
		context.DeadlineExceeded, context.Canceled,
		syscall.ETIMEDOUT, syscall.ECONNREFUSED, syscall.EHOSTUNREACH, syscall.EPERM, syscall.EACCES,
	}
	return slices.ContainsFunc(signs, func(sign error) bool { return errors.Is(err, sign) })
}
