package agent

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"

	"stride/internal/agent/protocol"
	"stride/internal/engine"
)

const (
	// maxScheduleBytes is more than the longest flow list gives one rank.
	maxScheduleBytes = 512 << 20
	// scheduleGrowth is about how much more memory a schedule takes than its encoding.
	scheduleGrowth = 10
)

// rankSchedule is a rank's part in a flow list.
type rankSchedule struct {
	// encoded gathers the pieces.
	encoded       []byte
	releaseBudget func()
	// flows is what each outgoing flow carries in a pass. It is nil until the last piece has come.
	flows []engine.FlowTotals
}

func (a *agent) schedule(_ context.Context, request protocol.ScheduleRequest) (protocol.Nothing, error) {
	r, err := a.lockRank(request.Session, rankConnected)
	if err != nil {
		return protocol.Nothing{}, err
	}
	defer r.busy.Unlock()
	own := &r.schedule
	overflows := request.Bytes > maxScheduleBytes || len(own.encoded)+len(request.Piece) > request.Bytes
	if own.flows != nil || overflows || own.encoded != nil && request.Bytes != cap(own.encoded) {
		return protocol.Nothing{}, errOutOfTurn
	}
	if own.encoded == nil {
		own.releaseBudget, err = a.budget.take(footprint{bytes: scheduleGrowth * float64(request.Bytes)})
		if err != nil {
			return protocol.Nothing{}, err
		}
		own.encoded = make([]byte, 0, request.Bytes)
	}
	own.encoded = append(own.encoded, request.Piece...)
	if len(own.encoded) < request.Bytes {
		return protocol.Nothing{}, nil
	}
	return protocol.Nothing{}, r.takeSchedule()
}

func (r *rank) takeSchedule() error {
	var schedule engine.Schedule
	if err := gob.NewDecoder(bytes.NewReader(r.schedule.encoded)).Decode(&schedule); err != nil {
		return fmt.Errorf("it cannot read its part of the flow list (%w); run the same release everywhere", err)
	}
	if err := r.exchange.Schedule(schedule); err != nil {
		return err
	}
	r.schedule.encoded = nil
	r.schedule.flows = make([]engine.FlowTotals, len(r.Out))
	for _, send := range schedule.Sends {
		r.schedule.flows[send.Flow].Transfers++
		r.schedule.flows[send.Flow].Bytes += send.Bytes
	}
	return nil
}

// signalsOnly reports whether a list has an outgoing flow carry no data.
func (s *rankSchedule) signalsOnly(flow int) bool { return s.flows != nil && s.flows[flow].Bytes == 0 }

func (s *rankSchedule) close() {
	if s.releaseBudget != nil {
		s.releaseBudget()
	}
}
