package latency

import (
	"encoding/binary"
	"encoding/json"
	"errors"
)

// MaxTraced bounds the samples that one point keeps singly. Packed, they fit one control message.
const MaxTraced = 1_000_000

// Sample is one round trip, in nanoseconds. The timed loop in C writes these in place.
type Sample struct {
	// End is by the clock of the end that measured it.
	End, Nanoseconds int64
}

// Trace is samples in the order in which they were taken.
type Trace []Sample

// MarshalJSON packs the samples, each as its distance from the last one and its length.
func (t Trace) MarshalJSON() ([]byte, error) {
	var packed []byte
	var previous int64
	for _, sample := range t {
		packed = binary.AppendVarint(packed, sample.End-previous)
		packed = binary.AppendVarint(packed, sample.Nanoseconds)
		previous = sample.End
	}
	return json.Marshal(packed)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (t *Trace) UnmarshalJSON(data []byte) error {
	var packed []byte
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	*t = nil
	var end int64
	for len(packed) > 0 {
		gap, gapBytes := binary.Varint(packed)
		length, lengthBytes := binary.Varint(packed[max(0, gapBytes):])
		if gapBytes <= 0 || lengthBytes <= 0 || len(*t) == MaxTraced {
			return errors.New("the list of latency samples is damaged, or too long")
		}
		end += gap
		*t = append(*t, Sample{End: end, Nanoseconds: length})
		packed = packed[gapBytes+lengthBytes:]
	}
	return nil
}
