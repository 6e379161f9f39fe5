package host_test

import (
	"fmt"
	"testing"

	"stride/internal/host/hosttest"
)

func TestDistancesFollowThePCITree(t *testing.T) {
	tree := hosttest.New(t)
	const root, port, upstream = "pci0000:00", "0000:00:01.0", "0000:01:00.0"
	tree.GPU(tree.Bridges(root, port, upstream, "0000:02:00.0"), "0000:10:00.0", 0)
	tree.GPU(tree.Bridges(root, port, upstream, "0000:02:01.0"), "0000:11:00.0", 0)
	tree.GPU(tree.Bridges(root, port, upstream, "0000:02:02.0", "0000:03:00.0", "0000:04:00.0"), "0000:12:00.0", 0)
	tree.GPU(tree.Bridges(root, "0000:00:02.0"), "0000:13:00.0", 0)
	tree.GPU(tree.Bridges("pci0000:40", "0000:40:01.0"), "0000:41:00.0", 0)
	tree.GPU(tree.Bridges("pci0000:80", "0000:80:01.0"), "0000:81:00.0", 1)
	tree.GPU(tree.Bridges("pci0000:90"), "0000:90:00.0", 0)
	gpus := tree.System().GPUs()
	var got []string
	for _, gpu := range gpus[1:] {
		distance, bridges := gpus[0].Way(gpu.Attachment)
		got = append(got, fmt.Sprint(distance, len(bridges)))
	}
	if want := "[PIX 2 PXB 4 PHB 4 NODE 4 SYS 4 unknown 0]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
