//go:build !cgo

package gpu

import "errors"

var errNoCgo = errors.New("this stride was built with CGO_ENABLED=0 and cannot load a GPU's library; " +
	"use a build with cgo")

func loadCUDA() error   { return errNoCgo }
func loadROCm() error   { return errNoCgo }
func loadCuFile() error { return errNoCgo }

func listCUDA() ([]Device, error) { return nil, errNoCgo }
func listROCm() ([]Device, error) { return nil, errNoCgo }
