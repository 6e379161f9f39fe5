package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// kernelCount is a number that the guest's kernel keeps for all processes. System calls are not among them:
// a tracepoint patches the running kernel, which now and then crashes it under QEMU.
type kernelCount struct {
	path   string
	number *regexp.Regexp
}

var (
	contextSwitches = kernelCount{"/proc/stat", regexp.MustCompile(`(?m)^ctxt (\d+)`)}
	sentPackets     = kernelCount{
		"/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts", regexp.MustCompile(`(\d+)`),
	}
)

func (c kernelCount) read() (float64, error) {
	text, err := os.ReadFile(c.path)
	if err != nil {
		return 0, err
	}
	found := c.number.FindSubmatch(text)
	if found == nil {
		return 0, fmt.Errorf("%s has nothing like %s", c.path, c.number)
	}
	return strconv.ParseFloat(string(found[1]), 64)
}

// riseDuring runs a job, even if this round has run it before. Nothing else runs in the guest meanwhile.
func (c kernelCount) riseDuring(b *rig, j job) (float64, error) {
	before, err := c.read()
	if err != nil {
		return 0, err
	}
	delete(b.outcomes, j)
	if _, err := b.run(j); err != nil {
		return 0, err
	}
	after, err := c.read()
	return after - before, err
}

// perTrip takes a short run from a long one, which leaves out the start and the end.
func (c kernelCount) perTrip(jobOf func(trips string) job) side {
	const few, many = 100, 3100
	return func(b *rig) (float64, error) {
		short, err := c.riseDuring(b, jobOf(strconv.Itoa(few)))
		if err != nil {
			return 0, err
		}
		long, err := c.riseDuring(b, jobOf(strconv.Itoa(many)))
		return (long - short) / (many - few), err
	}
}
