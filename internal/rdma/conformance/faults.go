package conformance

import (
	"slices"

	"stride/internal/rdma"
)

// refused sends a good Read and then a bad request. The first must complete, and the second
// must fail the QP and move nothing.
func (s Setting) refused(t T, access rdma.Access, ops []rdma.Op, spoil func(*rdma.Request)) {
	for _, op := range ops {
		Within(t, op.String(), func(t T) {
			const size = 4096
			p := s.Connect(t, rdma.QueueConfig{})
			local := p.A.Register(size, allAccess)
			remote := p.B.Register(size, access)
			from := local
			to := remote
			if op == rdma.Read {
				from, to = to, from
			}
			from.Fill(4)
			good := p.A.Request(rdma.Read, p.B.Buffer, 0, 8)
			good.ID = 1
			p.A.Post(good)
			p.Await(1, 0)

			bad := local.Request(op, remote, 0, 64)
			spoil(&bad)
			// On iWARP a Write completes before the peer judges it, so a Read must follow.
			p.A.Post(bad, good)
			p.Until("the failure", func() bool { return p.A.Err != nil })
			want := []rdma.Status{rdma.RemoteAccessError}
			if s.protocol == rdma.IWARP { // a kernel device flushes, and keeps the Terminate to itself
				want = append(want, rdma.Flushed)
			}
			failure := p.A.Failure()
			if !s.a.Lenient && !slices.Contains(want, failure.Status) {
				t.Errorf("the failure is %v, want one of the statuses %v", failure, want)
			}
			if slices.ContainsFunc(p.A.Sent[1:], func(c rdma.Completion) bool { return c.ID == good.ID }) {
				t.Errorf("a request behind the bad one succeeded")
			}
			if !Zero(to.Bytes()) {
				t.Errorf("the refused request moved data")
			}
		})
	}
}

// wrongKeyBits turns a key into one that names no region.
const wrongKeyBits = 0x00a50000

var oneSided = []rdma.Op{rdma.Write, rdma.Read}

func (s Setting) checkBadRemoteKey(t T) {
	s.refused(t, allAccess, oneSided, func(r *rdma.Request) { r.RemoteKey ^= wrongKeyBits })
}

func (s Setting) checkBadRemoteRange(t T) {
	s.refused(t, allAccess, oneSided, func(r *rdma.Request) { r.RemoteAddr += 4096 - uint64(r.Length) + 1 })
}

func (s Setting) checkBadRemoteAccess(t T) {
	s.refused(t, allAccess&^rdma.RemoteWrite, []rdma.Op{rdma.Write}, func(*rdma.Request) {})
	s.refused(t, allAccess&^rdma.RemoteRead, []rdma.Op{rdma.Read}, func(*rdma.Request) {})
}

// checkBadLocalKey also checks that the error names its QP, and follows the good completions.
func (s Setting) checkBadLocalKey(t T) {
	p := s.Connect(t, rdma.QueueConfig{QPs: 2})
	good := p.A.Request(rdma.Write, p.B.Buffer, 0, 4096)
	good.QP = 1
	good.ID = 1
	bad := good
	bad.ID = 2
	bad.LocalKey ^= wrongKeyBits
	p.A.Post(good, bad)
	p.Until("the failure", func() bool { return p.A.Err != nil })
	if failure := p.A.Failure(); failure.QP != 1 || failure.Status != rdma.LocalProtectionError {
		t.Errorf("the failure is %v, want a local protection error on QP 1", failure)
	}
	if len(p.A.Sent) != 1 || p.A.Sent[0].ID != good.ID {
		t.Errorf("the completions before it are %+v, want the good request's alone", p.A.Sent)
	}
}

func (s Setting) checkShortReceive(t T) {
	const room = 100
	p := s.Connect(t, rdma.QueueConfig{})
	p.A.Fill(5)
	p.B.Post(s.Receive(p.B, 0, 0, room))
	p.A.Post(p.A.Request(rdma.Send, p.B.Buffer, 0, room+1), p.A.Request(rdma.Read, p.B.Buffer, 0, 1))
	p.Until("both ends to fail", func() bool { return p.A.Err != nil && p.B.Err != nil })
	_ = p.A.Failure() // each must be a completion error, of any status
	_ = p.B.Failure()
	if len(p.B.Received) > 0 || !Zero(p.B.Bytes()[room:]) {
		t.Errorf("the message overran its receive: %+v", p.B.Received)
	}
}
