//go:build lab && cgo

package verbs

import "stride/internal/rdma"

// GIDsOneByOne reads the first port's table as it is read with an old rdma-core.
func GIDsOneByOne(opened rdma.Device, slots int) []rdma.GID {
	d := opened.(*device)
	return d.gidsOneByOne(&d.info.Ports[0], slots)
}
