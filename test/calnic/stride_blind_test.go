//go:build cgo

package calnic_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/test/duet"
	"stride/test/fakecuda/library"
)

var (
	blindCases = flag.Int("blind", 0, "run this many blind cases, on a quiet machine")
	blindFirst = flag.Int("blind-from", 0, "the seed of the first blind case")
)

// blindCase is a path with one cause of slowness, or none, of which stride is told nothing.
type blindCase struct {
	random *rand.Rand
	cause  string
	// end is where the cause lies, and share what it leaves of the link's Gb/s.
	end         string
	link, share float64
	verb        string
	kib         int
	// poster is the end that posts the requests.
	poster          string
	settings, flags []string
	// The first finding must have this ID and End, and these words.
	id, blamed, words string
}

func otherEnd(end string) string {
	return map[string]string{"client": "server", "server": "client"}[end]
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (c *blindCase) set(end, name string, value float64) {
	c.settings = append(c.settings, fmt.Sprintf("%s:%s=%g", end, name, value))
}

// microseconds is how long a message takes at the slow rate.
func (c *blindCase) microseconds() float64 { return float64(c.kib) * 8.192 / (c.link * c.share) }

func (c *blindCase) blame(id string) {
	c.id = id
	c.blamed = c.end
}

// source is the end that the data leaves.
func (c *blindCase) source() string {
	if c.verb == "read" {
		return otherEnd(c.poster)
	}
	return c.poster
}

const onGPUs = "--gpu 0 --remote-gpu 0"

var blindCauses = map[string]func(*blindCase){
	"none": func(*blindCase) {},
	"limit on a QP": func(c *blindCase) {
		c.poster = c.end
		c.set(c.end, "QP_RATE", c.link*c.share)
		c.blame("qp-bound")
	},
	"slow host": func(c *blindCase) {
		c.set(c.end, "RATE", c.link*c.share)
		c.blame("slow-host")
	},
	"slow link one way": func(c *blindCase) {
		c.set(c.source(), "PATH_RATE", c.link*c.share)
		c.id = "slow-direction"
		c.words = "only from the " + c.source()
	},
	"slow link": func(c *blindCase) {
		c.set("client", "PATH_RATE", c.link*c.share)
		c.set("server", "PATH_RATE", c.link*c.share)
		c.id = "slow-fabric"
	},
	"slow source port": func(c *blindCase) {
		port := 49153 + c.random.IntN(16000)
		c.set(c.poster, "SLOW_UDP_PORT", float64(port))
		c.set(c.poster, "SLOW_RATE", c.link*c.share)
		c.flags = append(c.flags, fmt.Sprint("--udp-port ", port))
		c.id = "slow-source-port"
		c.words = fmt.Sprintf("slow on source port %d, so one of the paths from the %s", port, c.source())
	},
	"short queue": func(c *blindCase) {
		depth := pick(c.random, 2, 4, 8)
		c.set(c.end, "RTT_US", float64(depth)*c.microseconds())
		c.flags = append(c.flags, fmt.Sprint("--tx-depth ", depth))
		c.id = "too-little-in-flight"
	},
	"few reads": func(c *blindCase) {
		c.verb = "read"
		c.set(c.end, "RTT_US", 16*c.microseconds())
		c.id = "too-little-in-flight"
		c.words = "16 outstanding reads"
	},
	"slow CPU": func(c *blindCase) {
		c.poster = c.end
		c.verb = pick(c.random, "write", "read") // a second sender and two receivers would need four cores
		c.kib = max(c.kib, 64)                   // smaller ones share a doorbell
		c.set(c.end, "DOORBELL_US", c.microseconds())
		c.blame("cpu-bound")
	},
	"slow receiver": func(c *blindCase) {
		c.poster = otherEnd(c.end)
		c.verb = "send"
		c.set(c.end, "RECEIVE_US", c.microseconds())
		c.blame("slow-receiver")
	},
	"slow GPU": func(c *blindCase) {
		c.set(c.end, "GPU_RATE", c.link*c.share)
		c.flags = append(c.flags, onGPUs)
		c.blame("slow-gpu-path")
	},
	"unreachable GPU": func(c *blindCase) {
		c.set(c.end, "GPU_UNREACHABLE", 1)
		c.flags = append(c.flags, onGPUs)
		c.blame("gpu-unreachable")
	},
}

// newBlindCase draws all but the cause and the link. Some cases use GPUs that are not at fault.
func newBlindCase(seed int, cause string, links ...float64) *blindCase {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	c := &blindCase{
		random: random, cause: cause, end: pick(random, "client", "server"), poster: pick(random, "client", "server"),
		link: pick(random, links...), share: 0.1 + 0.55*random.Float64(),
		verb: pick(random, "write", "write", "read", "send"), kib: pick(random, 64, 64, 128, 256),
	}
	c.settings = []string{fmt.Sprintf("PAYLOAD=64 DMABUF=1 OVERHEAD=1 SPEED=%g RATE=%[1]g", c.link)}
	c.flags = []string{pick(random, "", "", "", onGPUs)}
	blindCauses[cause](c)
	if c.poster == "server" {
		c.flags = append(c.flags, "--reverse")
	}
	return c
}

func (c *blindCase) args() string {
	return fmt.Sprintf("%s bw -D 200ms -s %dK %s", c.verb, c.kib, strings.Join(c.flags, " "))
}

// How a blind case came out.
const (
	right   = "right"
	noCause = "no cause named"
	wrong   = "wrong"
)

func (c *blindCase) run(t *testing.T, cuda string) (outcome, account string) {
	t.Helper()
	h := newHosts(t, strings.Join(c.settings, " "))
	ended := h.unasked(c.args(), "", "LD_LIBRARY_PATH="+cuda)
	run := h.document(ended.Client)
	account = fmt.Sprintf("%s: %s with %s\n%s", c.cause, c.args(), c.settings, ended.Client.Stderr)
	var first result.Finding
	if result.CountTested(run.Findings) > 0 {
		first = run.Findings[0]
	}
	switch {
	case first.ID == c.id && first.End == c.blamed && strings.Contains(first.Message, c.words):
		return right, account
	case slices.Contains([]string{"", "unsteady", "cpu-shared", "below-ceiling"}, first.ID):
		return noCause, account
	}
	return wrong, account
}

// unasked runs a client with its warm-up and experiments, against a server that has only its own flags.
func (h hosts) unasked(args, serverFlags string, env ...string) duet.Outcome {
	h.t.Helper()
	server, client, port := h.commands(args, serverFlags, env...)
	return duet.Run(server, client, port)
}

func TestBlindCases(t *testing.T) {
	if *blindCases == 0 {
		t.Skip("give -blind N")
	}
	cuda := library.Build(t)
	causes := slices.Sorted(maps.Keys(blindCauses))
	counts := map[string]map[string]int{}
	total := map[string]int{}
	for seed := *blindFirst; seed < *blindFirst+*blindCases; seed++ {
		cause := causes[seed%len(causes)]
		outcome, account := newBlindCase(seed, cause, 25, 100, 200, 400).run(t, cuda)
		if counts[cause] == nil {
			counts[cause] = map[string]int{}
		}
		counts[cause][outcome]++
		total[outcome]++
		if outcome != right {
			t.Logf("seed %d, %s; %s", seed, outcome, account)
		}
	}
	for _, cause := range causes {
		count := counts[cause]
		_, _ = fmt.Fprintf(os.Stdout, "%-18s %3d right %3d no cause named %3d wrong\n",
			cause, count[right], count[noCause], count[wrong])
	}
	if total[wrong] > 0 || total[right]*100 < *blindCases*95 {
		t.Errorf("got %v, want 95%% right and none wrong", total)
	}
}

// On a link this slow, the queues ride out a busy machine. One that is too busy names no cause, and never a wrong one.
func TestAFewBlindCases(t *testing.T) {
	if testing.Short() {
		t.Skip("it streams for seconds")
	}
	cuda := library.Build(t)
	for seed, cause := range []string{"none", "limit on a QP", "slow host", "slow GPU", "unreachable GPU"} {
		t.Run(cause, func(t *testing.T) {
			var outcome, account string
			for range 5 {
				c := newBlindCase(seed, cause, 10)
				c.verb = "write" // one polling thread
				if outcome, account = c.run(t, cuda); outcome != noCause {
					break
				}
			}
			if outcome != right {
				t.Errorf("%s; %s", outcome, account)
			}
		})
	}
}

func TestBlindRamps(t *testing.T) {
	if *blindCases == 0 {
		t.Skip("give -blind N")
	}
	for settings, settles := range map[string]bool{"RAMP_MS=200": true, "RAMP_MS=800": true, "RAMP_MS=4000": false} {
		h := newHosts(t, "PAYLOAD=64 OVERHEAD=1 RATE=25 "+settings)
		point := h.document(h.unasked("write bw", "").Client).Points[0]
		settled := point.WarmUp.Settled != nil && *point.WarmUp.Settled
		fullFromTheStart := point.Intervals[0].BandwidthGbps > 0.95*point.CeilingGbps
		if settled != settles || fullFromTheStart != settles {
			t.Errorf("%s: got %+v, and then %+v", settings, point.WarmUp, point.Intervals[0])
		}
	}
}
