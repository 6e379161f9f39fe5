package engine

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"stride/internal/rdma"
)

// A Schedule is a rank's part in a flow list: transfers that each start when their own time has come and
// what they wait for has happened. Transfers on one flow take turns, in the order in which they became
// ready. So a notice carries a tag, by which the receiver knows which transfer has arrived.
//
// A pass through the schedule ends when all its transfers have been delivered and all of Incoming have arrived.
type Schedule struct {
	Sends []Scheduled
	Waits []Wait
	// Arrivals holds the incoming flow of each transfer that is waited for. Its tag is its index plus 1.
	Arrivals []uint32
	// Incoming counts the transfers of each incoming flow.
	Incoming []uint64
}

// Scheduled is a transfer in a schedule. One without bytes is a signal, and counts in no time.
type Scheduled struct {
	Flow uint32
	// Tag is 0 where the receiver does not wait for it.
	Tag   uint32
	Bytes uint64
	// Start counts from the start of the pass, and Pause from the end of the last wait.
	Start, Pause time.Duration
}

// Wait holds one of Sends back until another has been delivered, or until one of Arrivals has arrived.
type Wait struct {
	Send, For uint32
	Arrival   bool
}

const (
	noSend = math.MaxUint32
	never  = math.MaxInt64
)

// scheduler works through a schedule on the sending thread. Its events are the deliveries of Sends, and
// then the Arrivals.
type scheduler struct {
	Schedule
	sender *sender
	// waiters holds, from firstWaiter of an event up to that of the next, the sends that wait for it.
	waiters, firstWaiter []uint32
	// waits counts the events that each send waits for, and waitsLeft those still to come in this pass.
	waits, waitsLeft []uint32
	// roots holds the sends that wait for no event, the earliest first. nextRoot has yet to become ready.
	roots    []uint32
	nextRoot int
	hasTimes bool
	// delayed holds the sends whose waits are over and whose time has not come.
	delayed delayedSends
	// readyAt is when each send became ready, or will. behind links those that queue for one flow.
	readyAt []int64
	behind  []uint32
	queues  []sendQueue
	// notices counts those of each arrival over all passes. A sender may be a pass ahead.
	notices []uint64
	tags    []uint32

	pass        uint64
	origin      int64
	undelivered int
}

type sendQueue struct{ first, last uint32 }

// Schedule gives the exchange what a Program with Scheduled set runs. The schedule may come from the network.
func (x *Exchange) Schedule(schedule Schedule) error {
	if !x.config.Tagged || !schedule.fits(x.config) {
		return errors.New("the list of flows does not fit the QPs that were made for it")
	}
	if x.out != nil {
		x.out.scheduler = newScheduler(x.out, schedule)
	}
	return nil
}

func (s *Schedule) fits(config ExchangeConfig) bool {
	lacksFlow := func(send Scheduled) bool { return int(send.Flow) >= len(config.Out) }
	lacksIncoming := func(flow uint32) bool { return int(flow) >= len(config.In) }
	dangles := func(wait Wait) bool {
		events := len(s.Sends)
		if wait.Arrival {
			events = len(s.Arrivals)
		}
		return int(wait.Send) >= len(s.Sends) || int(wait.For) >= events
	}
	return len(s.Incoming) == len(config.In) && !slices.ContainsFunc(s.Sends, lacksFlow) &&
		!slices.ContainsFunc(s.Arrivals, lacksIncoming) && !slices.ContainsFunc(s.Waits, dangles)
}

func newScheduler(s *sender, schedule Schedule) *scheduler {
	sends := len(schedule.Sends)
	c := &scheduler{
		Schedule:  schedule,
		sender:    s,
		waits:     make([]uint32, sends),
		waitsLeft: make([]uint32, sends),
		readyAt:   make([]int64, sends),
		behind:    make([]uint32, sends),
		queues:    slices.Repeat([]sendQueue{{first: noSend}}, len(s.flows)),
		notices:   make([]uint64, len(schedule.Arrivals)),
	}
	c.delayed = delayedSends{readyAt: c.readyAt, sends: make([]uint32, 0, sends)}
	c.indexWaits()
	for number, send := range c.Sends {
		c.hasTimes = c.hasTimes || send.Start > 0
		if c.waits[number] == 0 {
			c.roots = append(c.roots, uint32(number))
		}
	}
	slices.SortStableFunc(c.roots, func(a, b uint32) int { return cmp.Compare(c.rootTime(a), c.rootTime(b)) })
	return c
}

// indexWaits sorts the waits by their events, and keeps the order of each event's.
func (c *scheduler) indexWaits() {
	eventOf := func(wait Wait) int {
		if wait.Arrival {
			return len(c.Sends) + int(wait.For)
		}
		return int(wait.For)
	}
	events := len(c.Sends) + len(c.Arrivals)
	c.firstWaiter = make([]uint32, events+1)
	for _, wait := range c.Waits {
		c.waits[wait.Send]++
		c.firstWaiter[eventOf(wait)]++
	}
	for event := range events {
		c.firstWaiter[event+1] += c.firstWaiter[event]
	}
	c.waiters = make([]uint32, len(c.Waits))
	for _, wait := range slices.Backward(c.Waits) {
		c.firstWaiter[eventOf(wait)]--
		c.waiters[c.firstWaiter[eventOf(wait)]] = wait.Send
	}
	c.Waits = nil
}

func (c *scheduler) rootTime(number uint32) int64 {
	return int64(max(c.Sends[number].Start, c.Sends[number].Pause))
}

// run makes the program's passes.
func (c *scheduler) run() error {
	s := c.sender
	defer clear(c.notices)
	if c.hasTimes && s.Start != 0 {
		// Start times count from the instant that all ranks share, even if this one came late.
		s.totals.Started = s.Start
	}
	c.origin = s.totals.Started
	for c.pass = 0; c.pass < s.Iterations; c.pass++ {
		if err := c.runPass(); err != nil {
			return err
		}
		c.origin = rdma.Now()
	}
	return nil
}

func (c *scheduler) runPass() error {
	s := c.sender
	s.now = rdma.Now()
	c.nextRoot = 0
	c.undelivered = len(c.Sends)
	copy(c.waitsLeft, c.waits)
	for arrival, notices := range c.notices {
		if notices >= c.noticesDue(arrival) {
			c.happened(len(c.Sends) + arrival)
		}
	}
	for c.undelivered > 0 {
		if err := c.takeArrivals(); err != nil {
			return err
		}
		c.releaseDue()
		if err := s.turn(); err != nil {
			return err
		}
	}
	for flow, transfers := range c.Incoming {
		if err := s.await(flow, transfers); err != nil {
			return err
		}
	}
	return nil
}

// noticesDue is how many notices an arrival has had once it has come in this pass: one on each QP.
func (c *scheduler) noticesDue(arrival int) uint64 {
	return (c.pass + 1) * uint64(c.sender.exchange.config.In[c.Arrivals[arrival]])
}

func (c *scheduler) takeArrivals() error {
	in := c.sender.exchange.in
	if in == nil {
		return nil
	}
	if !in.mailbox.filled.Load() {
		return in.failure()
	}
	c.tags = in.mailbox.swap(c.tags)
	c.sender.now = rdma.Now()
	for _, tag := range c.tags {
		arrival := int(tag - 1)
		if arrival >= len(c.Arrivals) {
			return fmt.Errorf("a notice arrived with the tag %d, which no flow has; "+
				"it was damaged on its way, so check both NICs' error counters", tag)
		}
		c.notices[arrival]++
		if c.notices[arrival] == c.noticesDue(arrival) {
			c.happened(len(c.Sends) + arrival)
		}
	}
	return nil
}

// delivered notes that a send is known to have arrived.
func (c *scheduler) delivered(number uint32) {
	c.undelivered--
	c.happened(int(number))
}

// happened ends the waits for an event.
func (c *scheduler) happened(event int) {
	now := c.sender.now
	for _, number := range c.waiters[c.firstWaiter[event]:c.firstWaiter[event+1]] {
		c.waitsLeft[number]--
		if c.waitsLeft[number] > 0 {
			continue
		}
		send := &c.Sends[number]
		c.readyAt[number] = max(c.origin+int64(send.Start), now+int64(send.Pause))
		c.delayed.add(number)
	}
}

// releaseDue queues the sends whose time has come, the earliest first.
func (c *scheduler) releaseDue() {
	for {
		number, at, isRoot := c.next()
		if at > c.sender.now {
			return
		}
		if isRoot {
			c.nextRoot++
			c.readyAt[number] = at
		} else {
			c.delayed.removeFirst()
		}
		c.enqueue(number)
	}
}

// next is the send that becomes ready first, of those that wait only for their time.
func (c *scheduler) next() (number uint32, at int64, isRoot bool) {
	at = never
	if len(c.delayed.sends) > 0 {
		number = c.delayed.sends[0]
		at = c.readyAt[number]
	}
	if c.nextRoot < len(c.roots) {
		root := c.roots[c.nextRoot]
		if rootAt := c.origin + c.rootTime(root); rootAt <= at {
			return root, rootAt, true
		}
	}
	return number, at, false
}

func (c *scheduler) enqueue(number uint32) {
	flow := int(c.Sends[number].Flow)
	queue := &c.queues[flow]
	c.behind[number] = noSend
	if queue.first == noSend {
		queue.first = number
	} else {
		c.behind[queue.last] = number
	}
	queue.last = number
	c.beginNext(flow)
}

// beginNext opens the first transfer that queues for a flow, if the one before it is all posted.
func (c *scheduler) beginNext(flow int) {
	queue := &c.queues[flow]
	number := queue.first
	if number == noSend || c.sender.flows[flow].unposted > 0 {
		return
	}
	queue.first = c.behind[number]
	send := &c.Sends[number]
	state := c.sender.begin(Transfer{Flow: flow, Bytes: send.Bytes})
	state.began = c.readyAt[number]
	state.send = number
	state.tag = send.Tag
	state.signal = send.Bytes == 0
}

// delayedSends is a heap: the earliest first, and of those the first in the schedule.
type delayedSends struct {
	sends   []uint32
	readyAt []int64
}

func (d *delayedSends) Len() int      { return len(d.sends) }
func (d *delayedSends) Swap(i, j int) { d.sends[i], d.sends[j] = d.sends[j], d.sends[i] }

func (d *delayedSends) Less(i, j int) bool {
	a := d.sends[i]
	b := d.sends[j]
	return cmp.Or(cmp.Compare(d.readyAt[a], d.readyAt[b]), cmp.Compare(a, b)) < 0
}

// Push and Pop pass no value, since boxing one would allocate.
func (d *delayedSends) Push(any) {}

func (d *delayedSends) Pop() any {
	d.sends = d.sends[:len(d.sends)-1]
	return nil
}

func (d *delayedSends) add(number uint32) {
	d.sends = append(d.sends, number)
	heap.Push(d, nil)
}

func (d *delayedSends) removeFirst() { heap.Pop(d) }
