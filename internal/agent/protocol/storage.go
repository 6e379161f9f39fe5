package protocol

import (
	"time"

	"stride/internal/control"
	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/spec"
)

// A host's part in a storage benchmark. An agent holds one at a time:
//
//	open -> fill -> { start -> read... -> check } -> close
const (
	// StorageOpen looks at the folders and GPUs, and writes nothing.
	StorageOpen control.Method[StorageRequest, StorageLayout] = "storage-open"
	// StorageFill makes the scratch files, and finds the path that each size takes.
	StorageFill control.Method[Nothing, StorageFilled] = "storage-fill"
	// StorageStart returns at once. StorageRead must then be called until it gives the last reading.
	StorageStart control.Method[StorageWindow, Nothing] = "storage-start"
	// StorageRead waits for at least one reading. Its request, if true, ends the window early.
	StorageRead control.Method[bool, []StorageReading] = "storage-read"
	// StorageCheck reads back what a verified test has written.
	StorageCheck control.Method[Nothing, Nothing] = "storage-check"
	// StorageClose frees the files.
	StorageClose control.Method[Nothing, Nothing] = "storage-close"
)

// StorageRequest is a job's options, and which of its clients the host is.
type StorageRequest struct {
	Spec    spec.Spec `json:"spec"`
	Client  int       `json:"client"`
	Clients int       `json:"clients"`
}

// StorageLayout is what a host has found.
type StorageLayout struct {
	Host  result.Host   `json:"host"`
	Parts []StoragePart `json:"parts"`
	// Files counts the existing files to read, and Bytes their data. Both are 0 with scratch files.
	Files    int              `json:"files,omitempty"`
	Bytes    uint64           `json:"bytes,omitempty"`
	Findings []result.Finding `json:"findings,omitempty"`
}

// StoragePart is a folder and its GPU, if it has one.
type StoragePart struct {
	Folder     string `json:"folder"`
	FileSystem string `json:"file_system"`
	GPU        string `json:"gpu,omitempty"`
	GPUName    string `json:"gpu_name,omitempty"`
	// Volume is equal for parts whose files take from the same FreeBytes, on any host.
	Volume    string  `json:"volume"`
	FreeBytes float64 `json:"free_bytes"`
}

// StorageFilled says how a host's bytes will go.
type StorageFilled struct {
	// Paths holds, for each size, the path of each part.
	Paths map[uint64][]StoragePath `json:"paths"`
	// Pages describes the host buffers.
	Pages string `json:"pages"`
}

// StoragePath is the way that the bytes really go, and how that is known.
type StoragePath struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// StorageWindow is a stretch in which every thread does I/O, each until the count or the duration is reached.
type StorageWindow struct {
	// At is the start on the agent's clock, or 0 for now.
	At   int64  `json:"at"`
	Size uint64 `json:"size"`
	// Count is 0 where only the duration ends the window.
	Count    uint64        `json:"count"`
	Duration time.Duration `json:"duration"`
	// Tick is the time between readings.
	Tick time.Duration `json:"tick"`
	// Every so many readings have an Interval, and Totals. With 0, only the last has Totals.
	IntervalTicks int `json:"interval_ticks"`
	TotalsTicks   int `json:"totals_ticks"`
}

// StorageReading is a host's state at the end of a tick, or of its window.
type StorageReading struct {
	// Messages counts each part's I/Os that had completed by then.
	Messages []uint64 `json:"messages"`
	// Busy is set where some I/O was still to complete.
	Busy bool `json:"busy,omitempty"`
	// Interval holds the latencies since the last one.
	Interval *latency.Histogram `json:"interval,omitempty"`
	Totals   *StorageTotals     `json:"totals,omitempty"`
	Last     bool               `json:"last,omitempty"`
}

// StorageTotals is a host's window so far.
type StorageTotals struct {
	Latency *latency.Histogram  `json:"latency"`
	Parts   []StoragePartTotals `json:"parts"`
	// WaitedShare is how much of their time the writers had no new data.
	WaitedShare float64 `json:"waited_share,omitempty"`
}

// StoragePartTotals is one part's window so far. Its times count from the window's start.
type StoragePartTotals struct {
	Latency *result.Latency `json:"latency"`
	// Began is when its first I/O was issued, and Ended when its last completed.
	Began time.Duration `json:"began"`
	Ended time.Duration `json:"ended"`
	// Flush is how much longer the last flush took to end.
	Flush  time.Duration `json:"flush,omitempty"`
	Cached bool          `json:"cached,omitempty"`
}
