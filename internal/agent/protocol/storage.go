package protocol

import (
	"stride/internal/control"
	"stride/internal/result"
	"stride/internal/spec"
)

// Storage runs a whole storage benchmark on the agent's host. A cancelled one still gives its points.
const Storage control.Method[StorageRequest, StorageReply] = "storage"

// StorageRequest is a gds job's name and options.
type StorageRequest struct {
	Name string    `json:"name"`
	Spec spec.Spec `json:"spec"`
}

// StorageReply is what the job recorded, its failure included.
type StorageReply struct {
	Run result.Run `json:"run"`
}
