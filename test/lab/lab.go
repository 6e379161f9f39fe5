// Package lab boots QEMU guests that have real kernel RDMA devices: rxe0 (RoCE v2) and siw0 (iWARP).
//
// A guest sees the host's files read-only and has no way out. It has stride, built from this
// tree, on its PATH. Tests with the build tag lab run inside a guest, through ./test/lab/run.
// Tests with the build tag labhost run on the host and boot their own guests.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// Network is a link that every guest has. Between two guests it is a wire; on one it leads nowhere.
type Network struct {
	Link, Device string
	ipv4, ipv6   string
}

// The networks. Management carries no RDMA, as on a real cluster.
var (
	RoCE       = Network{Link: "roce0", Device: "rxe0", ipv4: "192.0.2.", ipv6: "2001:db8:1::"}
	IWARP      = Network{Link: "iwarp0", Device: "siw0", ipv4: "198.51.100.", ipv6: "2001:db8:2::"}
	Management = Network{Link: "mgmt0", ipv4: "203.0.113.", ipv6: "2001:db8:3::"}
)

var networks = []Network{RoCE, IWARP, Management}

// IPv4 is the address of a guest, counted from 0.
func (n Network) IPv4(guest int) string { return fmt.Sprint(n.ipv4, guest+1) }

// IPv6 is the address of a guest, counted from 0.
func (n Network) IPv6(guest int) string { return fmt.Sprint(n.ipv6, guest+1) }

// Lab is one guest, or two that are wired together.
type Lab struct {
	// Dir is the working folder of commands. The host and the guests all write it, under the same path.
	Dir    string
	Guests []*Guest
	kernel string
}

// Boot starts one or two guests and returns when their devices are up.
func Boot(ctx context.Context, guests int) (*Lab, error) {
	if guests != 1 && guests != 2 {
		return nil, fmt.Errorf("a lab has 1 or 2 guests, not %d", guests)
	}
	kernel, err := prepareKernel(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "lab-")
	if err != nil {
		return nil, err
	}
	l := &Lab{Dir: dir, kernel: kernel}
	for i := range guests {
		l.Guests = append(l.Guests, &Guest{Name: fmt.Sprint("guest", i), lab: l, index: i})
	}
	build := &steps{ctx: ctx}
	build.run("env", "CGO_ENABLED=0", "go", "build", "-ldflags=-s", "-o", filepath.Join(dir, "init"),
		"stride/test/lab/guestinit")
	if build.err != nil {
		return nil, errors.Join(build.err, l.Close())
	}
	var work errgroup.Group
	work.Go(func() error {
		build.run("go", "build", "-ldflags=-s", "-o", filepath.Join(dir, "bin", "stride"), "stride/cmd/stride")
		return build.err
	})
	for _, guest := range l.Guests {
		work.Go(func() error { return guest.boot(ctx) })
	}
	if err := errors.Join(work.Wait(), os.Chmod(dir, 0o755)); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	for _, guest := range l.Guests {
		if _, err := guest.Shell(ctx, installStride); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

// A program starts much sooner from the guest's memory than from the shared folder.
const installStride = `cp -r bin /run/ && ln -s stride /run/bin/stride-perf && ln -s stride /run/bin/stride-probe`

// Capture is a pcap file with the first 128 bytes of each packet that has crossed the RoCE wire so far.
func (l *Lab) Capture() string { return filepath.Join(l.Dir, "roce.pcap") }

// Close switches the guests off and removes Dir.
func (l *Lab) Close() error {
	for _, guest := range l.Guests {
		guest.switchOff()
	}
	return os.RemoveAll(l.Dir)
}
