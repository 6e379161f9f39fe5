package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"stride/test/duet"
)

// disruption is what happens to one process of a round.
type disruption struct {
	name   string
	signal syscall.Signal
}

// disruptions lists a kill four times, since that leaves the most for the survivors to clean up.
var disruptions = []disruption{
	{"untouched", 0},
	{"killed", syscall.SIGKILL},
	{"killed", syscall.SIGKILL},
	{"killed", syscall.SIGKILL},
	{"killed", syscall.SIGKILL},
	{"interrupted", syscall.SIGINT},
	{"terminated", syscall.SIGTERM},
	{"frozen", syscall.SIGSTOP},
}

// round is one run of one scenario.
type round struct {
	*soak
	*rand.Rand
	device     *device
	disruption disruption
	disrupted  time.Time
	// kind is what the round is counted as.
	kind string
	// mayBlameHost is set where an agent is disrupted under a job that judges hosts.
	mayBlameHost bool
}

// scenarios lists those that pick a job three times, since there are many jobs.
var scenarios = []struct {
	name string
	play func(*round) error
}{
	{"client of a lasting server", (*round).lasting},
	{"end of a single test", (*round).oneShot},
	{"end of a suite", (*round).suite},
	{"end of a perftest run", (*round).perftest},
	{play: (*round).onLaunchedAgents},
	{play: (*round).onLaunchedAgents},
	{play: (*round).onLaunchedAgents},
	{play: (*round).throughServers},
	{play: (*round).throughServers},
	{play: (*round).throughServers},
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (s *soak) play(number uint64, random *rand.Rand) {
	r := &round{soak: s, Rand: random, device: pick(random, s.devices...), disruption: pick(random, disruptions...)}
	scenario := pick(random, scenarios...)
	r.kind = scenario.name
	err := scenario.play(r)
	kind := r.kind + ", " + r.disruption.name
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rounds[kind]++
	if err != nil {
		s.failures++
		fmt.Printf("round %d on %s (%s): %v\n\n", number, r.device.name, kind, err)
	}
}

// test is the command line of a short test.
func (r *round) test() string {
	verb := pick(r.Rand, "write", "send", "read")
	length := pick(r.Rand, " -D 200ms", " -n 100")
	if r.IntN(3) == 0 {
		return verb + " lat -s 8,1K --warm-up 20ms" + length + pick(r.Rand, "", "", " -e", " --verify", " -q 4", " -R")
	}
	return verb + " bw -s 64,64K --warm-up 20ms" + length +
		pick(r.Rand, "", " -b", " -e", " --verify", " -q 16", " -q 2 --threads 2", " --reverse", " -R",
			" --rate 1000msg/s", " --interval 50ms")
}

// shortPause is mostly short, so that every step of set-up gets disrupted.
func (r *round) shortPause() time.Duration {
	return time.Duration(r.ExpFloat64() * float64(r.meanPause))
}

// disrupt ignores errors, since the victim may have ended by itself.
func (r *round) disrupt(victim *os.Process) {
	r.disrupted = time.Now()
	_ = victim.Signal(r.disruption.signal)
	if r.disruption.signal == syscall.SIGSTOP {
		// On either side of the 6 s for which a silent peer is believed alive.
		time.Sleep(time.Duration(r.Int64N(int64(9 * time.Second))))
		_ = victim.Signal(syscall.SIGCONT)
	}
}

func (r *round) dial(env []string, line string, port int) (*process, error) {
	return r.start(append(env, r.device.clientEnv...), fmt.Sprintf("%s%s -p %d 127.0.0.1", line, r.device.flag, port))
}

const asJSON = " --format json --wait 3s"

func (r *round) lasting() error {
	client, err := r.dial(token, r.test()+asJSON, r.device.port)
	if err != nil {
		return err
	}
	client.endsWithin(r.shortPause())
	r.disrupt(client.cmd.Process)
	return r.judge(client, true)
}

func (r *round) oneShot() error {
	test := r.test()
	return r.pair(nil, test, test+asJSON)
}

func (r *round) suite() error {
	return r.pair(token, "serve", "suite run quick -D 50ms --warm-up 10ms"+asJSON)
}

func (r *round) perftest() error {
	verb := pick(r.Rand, "write", "send", "read")
	test := "perftest ib_" + verb + pick(r.Rand, "_bw -n 500", "_lat -n 500", "_bw -D 1 -f 0")
	return r.pair(nil, test, test)
}

// pair disrupts either end.
func (r *round) pair(env []string, serverLine, clientLine string) error {
	server, port, err := r.listen(append(env, r.device.serverEnv...), serverLine+r.device.flag)
	if err != nil {
		return err
	}
	defer server.kill()
	client, err := r.dial(env, clientLine, port)
	if err != nil {
		return err
	}
	victim := pick(r.Rand, client, server)
	client.endsWithin(r.shortPause())
	r.disrupt(victim.cmd.Process)
	err = r.judge(client, victim == client)
	// A lasting server waits on, and so does one that no client has reached.
	if !server.endsWithin(200*time.Millisecond) && duet.Listening(port) {
		_ = server.cmd.Process.Signal(syscall.SIGTERM) // it may just have ended
		return errors.Join(err, server.wait(), exitedWith(server, 130, 1, 0))
	}
	return errors.Join(err, r.judge(server, victim == server))
}
