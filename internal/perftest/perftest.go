// Package perftest lets stride stand in for perftest's programs. It translates their flags to a
// spec and a result to their tables, and speaks their TCP exchange, so that one end can be stock.
//
// A test takes one of two routes. One that perftest's exchange can carry is a stock run (stock.go), which
// drives an engine.Link itself. Any other, such as one with -R, is a native run (native.go): an ordinary
// two-host test over stride's own protocol, with stride at both ends.
package perftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"stride/internal/devices"
	"stride/internal/gpu"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/tuning"
)

// Programs lists the names that stride answers to.
func Programs() []string {
	var names []string
	for _, verb := range spec.Verb.Choices {
		for _, measure := range spec.Measure.Choices {
			names = append(names, "ib_"+verb+"_"+measure)
		}
	}
	return names
}

// ErrShown is the end of -h and -V, which perftest gives the exit code of a failure.
var ErrShown = errors.New("help or version shown")

// Run acts as one of Programs. Every error stands for exit code 1.
func Run(ctx context.Context, program string, args []string, stdout, stderr io.Writer) error {
	line, err := parseCommandLine(args)
	switch {
	case err != nil:
		return err
	case line.has("help"):
		fmt.Fprint(stdout, usage(program))
		return ErrShown
	case line.has("version"):
		fmt.Fprintln(stdout, "Version:", version)
		return ErrShown
	}
	return line.withUsersFlag(run(ctx, program, line, stdout, stderr))
}

// withUsersFlag has a mistake name the flag that the user gave, and not stride's own for the option.
func (c *commandLine) withUsersFlag(err error) error {
	if _, mistake := errors.AsType[*spec.Error](err); !mistake {
		return err
	}
	text := err.Error()
	text = strings.NewReplacer(
		"--"+spec.RecvPostList.Name+":", "--recv_post_list:",
		"--"+spec.WorkingSet.Name+":", "--size:",
	).Replace(text)
	for _, f := range flags {
		if f.option != nil && c.has(f.name) {
			text = strings.Replace(text, "--"+f.option.Name+":", "--"+f.name+":", 1)
		}
	}
	if f, given := c.firstOf(gpuChoosers); given {
		text = strings.Replace(text, "--"+spec.GPU.Name+":", "--"+f.name+":", 1)
	}
	if f, given := c.firstOf(gpuWays); given {
		text = strings.Replace(text, "--"+spec.GPUVia.Name+":", "--"+f.name+":", 1)
	}
	return errors.New(text)
}

func run(ctx context.Context, program string, line *commandLine, stdout, stderr io.Writer) error {
	words := strings.Split(program, "_")
	o, err := translate(words[1], words[2], line)
	if err != nil {
		return err
	}
	if o.jsonFile != "" {
		if err := textfile.CheckWritable(o.jsonFile); err != nil {
			return err
		}
	}
	if err := gpu.Check(host.System{}, o.test); err != nil {
		return err
	}
	s, err := findSite(o)
	if err != nil {
		return err
	}
	s.announce = func(end tuning.End) { o.announceClamps(end, stdout, stderr) }
	if !o.byAddress {
		s.announce(s.end)
	}
	p := &printer{options: o, out: stdout, needsStride: needsStride(o.test, s.end.Port.Protocol)}
	p.watched = counters{system: s.system, names: o.counters}
	if !o.byAddress { // a wrong name is said before any wait
		if err := p.watched.open(s.end.Device.Name, s.end.Port.Number); err != nil {
			return err
		}
	}
	rec := &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{p}, WantsSamples: o.unsorted}
	if p.needsStride != "" {
		err = runNative(ctx, o, s, p.needsStride, rec, p.waiting)
	} else {
		err = runStock(ctx, o, s, rec, p.waiting)
	}
	shown := p.finish()
	if err == nil {
		s.held.wait(ctx, o.waitDestroy, stdout)
	}
	return cmp.Or(err, s.held.release(), shown, o.checkLimits(rec.Run))
}

// site is the port that this end uses.
type site struct {
	system  host.System
	devices []rdma.Info
	// end is only some active port until an address has chosen the device.
	end tuning.End
	own route.End
	// announce says what a port makes of -m and -o.
	announce func(tuning.End)
	held     resources
}

// findSite picks the port as perftest does, and names it in the test. There is no fallback to the
// built-in device: a health check must fail when the NIC is gone.
func findSite(o *options) (*site, error) {
	s := &site{}
	list, err := devices.List(s.system)
	if err != nil {
		return nil, err
	}
	s.devices = list
	if !spec.Device.In(o.test) {
		first := slices.IndexFunc(list, func(info rdma.Info) bool { return info.Kind != rdma.Builtin })
		if first < 0 {
			return nil, errors.New("this host shows no RDMA device; stride doctor looks for the cause, " +
				"and -d " + devices.Builtin + " measures TCP")
		}
		if !o.byAddress {
			o.test = spec.Device.Set(o.test, []spec.DeviceName{{Name: list[first].Name}})
		}
	}
	offer, err := route.NewOffer(s.system, list, o.test, netip.IPv6Loopback())
	if err != nil {
		return nil, err
	}
	s.end = tuning.EndOf(&offer.Facts, offer.Candidates[0].Device, offer.Candidates[0].Port)
	if o.pkeyIndex >= max(1, len(s.end.Port.PKeys)) {
		return nil, fmt.Errorf("--pkey_index: %s has only %d partition keys", s.end, len(s.end.Port.PKeys))
	}
	if needsStride(o.test, s.end.Port.Protocol) != "" {
		return s, nil
	}
	// The exchange tells nothing of the peer's addresses, so the port is paired with itself.
	choice, err := route.Choose(o.test, &offer, &offer)
	if err != nil {
		return nil, err
	}
	s.own = choice.Rails[0].Client
	return s, nil
}

// checkLimits passes if any size does, as perftest's -w and -y do.
func (o *options) checkLimits(run *result.Run) error {
	var bandwidth, rate float64
	for _, point := range run.Points {
		bandwidth = max(bandwidth, o.shown(point.BandwidthGbps))
		rate = max(rate, point.MessagesPerSecond/1e6)
	}
	switch {
	case bandwidth < o.minBandwidth:
		return errors.New("the bandwidth is below --limit_bw")
	case rate < o.minMessageRate:
		return errors.New("the message rate is below --limit_msgrate")
	}
	return nil
}
