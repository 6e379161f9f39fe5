package gpu

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/rdma"
	"stride/test/need"
)

// NVIDIA's headers are not ours to ship, so even a strict run may lack them.
func TestDeclarationsMatchNVIDIAs(t *testing.T) {
	headers := filepath.Join(cmp.Or(os.Getenv("CUDA_HOME"), "/usr/local/cuda"), "include")
	if _, err := os.Stat(filepath.Join(headers, "cufile.h")); err != nil {
		t.Skip("set CUDA_HOME to a folder with include/cuda.h and include/cufile.h")
	}
	if output, err := exec.Command(need.Program(t, "cc"), "-fsyntax-only", "-I.", "-I", headers, "testdata/declarations.c").
		CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestNICsShareOutTheirNearestGPUs(t *testing.T) {
	tree := hosttest.New(t)
	tree.InfiniBand("mlx5_0", "15b3:101b")
	tree.InfiniBand("mlx5_1", "15b3:101b")
	third := tree.InfiniBand("mlx5_2", "15b3:101b")
	tree.GPU(tree.Bridges("pci0000:80", "0000:80:01.0"), "0000:81:00.0", 1)
	tree.GPU(tree.Bridges("pci0000:00", "0000:00:10.0"), "0000:10:00.0", 0)
	tree.GPU(tree.Bridges("pci0000:00", "0000:00:11.0"), "0000:11:00.0", 0)
	tree.GPU(third.Bridge, "0000:03:01.0", 0)
	gpus := []Device{
		{Number: 0, Address: "0000:81:00.0"},
		{Number: 1, Address: "0000:10:00.0"},
		{Number: 2, Address: "0000:11:00.0"},
		{Number: 3, Address: "0000:03:01.0"},
	}
	for _, want := range []struct {
		nic      string
		number   int
		distance host.Distance
	}{{"mlx5_0", 1, host.OneHostBridge}, {"mlx5_1", 2, host.OneHostBridge}, {"mlx5_2", 3, host.OneSwitch}, {"soft0", 0, host.UnknownDistance}} {
		got, pair := nearest(tree.System(), gpus, want.nic)
		if got.Number != want.number || pair.Distance != want.distance {
			t.Errorf("got GPU %d at %s, want %+v", got.Number, pair.Distance, want)
		}
	}
}

// refusing is a NIC that registers nothing.
type refusing struct {
	rdma.Device
	kind rdma.Kind
}

func (r refusing) Info() rdma.Info { return rdma.Info{Kind: r.kind} }

func (refusing) Register(rdma.Memory, rdma.Access) (rdma.Region, error) {
	return nil, errors.New("no such module")
}

func TestRefusalSaysWhatEachWayLacks(t *testing.T) {
	for kind, want := range map[rdma.Kind][]string{
		rdma.Hardware:       {"Through dma-buf: the GPU's driver offers no dma-buf", "Through nvidia-peermem: no such module"},
		rdma.KernelSoftware: {"nic0 is a software device"},
	} {
		_, err := (&memory{Buffer: new(Buffer), nic: "nic0", dmaBuf: -1}).RegisterWith(
			refusing{kind: kind},
			rdma.LocalWrite,
		)
		for _, words := range want {
			if err == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("%s: %v lacks %q", kind, err, words)
			}
		}
	}
}
