//go:build cgo

package verbs_test

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/spec"
	"stride/test/calnic"
)

// plainDevice hides the native loops, which leaves the engine its own.
type plainDevice struct{ rdma.Device }

func (d plainDevice) NewQueue(config rdma.QueueConfig) (rdma.Queue, error) {
	queue, err := d.Device.NewQueue(config)
	return struct{ rdma.Queue }{queue}, err
}

// links are the initiator's and the target's.
type links struct {
	spec spec.Spec
	ends [2]*engine.Link
}

// connectLinks takes a test such as "write bw qps=2", and the ends that are to use the Go loops.
func connectLinks(t *testing.T, subject conformance.Subject, test string, inGo [2]bool) links {
	t.Helper()
	var l links
	words := strings.Fields(test)
	defaults := "connection=RC qps=1 size=8 tx-depth=32 rx-depth=64 post-list=8 cq-mod=8 inline=32"
	for _, option := range append(strings.Fields(defaults+" verb="+words[0]+" measure="+words[1]), words[2:]...) {
		name, value, _ := strings.Cut(option, "=")
		var err error
		l.spec, err = l.spec.Parse(name, cmp.Or(value, "true"))
		must(t, err)
	}
	device := open(t, subject.Name)
	port := device.Info().Ports[0]
	for i, role := range []engine.Role{engine.Initiator, engine.Target} {
		if spec.Bidirectional.Of(l.spec) {
			role = engine.Both
		}
		own := device
		if inGo[i] {
			own = plainDevice{device}
		}
		link, err := engine.NewLink(own, engine.LinkConfig{
			Spec: l.spec, Role: role, QPs: spec.QPs.Of(l.spec), Port: port, Allocate: engine.HostAllocator(l.spec, -1),
		})
		must(t, err)
		t.Cleanup(func() { must(t, link.Close()) })
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(link.Memory().Bytes())
		l.ends[i] = link
	}
	for i, link := range l.ends {
		peer := l.ends[1-i].Offer()
		var paths []rdma.Path
		for _, endpoint := range peer.Endpoints {
			path := rdma.Path{
				GIDIndex:      subject.GIDIndex,
				Timeout:       14,
				Retries:       7,
				RNRRetries:    7,
				ReadsIssued:   4,
				ReadsAccepted: 4,
			}
			paths = append(paths, addressed(path, port, endpoint))
		}
		must(t, link.Queue().Connect(paths))
		must(t, link.Start(peer))
	}
	return l
}

func (l links) start(t *testing.T, count uint64) (jobs [2]*engine.Job) {
	t.Helper()
	task := engine.NewTask(l.spec, l.spec.Sizes()[0])
	task.Count = count
	for i, link := range l.ends {
		var err error
		jobs[i], err = link.NewJob(task)
		must(t, err)
	}
	for _, job := range []*engine.Job{jobs[1], jobs[0]} {
		job.Start(engine.Place{CPU: -1, Shared: true}, 0)
		watchdog := time.AfterFunc(30*time.Second, job.Abort)
		t.Cleanup(func() { watchdog.Stop(); job.Abort(); <-job.Done() })
	}
	return jobs
}

// run runs one point, and gives both ends' counts.
func (l links) run(t *testing.T, count uint64) string {
	t.Helper()
	jobs := l.start(t, count)
	first, err := jobs[0].Wait()
	must(t, err)
	if !l.ends[1].Polls() {
		jobs[1].Finish()
	}
	second, err := jobs[1].Wait()
	must(t, err)
	if want := count * uint64(spec.QPs.Of(l.spec)); first.Completed != want || first.Ended <= first.Started {
		t.Errorf("the initiator has %+v, want %d completed", first, want)
	}
	return fmt.Sprint(first.Completed, first.Arrived, first.LostProbes, second.Completed, second.Arrived)
}

// Sends that run on credit carry immediate data, which tells them from the credits in calnic's counts.
var loopTests = []string{
	"write bw",
	"write bw qps=3 post-list=5 cq-mod=7",
	"write bw size=200 post-list=24 cq-mod=32 post-api=ibv_wr",
	"write bw post-list=1 cq-mod=1 tx-depth=1 bidirectional",
	"write bw immediate qps=2",
	"read bw qps=2 size=1000 cq-mod=3",
	"atomic bw qps=2",
	"send bw immediate size=100 rx-depth=8 post-list=4 cq-mod=4",
	"send bw immediate qps=3 srq",
	"send bw connection=UD qps=2 rx-depth=512",
	"write bw connection=SRD qps=2 cq-mod=1",
	"read lat qps=2",
	"atomic lat atomic-op=compare-swap",
	"write lat cq-mod=4 size=33",
	"write lat immediate qps=2",
	"send lat rx-depth=1 tx-depth=1 post-list=1 cq-mod=1",
	"send lat immediate connection=UD qps=2",
	"send lat immediate lat-kind=completion rx-depth=8",
}

// The loops must ask the same of the NIC, which counts for itself, and leave the same bytes.
func TestNativeLoopsMatchTheGoLoops(t *testing.T) {
	const variable = "STRIDE_TEST_LOOPS"
	if loops, test, inside := strings.Cut(os.Getenv(variable), ":"); inside {
		l := connectLinks(t, calnicSubject(t), test, [2]bool{loops == "go", loops == "go"})
		// The second point starts in the middle of a list, a signalling period and the slots.
		counts := []string{l.run(t, 101), l.run(t, 1), l.run(t, 150)}
		received := l.ends[1].Memory().Bytes()
		if spec.SRQ.Of(l.spec) {
			received = nil // which QP's message takes which shared receive is a matter of timing
		}
		fmt.Printf("counts: %q, bytes %.8x %.8x\n",
			counts, sha256.Sum256(l.ends[0].Memory().Bytes()), sha256.Sum256(received))
		return
	}
	for _, test := range loopTests {
		t.Run(test, func(t *testing.T) {
			t.Parallel()
			observe := func(loops string) string {
				pose := "POSE=connectx6"
				if strings.Contains(test, "SRD") {
					pose = "POSE=efa"
				}
				host := calnic.New(t).Host(pose)
				cmd := host.Command(t.Context(), os.Args[0], "-test.run=^TestNativeLoopsMatchTheGoLoops$")
				cmd.Env = append(cmd.Env, variable+"="+loops+":"+test)
				output, err := cmd.CombinedOutput()
				stats, statsErr := host.Stats()
				counts := regexp.MustCompile(`counts: .*`).Find(output)
				if err != nil || statsErr != nil || counts == nil || stats.Violations+stats.RNR+stats.Lost > 0 {
					t.Fatalf("%s loops: %v, %v, %+v\n%s", loops, err, statsErr, stats, output)
				}
				return fmt.Sprintf("%s, %+v", counts, withoutTiming(stats, strings.Contains(test, "immediate")))
			}
			if reference, native := observe("go"), observe("c"); native != reference {
				t.Errorf("the loops differ\nGo: %s\nC:  %s", reference, native)
			}
		})
	}
}

// withoutTiming leaves out credits, since the last ones race with the end of the point.
func withoutTiming(stats calnic.Stats, credited bool) calnic.Stats {
	if credited {
		credits := stats.Sends
		stats.Requests -= credits
		stats.Signalled -= credits
		stats.Bytes -= credits * rdma.CreditBytes
		stats.Sends = 0
		stats.Receives = 0
		stats.Doorbells = 0
	}
	return stats
}

// awaitProgress returns once a job has completed some messages.
func awaitProgress(t *testing.T, job *engine.Job) {
	t.Helper()
	for completed := uint64(0); completed < 100; completed, _ = job.Progress() {
		select {
		case <-job.Done():
			_, err := job.Wait()
			t.Fatalf("the job ended by itself: %v", err)
		case <-time.After(time.Millisecond):
		}
	}
}

func TestNativeLoopsObeyOrders(t *testing.T) {
	if !calnic.Inside(t) {
		return
	}
	for _, test := range []string{"write bw qps=3 post-list=5 cq-mod=7", "send bw", "read lat", "write lat", "send lat"} {
		l := connectLinks(t, calnicSubject(t), test, [2]bool{})
		jobs := l.start(t, 0)
		awaitProgress(t, jobs[0])
		jobs[0].Finish()
		outcome, err := jobs[0].Wait()
		must(t, err)
		for strings.HasPrefix(test, "send") && arrived(jobs[1]) < outcome.Completed {
			time.Sleep(time.Millisecond)
		}
		jobs[1].Finish()
		_, err = jobs[1].Wait()
		must(t, err)

		l.run(t, 10) // a finished link is fit for the next point
		jobs = l.start(t, 0)
		awaitProgress(t, jobs[0])
		for _, job := range jobs {
			job.Abort()
			if _, err := job.Wait(); !errors.Is(err, rdma.ErrAborted) {
				t.Errorf("%s: an aborted job returned %v", test, err)
			}
		}
	}
}

func arrived(job *engine.Job) uint64 {
	_, count := job.Progress()
	return count
}

func TestNativeLoopsReportTheFirstError(t *testing.T) {
	for _, test := range []string{"write bw qps=2", "send bw", "read lat", "send lat lat-kind=completion"} {
		t.Run(test, func(t *testing.T) {
			if calnic.Inside(t, "ERROR_AT=5", "ERROR=12") {
				_, err := connectLinks(t, calnicSubject(t), test, [2]bool{}).start(t, 100)[0].Wait()
				mustSay(t, err, "RETRY_EXC_ERR")
			}
		})
	}
}

func TestLostProbesAreCounted(t *testing.T) {
	if !calnic.Inside(t, "LOSS_EVERY=8") {
		return
	}
	outcome, err := connectLinks(t, calnicSubject(t), "send lat immediate connection=UD", [2]bool{}).start(t, 10)[0].Wait()
	must(t, err)
	if outcome.LostProbes == 0 || outcome.Samples.Count() == 0 || outcome.LostProbes+outcome.Samples.Count() != 10 {
		t.Errorf("%d probes were lost and %d answered, of 10", outcome.LostProbes, outcome.Samples.Count())
	}
}

// Load only lengthens a sample and the time around them all, so these bounds hold on any machine.
func TestNativeClockKeepsRealTime(t *testing.T) {
	if !calnic.Inside(t, "RTT_US=1000") {
		return
	}
	const probes, roundTrip = 20, float64(time.Millisecond)
	l := connectLinks(t, calnicSubject(t), "read lat", [2]bool{})
	before := rdma.Now()
	outcome, err := l.start(t, probes)[0].Wait()
	after := rdma.Now()
	must(t, err)
	summary := outcome.Samples.Summary("", 1)
	span := float64(outcome.Ended - outcome.Started)
	if summary.Min < 0.995*roundTrip || summary.P50 < summary.Min || summary.Mean*probes > 1.001*span {
		t.Errorf("round trips of 1 ms over %v ns read as %+v", span, summary)
	}
	if outcome.Started < before || float64(outcome.Ended-after) > 0.001*span {
		t.Errorf("the window %d to %d is not within %d to %d", outcome.Started, outcome.Ended, before, after)
	}
}
