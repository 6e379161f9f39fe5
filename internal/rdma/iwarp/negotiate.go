package iwarp

import (
	"errors"
	"fmt"

	"stride/internal/rdma"
	"stride/internal/rdma/iwarp/wire"
)

var errMarkers = errors.New("the peer wants MPA markers, which " + Name + " lacks; turn them off in its driver")

func wanted(path *rdma.Path) agreement {
	return agreement{
		readsIssued:   min(max(path.ReadsIssued, 1), maxReads),
		readsAccepted: min(max(path.ReadsAccepted, 1), maxReads),
		crc:           path.CRC,
	}
}

// meet issues no more Reads than the peer accepts, and accepts what it issues, within the limit.
func (a agreement) meet(peer *wire.Hello) agreement {
	a.crc = a.crc || peer.CRC
	if peer.Enhanced {
		a.readsIssued = min(a.readsIssued, peer.Terms.ReadsAccepted)
		a.readsAccepted = min(max(a.readsAccepted, peer.Terms.ReadsIssued), maxReads)
	}
	return a
}

func (a agreement) terms() wire.Terms {
	return wire.Terms{ReadsAccepted: a.readsAccepted, ReadsIssued: a.readsIssued}
}

func newRequest(path *rdma.Path, private []byte) wire.Hello {
	return wire.Hello{Revision: 2, Enhanced: true, CRC: path.CRC, Terms: wanted(path).terms(), Private: private}
}

func newReply(request *wire.Hello, path *rdma.Path) (wire.Hello, agreement) {
	agreed := wanted(path).meet(request)
	reply := wire.Hello{
		Reply:    true,
		Revision: request.Revision,
		Enhanced: request.Enhanced,
		CRC:      agreed.crc,
		Terms:    agreed.terms(),
	}
	if asked := request.Terms; asked.PeerToPeer {
		// An empty Write or Read needs no special handling; an empty Send would use up a receive.
		reply.Terms.PeerToPeer = true
		reply.Terms.ReadyByRead = asked.ReadyByRead && !asked.ReadyByWrite
		reply.Terms.ReadyByWrite = !reply.Terms.ReadyByRead
	}
	return reply, agreed
}

// settle judges the reply to this end's request.
func settle(request, reply *wire.Hello) (agreement, error) {
	switch {
	case !reply.Reply:
		return agreement{}, errors.New("the peer answered an MPA request with a request")
	case reply.Reject:
		return agreement{}, errors.New("the peer rejected the connection; it may be waiting for another client")
	case reply.Markers:
		return agreement{}, errMarkers
	case reply.Terms.ReadsIssued > maxReads:
		return agreement{}, fmt.Errorf("the peer would issue %d Reads at once, over the limit of %d",
			reply.Terms.ReadsIssued, maxReads)
	}
	asked := agreement{
		readsIssued:   request.Terms.ReadsIssued,
		readsAccepted: request.Terms.ReadsAccepted,
		crc:           request.CRC,
	}
	return asked.meet(reply), nil
}
