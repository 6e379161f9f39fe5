//go:build cgo

package verbs_test

import (
	"slices"
	"testing"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/rdma/verbs"
	"stride/internal/spec/spectest"
	"stride/test/mlx5sim"
)

// deviceMemory says, as a GPU's does, that the CPU cannot address it.
type deviceMemory struct{ rdma.Memory }

func (deviceMemory) Bytes() []byte { return nil }

// The CPU copies a message that goes inline, and one that arrives in its CQE.
func TestDirectPathLeavesGPUMemoryToTheNIC(t *testing.T) {
	if !mlx5sim.Inside(t) {
		return
	}
	test := spectest.Of(t, "verb=send measure=bw connection=RC size=8 inline=8 post-api=direct "+
		"tx-depth=8 rx-depth=8 post-list=1 cq-mod=1")
	device := open(t, mlx5sim.InfiniBand)
	port := device.Info().Ports[0]
	for _, onHost := range []bool{true, false} {
		allocate := func(bytes uint64) (rdma.Memory, error) {
			memory, err := engine.HostAllocator(test, -1)(bytes)
			if onHost {
				return memory, err
			}
			return deviceMemory{memory}, err
		}
		config := engine.LinkConfig{Spec: test, Role: engine.Both, QPs: 1, Port: port, Allocate: allocate}
		link, err := engine.NewLink(device, config)
		must(t, err)
		t.Cleanup(func() { must(t, link.Close()) })
		queue := link.Queue()
		must(t, queue.Connect([]rdma.Path{addressed(rdma.Path{}, port, queue.Endpoints()[0])}))
		must(t, link.Start(link.Offer()))
		task := engine.NewTask(test, 8)
		task.Count = 1
		job, err := link.NewJob(task)
		must(t, err)
		job.Start(engine.Place{CPU: -1, Shared: true}, 0)
		_, err = job.Wait()
		must(t, err)

		const inlineAt, inlineBit, kindAt, payloadBits = 16, 0x80, 63, 0x0c
		rings, err := verbs.RingsOf(queue, 0)
		must(t, err)
		inline := rings.Send[inlineAt]&inlineBit != 0
		cqes := slices.Collect(slices.Chunk(rings.Completions, 64))
		scattered := slices.ContainsFunc(cqes, func(cqe []byte) bool { return cqe[kindAt]&payloadBits != 0 })
		if api := queue.(rdma.Poster).Posting().API; api != rdma.PostDirect || inline != onHost || scattered != onHost {
			t.Errorf("on the host: %v; through %s, inline: %v, in its CQE: %v", onHost, api, inline, scattered)
		}
	}
}
