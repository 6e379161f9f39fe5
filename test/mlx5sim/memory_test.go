//go:build cgo

package mlx5sim_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/rdma/verbs"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
	"stride/test/mlx5sim"
)

// Each mode runs verified in the Go loops, and then in the C loops. The NIC checks every key and range.
func TestModesRunInAWorkingSet(t *testing.T) {
	const mix = " --size-mix 8=3,100=2,1000=1"
	for i, m := range []mode{
		{"write bw -q 2 -b -I 100" + mix + onConnectX, 4},
		{"write lat" + mix + onConnectX, 1},
		{"send lat -q 2" + mix + onConnectX, 2},
		{"atomic bw --atomic-op compare-swap -q 2" + onConnectX, 2},
		{"send bw -c XRC -q 3" + mix + onConnectX, 3},
		{"read bw -c DC -q 2" + mix + onConnectX, 2},
		{"send lat -c UD -q 2" + mix + onConnectX, 2},
		{"send bw -q 2" + mix + " -d " + mlx5sim.EFA, 2},
	} {
		if testing.Short() && i > 0 {
			break
		}
		t.Run(m.line, func(t *testing.T) {
			t.Parallel()
			line := fmt.Sprintf("%s -n %d %s --working-set 64K --regions 5 --random-offsets", m.line, perQP, shallow)
			for _, more := range []string{" --verify", ""} {
				checkDelivered(t, document(t, newHost(t).loopback(line+more)).Points[0], m.qps*perQP)
			}
		})
	}
}

// The direct path's C loop never verifies, so this looks at what its WQEs did to memory.
func TestOnePassOfTheDirectPathCopiesTheWholeWorkingSet(t *testing.T) {
	if !mlx5sim.Inside(t) {
		return
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	device, err := verbs.Provider{}.Open(mlx5sim.InfiniBand)
	check(err)
	port := device.Info().Ports[0]
	for _, verb := range spec.Verb.Choices[:3] {
		// 8 messages take 2K, and those of 64 and 256 bytes go inline, in two and five blocks of the ring.
		s := spectest.Of(t, "measure=bw verb="+verb+" size-mix=64=4,256=3,1K=1 working-set=96K regions=7 "+
			"random-offsets=on qps=3 tx-depth=16 rx-depth=16 post-list=5 cq-mod=3 inline=256 mtu=1024 "+
			"post-api=direct lock-free=on")
		var links [2]*engine.Link
		for role := range links {
			links[role], err = engine.NewLink(device, engine.LinkConfig{
				Spec: s, Role: engine.Role(role), QPs: 3, Port: port, Allocate: engine.HostAllocator(s, -1),
			})
			check(err)
		}
		for role, link := range links {
			peer := links[1-role].Offer()
			here := route.End{LID: port.LID}
			check(link.Queue().Connect(route.Paths(s, here, here, peer.Endpoints, 0)))
			check(link.Start(peer))
			if api := link.Queue().(rdma.Poster).Posting().API; api != rdma.PostDirect {
				t.Fatalf("it posts through %s", api)
			}
		}
		source := links[engine.Initiator].Memory().Bytes()
		sink := links[engine.Target].Memory().Bytes()
		if verb == spec.Read {
			source, sink = sink, source
		}
		_, _ = rand.NewChaCha8([32]byte{}).Read(source) // never fails
		task := engine.NewTask(s, s.Sizes()[0])
		task.Count = 128
		var jobs []*engine.Job
		for _, link := range links {
			job, err := link.NewJob(task)
			check(err)
			job.Start(engine.Place{CPU: -1, Shared: true}, 0)
			defer time.AfterFunc(time.Minute, job.Abort).Stop()
			jobs = append(jobs, job)
		}
		for role, job := range jobs {
			if role == int(engine.Target) && verb != spec.Send {
				job.Finish()
			}
			_, err := job.Wait()
			check(err)
		}
		if len(sink) != 96<<10 || !bytes.Equal(source, sink) {
			t.Errorf("%s: after one pass, the two ends' %d bytes differ", verb, len(sink))
		}
		check(links[0].Close())
		check(links[1].Close())
	}
	check(device.Close())
}
