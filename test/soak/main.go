// Command soak runs stride over and over while it kills, interrupts and freezes peers at random.
// It exits with 1 if anything hangs, crashes, leaks, loses a result or reports a wrong number.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// soak is what all rounds share.
type soak struct {
	stride, dir       string
	devices           []*device
	seed              uint64
	parallel          int
	length, meanPause time.Duration

	mu       sync.Mutex
	rounds   map[string]int // by scenario and disruption
	failures int
	printed  map[string]int // the points of every result that was printed, by its id
}

func main() {
	s := &soak{rounds: map[string]int{}, printed: map[string]int{}}
	flag.DurationVar(&s.length, "for", 30*time.Minute, "how long to start new rounds")
	flag.Uint64Var(&s.seed, "seed", 1, "round N takes its choices from this and N")
	flag.IntVar(&s.parallel, "parallel", 2, "rounds that run at once")
	devices := flag.String("devices", "soft0,calnic",
		"`names` of the devices to use; calnic is loaded where it is named")
	flag.StringVar(&s.stride, "stride", "bin/stride", "the `binary` to soak")
	flag.DurationVar(&s.meanPause, "pause", 300*time.Millisecond,
		"mean time from a round's start to its disruption; raise it on a slow machine")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := s.run(ctx, strings.Split(*devices, ","))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func (s *soak) run(ctx context.Context, devices []string) (err error) {
	if s.stride, err = exec.LookPath(s.stride); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "soak-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	for _, name := range devices {
		d, err := s.openDevice(name)
		defer d.kill()
		if err != nil {
			return err
		}
		s.devices = append(s.devices, d)
	}
	s.playRounds(ctx)
	return s.finish()
}

// playRounds shows the servers' usage now and then, so that a slow leak can be seen as a trend.
func (s *soak) playRounds(ctx context.Context) {
	const samples = 6
	ctx, cancel := context.WithTimeout(ctx, s.length)
	defer cancel()
	numbers := make(chan uint64)
	var all sync.WaitGroup
	for range s.parallel {
		all.Go(func() {
			for number := range numbers {
				s.play(number, rand.New(rand.NewPCG(s.seed, number)))
			}
		})
	}
	sample := time.Tick(s.length / samples)
	for number := uint64(1); ctx.Err() == nil; {
		select {
		case numbers <- number:
			number++
		case <-sample:
			for _, d := range s.devices {
				fmt.Printf("at round %d, %s: %v\n", number, d.servers[0].name, d.servers[0].usage())
			}
		}
	}
	close(numbers)
	all.Wait()
}

func (s *soak) finish() error {
	rounds := 0
	for _, kind := range slices.Sorted(maps.Keys(s.rounds)) {
		fmt.Printf("%6d  %s\n", s.rounds[kind], kind)
		rounds += s.rounds[kind]
	}
	fmt.Printf("%6d  rounds, %d failed\n", rounds, s.failures)
	idleGoroutines, err := s.idleGoroutines()
	errs := []error{err}
	for _, d := range s.devices {
		errs = append(errs, s.checkLeaks(d, idleGoroutines))
	}
	if s.failures > 0 {
		errs = append(errs, fmt.Errorf("%d rounds failed", s.failures))
	}
	return errors.Join(append(errs, s.checkHistory())...)
}
