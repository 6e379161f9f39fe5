package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// However tight the working set, no verified message lands on another that is in flight.
func TestTheSmallestWorkingSetThatVerifyTakesRaisesNoFalseAlarm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := func(name string, most int) int { return rapid.IntRange(1, most).Draw(t, name) }
		qps := number("qps", 3)
		depth := number("depth", 9)
		s := spectest.Of(t, fmt.Sprintf(
			"%s measure=bw events=on verify=on qps=%d tx-depth=%d rx-depth=%d outstanding-reads=4 "+
				"size-mix=3=%d,100=%d,700=%d regions=%d random-offsets=%t",
			rapid.SampledFrom([]string{"verb=send", "verb=send srq=on", "verb=write", "verb=read"}).Draw(t, "verb"),
			qps, depth, number("rx", 9), number("small", 9), number("middle", 3), number("large", 2),
			number("regions", 5), rapid.Bool().Draw(t, "random")))
		bytes := uint64(64)
		for engine.CheckBlocks(spec.WorkingSet.Set(s, bytes)) != nil {
			bytes += 64
		}
		s = spec.WorkingSet.Set(s, bytes+uint64(number("spare", 2000)))
		if engine.CheckBlocks(s) != nil {
			t.Skip("larger blocks have left too few for the regions")
		}
		var posted uint64
		e := connect(t, s, onInitiatorPost(func(batch []rdma.Request) []rdma.Request {
			for _, request := range batch {
				if request.Op == engine.Op(s) && slices.Contains(s.MessageSizes(), uint64(request.Length)) {
					posted += uint64(request.Length)
				}
			}
			return batch
		}))
		for range 2 {
			posted = 0
			task := engine.Task{Size: s.Sizes()[0], Count: uint64(number("count", 60)), Depth: depth}
			task.PostList = number("list", depth)
			task.SignalEvery = number("signal", depth)
			sent, _, err := e.run(t, task, 0)
			must(t, err)
			if sent.Bytes != posted {
				t.Fatalf("%d bytes were posted, and %d counted", posted, sent.Bytes)
			}
		}
	})
}

func TestAWorkingSetMustHoldItsBlocks(t *testing.T) {
	for options, want := range map[string]string{
		"size=1000 working-set=1024":                       "",
		"size=1000 working-set=1023":                       "use at least 1K",
		"size=1000 working-set=2047 threads=2 qps=2":       "use at least 2K",
		"size=1K working-set=8K regions=8":                 "",
		"size=1K working-set=8K regions=9":                 "has only 8",
		"size=1K working-set=24K qps=3 verify=on":          "",
		"size=1K working-set=23K qps=3 verify=on":          "use at least 24K",
		"size-mix=64=9,1K=1 working-set=1088":              "",
		"size-mix=64=9,1K=1 working-set=1087":              "use at least 1088",
		"size-mix=64=9,1K=1 working-set=2560 verify=on":    "", // 8 small and 2 large may be in flight
		"size-mix=64=9,1K=1 working-set=2559 verify=on":    "use at least 2560",
		"size-mix=64=9,1K=1 working-set=16000 regions=100": "",
		"size-mix=64=9,1K=1 working-set=16000 regions=101": "has only 100",
	} {
		err := engine.CheckBlocks(spectest.Of(t, "verb=write measure=bw tx-depth=8 rx-depth=4 "+options))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
}

func TestAMixSpreadsEachSizeEvenly(t *testing.T) {
	s := spectest.Of(t, "verb=write measure=bw events=on size-mix=10=4,20=2,30=1")
	var sizes []uint32
	e := connect(t, s, onInitiatorPost(func(batch []rdma.Request) []rdma.Request {
		if batch[0].Op == rdma.Write {
			sizes = append(sizes, batch[0].Length)
		}
		return batch
	}))
	_, _, err := e.run(t, engine.Task{Size: s.Sizes()[0], Count: 9, Depth: 1, PostList: 1, SignalEvery: 1}, 0)
	must(t, err)
	if want := []uint32{10, 20, 10, 30, 10, 20, 10, 10, 20}; !slices.Equal(sizes, want) {
		t.Errorf("got %v, want %v", sizes, want)
	}
}

// At this rate, a second burst would be due only after hours.
func TestABurstGoesAtOnce(t *testing.T) {
	e := connect(t, spectest.Of(t, "verb=read measure=bw events=on size=8"), nil)
	task := engine.Task{Size: 8, Count: 20, Depth: 4, PostList: 1, SignalEvery: 1, Rate: 0.001, Burst: 20}
	sent, _, err := e.run(t, task, 0)
	if err != nil || sent.Completed != 20 || sent.Ended-sent.Started != 20_000e9 {
		t.Errorf("got %+v, %v", sent, err)
	}
}

func TestReceivesAreReplacedInWholeLists(t *testing.T) {
	var posts []int
	s := spectest.Of(t, "verb=send measure=bw events=on size=8 rx-depth=8 recv-post-list=3")
	e := connect(t, s, func(role engine.Role, queue rdma.Queue) rdma.Queue {
		return spy{queue, func(batch []rdma.Request) []rdma.Request {
			receives := slices.DeleteFunc(
				slices.Clone(batch),
				func(r rdma.Request) bool { return r.Op != rdma.Receive },
			)
			if role == engine.Target && len(receives) > 0 {
				posts = append(posts, len(receives))
			}
			return batch
		}}
	})
	_, _, err := e.run(t, engine.Task{Size: 8, Count: 14, Depth: 8, PostList: 1, SignalEvery: 1}, 0)
	must(t, err)
	if want := []int{10, 3, 3, 3, 3}; !slices.Equal(posts, want) {
		t.Errorf("got %v, want %v", posts, want)
	}
}

func TestHowMuchOfTheMemoryMessagesReach(t *testing.T) {
	for options, want := range map[string]float64{
		"size=1K working-set=400K":                 0.25,
		"size=1K working-set=400K threads=2 qps=2": 0.25,
		"size=1K working-set=64K":                  1,
		"size=1K regions=200":                      0.5,
		// One large block is reached, and 50 of the 1024 small ones that fill the rest.
		"size-mix=64,128K working-set=192K": (131072 + 50*64) / 196608.0,
	} {
		if got := engine.Reached(spectest.Of(t, "write bw "+options), 100); got != want {
			t.Errorf("%s: got %v, want %v", options, got, want)
		}
	}
}
