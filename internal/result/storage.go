package result

import (
	"strings"

	"stride/internal/spec"
)

// IsStorage reports whether the test is a storage benchmark.
func (t *Test) IsStorage() bool {
	return !spec.Verb.In(t.Spec) && !spec.Pattern.In(t.Spec) && strings.Contains(t.Name, "gds ")
}

// Storage is what a storage point on several clients has beyond its parts.
type Storage struct {
	// Clients holds the sum of each host's parts.
	Clients []Part `json:"clients"`
	// OverlapPercent is how much of the time from the start to the last completion every client was at work.
	OverlapPercent float64 `json:"overlap_percent"`
	// Trimmed is set where the point's counts and rates leave out the rest of that time. Its latencies never do.
	Trimmed bool `json:"trimmed,omitempty"`
}

// The paths that cuFile may take.
const (
	CuFileDirect      = "cufile-direct"
	CuFileCompat      = "cufile-compat"
	CuFileUnconfirmed = "cufile-unconfirmed"
)

// StoragePart says where a part of a storage point ran, and which way its bytes went.
type StoragePart struct {
	Host   string `json:"host,omitempty"`
	Folder string `json:"folder,omitempty"`
	GPU    string `json:"gpu,omitempty"`
	Path   string `json:"path,omitempty"`
	// Cached is set where the host's own memory served the I/O.
	Cached bool `json:"cached,omitempty"`
}
