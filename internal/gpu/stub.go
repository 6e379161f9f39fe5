//go:build !cgo

package gpu

import "errors"

var errNoCgo = errors.New("this stride was built with CGO_ENABLED=0 and cannot load CUDA; use a build with cgo")

func listDevices() ([]Device, error) { return nil, errNoCgo }

// LoadCuFile says why cuFile cannot be used.
func LoadCuFile() error { return errNoCgo }
