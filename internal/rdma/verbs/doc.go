// Package verbs drives RDMA devices through libibverbs. It implements package rdma for NICs and for
// the kernel's rxe and siw.
//
// Set-up is Go calling the library. C holds only what must be cheap per message (queue.c, the timed
// loops of way.h, and the direct path of direct.h) and the calls that cgo cannot make: those through a
// pointer found at run time (optional.c, cm.c, mlx5.c).
//
// Only libibverbs is linked, and only symbols that rdma-core 28 has.
package verbs

// Provider finds and opens the devices that libibverbs knows.
type Provider struct{}
