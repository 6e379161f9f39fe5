//go:build !cgo

package verbs

import "stride/internal/rdma"

type notBuiltError struct{}

func (notBuiltError) Error() string {
	return "this stride was built without libibverbs, so it can use only soft0; install a C compiler and " +
		"libibverbs-dev and librdmacm-dev (apt) or rdma-core-devel (dnf), then build it with CGO_ENABLED=1"
}

func (notBuiltError) Unwrap() error { return rdma.ErrUnsupported }

// List says what this build lacks.
func (Provider) List() ([]rdma.Info, error) { return nil, notBuiltError{} }

// Open says what this build lacks.
func (Provider) Open(string) (rdma.Device, error) { return nil, notBuiltError{} }
