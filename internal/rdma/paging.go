package rdma

// Paging is a use of on-demand memory that a device may report, for each QP type.
type Paging string

// The uses, which are verbs' ibv_odp_transport_cap_bits.
const (
	PagesSend          Paging = "send"
	PagesReceive       Paging = "receive"
	PagesWrite         Paging = "write"
	PagesRead          Paging = "read"
	PagesAtomic        Paging = "atomic"
	PagesSharedReceive Paging = "shared-receive"
)

// Paging lists what the two ends of an operation ask of on-demand memory. The receive of a Write with
// immediate data holds no payload, and so asks for nothing.
func (o Op) Paging(sharedReceive bool) []Paging {
	switch {
	case o.Atomic():
		return []Paging{PagesAtomic}
	case o == Read:
		return []Paging{PagesRead}
	case o == Write || o == WriteImmediate:
		return []Paging{PagesWrite}
	case sharedReceive:
		return []Paging{PagesSend, PagesSharedReceive}
	}
	return []Paging{PagesSend, PagesReceive}
}
