package agent

import (
	"bytes"
	"encoding/gob"
	"reflect"
	"testing"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/engine"
)

// FuzzSchedule sends a rank any bytes as its part of a flow list, in two pieces. A rank that takes them has
// totals that agree with a decoding of the whole, and takes nothing more.
func FuzzSchedule(f *testing.F) {
	for _, schedule := range []engine.Schedule{
		{Sends: []engine.Scheduled{{Bytes: 8}, {Flow: 1, Tag: 1}}, Waits: []engine.Wait{{Send: 1}}},
		{Sends: []engine.Scheduled{{Flow: 2, Bytes: 8}}},
		{Sends: []engine.Scheduled{{Start: 5}}, Waits: []engine.Wait{{Arrival: true}}, Arrivals: []uint32{0}},
	} {
		var encoded bytes.Buffer
		if err := gob.NewEncoder(&encoded).Encode(schedule); err != nil {
			f.Fatal(err)
		}
		f.Add(encoded.Bytes(), uint(9))
	}
	a, open := rankOpener(f)
	r := open()
	r.state = rankConnected
	a.ranks = map[control.Session]*rank{r.Session: r}

	f.Fuzz(func(t *testing.T, encoded []byte, cut uint) {
		if len(encoded) == 0 {
			return
		}
		defer func() {
			r.schedule.close()
			r.schedule = rankSchedule{}
		}()
		send := func(piece []byte) error {
			_, err := a.schedule(t.Context(), protocol.ScheduleRequest{Piece: piece, Bytes: len(encoded)})
			return err
		}
		cut %= uint(len(encoded))
		if err := send(encoded[:cut]); err != nil {
			t.Fatal("the first piece was refused:", err)
		}
		if send(encoded[cut:]) != nil {
			if r.schedule.flows != nil {
				t.Error("a schedule that was refused has totals")
			}
			return
		}
		var whole engine.Schedule
		if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&whole); err != nil {
			t.Fatal("the rank took what does not decode:", err)
		}
		want := make([]engine.FlowTotals, len(r.Out))
		for _, transfer := range whole.Sends {
			want[transfer.Flow].Transfers++
			want[transfer.Flow].Bytes += transfer.Bytes
		}
		if !reflect.DeepEqual(r.schedule.flows, want) || send(encoded) == nil {
			t.Errorf("got %+v, want %+v and no second schedule", r.schedule.flows, want)
		}
	})
}
