package protocol

import "stride/internal/control"

// Schedule gives a connected rank its part of a flow list, which its runs then carry out in place of steps.
const Schedule control.Method[ScheduleRequest, Nothing] = "fabric-schedule"

// ScheduleRequest is the next piece of an engine.Schedule in gob's encoding, which has so many bytes in all.
type ScheduleRequest struct {
	Session control.Session `json:"session"`
	Piece   []byte          `json:"piece"`
	Bytes   int             `json:"bytes"`
}
