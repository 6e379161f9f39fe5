package fabric

import (
	"cmp"
	"encoding/binary"
	"slices"

	"stride/internal/engine"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
)

// A flow list becomes a schedule for each rank. The flows between two ranks that have the same options
// share a group of QPs, which is what the rest of the package calls a flow.
//
// A sender knows by itself when its own flows have been delivered, and when those to it have arrived. Of a
// flow between two others it must be told. That flow's receiver then sends it a signal, a transfer without
// bytes, on a QP of its own so that it never queues behind data.

// signalOptions marks the QPs of signals, in place of an index in the list's OptionSets.
const signalOptions = ^uint32(0)

// barrierFanOut is how many ranks report to one in the barrier between passes.
const barrierFanOut = 16

// qpGroup is known by its ends and its options.
type qpGroup struct {
	pattern.Flow
	options uint32
}

// scheduling works out the ranks' schedules. Until it is finished, they name QP groups by their places in groups.
type scheduling struct {
	list      *plan.PlacedList
	schedules []engine.Schedule
	groups    []qpGroup
	placeOf   map[qpGroup]uint32
	// sendOf gives each flow's place among its sender's Sends.
	sendOf []uint32
	// signals holds the send that tells a rank of a set of flows, since many of its own may wait for the same.
	signals map[string]uint32
}

// scheduleList gives each member its flows and its schedule. With a barrier, no rank starts a pass
// before all have finished the last.
func scheduleList(list *plan.PlacedList, members []*member, barrier bool) {
	s := &scheduling{
		list:      list,
		schedules: make([]engine.Schedule, len(members)),
		placeOf:   map[qpGroup]uint32{},
		sendOf:    make([]uint32, len(list.Flows)),
		signals:   map[string]uint32{},
	}
	for number, flow := range list.Flows {
		own := qpGroup{list.Ends(number), flow.OptionSet}
		if flow.Bytes == 0 {
			own.options = signalOptions
		}
		s.sendOf[number] = s.addSend(own, engine.Scheduled{Bytes: flow.Bytes, Start: flow.Start, Pause: flow.Pause})
	}
	for number := range list.Flows {
		s.addWaits(number)
	}
	if barrier {
		s.addBarrier()
	}
	s.finish(members)
}

func (s *scheduling) addSend(own qpGroup, send engine.Scheduled) uint32 {
	place, known := s.placeOf[own]
	if !known {
		place = uint32(len(s.groups))
		s.placeOf[own] = place
		s.groups = append(s.groups, own)
	}
	send.Flow = place
	schedule := &s.schedules[own.From]
	schedule.Sends = append(schedule.Sends, send)
	return uint32(len(schedule.Sends) - 1)
}

func (s *scheduling) addSignal(from, to int) uint32 {
	return s.addSend(qpGroup{pattern.Flow{From: from, To: to}, signalOptions}, engine.Scheduled{})
}

// awaitDelivery holds a rank's send back until another of its own has been delivered.
func (s *scheduling) awaitDelivery(rank int, send, awaited uint32) {
	s.schedules[rank].Waits = append(s.schedules[rank].Waits, engine.Wait{Send: send, For: awaited})
}

// awaitArrival holds a rank's send back until one of a peer's has arrived there.
func (s *scheduling) awaitArrival(rank int, send uint32, peer int, awaited uint32) {
	schedule := &s.schedules[rank]
	theirs := &s.schedules[peer].Sends[awaited]
	if theirs.Tag == 0 {
		schedule.Arrivals = append(schedule.Arrivals, theirs.Flow)
		theirs.Tag = uint32(len(schedule.Arrivals))
	}
	schedule.Waits = append(schedule.Waits, engine.Wait{Send: send, For: theirs.Tag - 1, Arrival: true})
}

func (s *scheduling) addWaits(number int) {
	sender := s.list.Ends(number).From
	send := s.sendOf[number]
	var elsewhere []uint32
	for _, awaited := range s.list.Waits(number) {
		switch ends := s.list.Ends(int(awaited)); sender {
		case ends.From:
			s.awaitDelivery(sender, send, s.sendOf[awaited])
		case ends.To:
			s.awaitArrival(sender, send, ends.From, s.sendOf[awaited])
		default:
			elsewhere = append(elsewhere, awaited)
		}
	}
	receiverOf := func(flow uint32) int { return s.list.Ends(int(flow)).To }
	slices.SortStableFunc(elsewhere, func(a, b uint32) int { return receiverOf(a) - receiverOf(b) })
	for len(elsewhere) > 0 {
		receiver := receiverOf(elsewhere[0])
		count := slices.IndexFunc(elsewhere, func(flow uint32) bool { return receiverOf(flow) != receiver })
		if count < 0 {
			count = len(elsewhere)
		}
		s.awaitArrival(sender, send, receiver, s.signalOf(elsewhere[:count], receiver, sender))
		elsewhere = elsewhere[count:]
	}
}

// signalOf gives the send by which the receiver of some flows tells a rank that all have arrived.
func (s *scheduling) signalOf(flows []uint32, receiver, told int) uint32 {
	key := binary.AppendUvarint(nil, uint64(told))
	for _, flow := range flows {
		key = binary.AppendUvarint(key, uint64(flow))
	}
	if signal, known := s.signals[string(key)]; known {
		return signal
	}
	signal := s.addSignal(receiver, told)
	s.signals[string(key)] = signal
	for _, flow := range flows {
		s.awaitArrival(receiver, signal, s.list.Ends(int(flow)).From, s.sendOf[flow])
	}
	return signal
}

// addBarrier has the senders report up a tree that they have finished, and hear down it that all have. A
// pass ends only once all that is sent to a rank has arrived, so the last word holds the next pass back.
func (s *scheduling) addBarrier() {
	var senders, ownSends []int
	for rank, schedule := range s.schedules {
		if schedule.Sends != nil {
			senders = append(senders, rank)
			ownSends = append(ownSends, len(schedule.Sends))
		}
	}
	if len(senders) < 2 {
		return
	}
	parentOf := func(place int) int { return (place - 1) / barrierFanOut }
	// The root reports to its first child, only so that it too has a send that follows all the others.
	reports := []uint32{s.addSignal(senders[0], senders[1])}
	for place := 1; place < len(senders); place++ {
		reports = append(reports, s.addSignal(senders[place], senders[parentOf(place)]))
	}
	releases := make([]uint32, len(senders))
	for place, rank := range senders {
		for own := range ownSends[place] {
			s.awaitDelivery(rank, reports[place], uint32(own))
		}
		if place == 0 {
			continue
		}
		above := parentOf(place)
		parent := senders[above]
		s.awaitArrival(parent, reports[above], rank, reports[place])
		releases[place] = s.addSignal(parent, rank)
		if above == 0 {
			s.awaitDelivery(parent, releases[place], reports[0])
		} else {
			s.awaitArrival(parent, releases[place], senders[parentOf(above)], releases[above])
		}
	}
}

// finish puts each member's QP groups in the order of its peers, and has the schedules name them by that.
func (s *scheduling) finish(members []*member) {
	sorted := slices.SortedFunc(slices.Values(s.groups), func(a, b qpGroup) int {
		return cmp.Or(a.From-b.From, a.To-b.To, cmp.Compare(a.options, b.options))
	})
	outgoing := make([]uint32, len(sorted))
	incoming := make([]uint32, len(sorted))
	for _, own := range sorted {
		sender := members[own.From]
		outgoing[s.placeOf[own]] = uint32(len(sender.to))
		sender.to = append(sender.to, own.To)
		sender.optionSets = append(sender.optionSets, own.options)
		receiver := members[own.To]
		incoming[s.placeOf[own]] = uint32(len(receiver.from))
		receiver.from = append(receiver.from, own.From)
		s.schedules[own.To].Incoming = append(s.schedules[own.To].Incoming, 0)
	}
	for rank, m := range members {
		m.schedule = &s.schedules[rank]
		for i := range m.schedule.Sends {
			place := m.schedule.Sends[i].Flow
			m.schedule.Sends[i].Flow = outgoing[place]
			s.schedules[s.groups[place].To].Incoming[incoming[place]]++
		}
		for i, place := range m.schedule.Arrivals {
			m.schedule.Arrivals[i] = incoming[place]
		}
	}
}
