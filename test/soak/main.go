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
	stride, dir string
	devices     []*device
	meanPause   time.Duration

	mu       sync.Mutex
	rounds   map[string]int // by scenario and blow
	failures int
	printed  map[string]int // the points of every result that was printed, by its id
}

func main() {
	length := flag.Duration("for", 30*time.Minute, "how long to start new rounds")
	seed := flag.Uint64("seed", 1, "round N takes its choices from this and N")
	workers := flag.Int("lanes", 2, "rounds that run at once")
	devices := flag.String("devices", "soft0,calnic",
		"`names` of the devices to use; calnic is loaded where it is named")
	s := &soak{rounds: map[string]int{}, printed: map[string]int{}}
	flag.StringVar(&s.stride, "stride", "bin/stride", "the `binary` to soak")
	flag.DurationVar(&s.meanPause, "pause", 300*time.Millisecond,
		"mean time from a round's start to its blow; raise it on a slow machine")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(ctx, *length)
	err := s.run(ctx, strings.Split(*devices, ","), *seed, *workers)
	cancel()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func (s *soak) run(ctx context.Context, devices []string, seed uint64, workers int) (err error) {
	if s.stride, err = exec.LookPath(s.stride); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp("", "soak-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	for _, name := range devices {
		d, err := s.openDevice(name)
		if err != nil {
			return err
		}
		defer d.server.kill()
		s.devices = append(s.devices, d)
	}

	numbers := make(chan uint64)
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for number := range numbers {
				s.play(number, rand.New(rand.NewPCG(seed, number)))
			}
		})
	}
	for number := uint64(1); ctx.Err() == nil; number++ {
		numbers <- number
	}
	close(numbers)
	all.Wait()
	return s.finish()
}

func (s *soak) finish() error {
	rounds := 0
	for _, kind := range slices.Sorted(maps.Keys(s.rounds)) {
		fmt.Printf("%6d  %s\n", s.rounds[kind], kind)
		rounds += s.rounds[kind]
	}
	fmt.Printf("%6d  rounds, %d failed\n", rounds, s.failures)
	var errs []error
	for _, d := range s.devices {
		errs = append(errs, s.checkLevel(d))
	}
	if s.failures > 0 {
		errs = append(errs, fmt.Errorf("%d rounds failed", s.failures))
	}
	return errors.Join(append(errs, s.checkHistory())...)
}
