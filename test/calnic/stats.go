package calnic

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
)

// Stats is what a host's processes have done so far. Its layout is that of struct stats in calnic.h.
// The minimal mode counts only Requests, Doorbells and the connected QPs.
type Stats struct {
	// These count posted requests by opcode.
	Writes, WritesImmediate, Sends, SendsImmediate, Reads, CompareSwaps, FetchAdds, Receives uint64
	// Requests and Bytes cover everything but receives. A doorbell is one call that posted any.
	Requests, Doorbells, Bytes uint64
	// Extended counts the requests that went through ibv_wr_*.
	Signalled, Inlined, Extended uint64
	// RNR counts the host's reliable requests that found no receive, and Lost its UC and UD
	// messages that did not arrive, whatever the reason.
	RNR, Lost uint64
	// Violations counts mistakes that hardware would punish. Each is also explained on stderr.
	Violations uint64
	// These count the QPs that reached RTR.
	RC, UC, UD, SRD uint64
	// These add up what those QPs had then. ECEOptions covers only options that were set.
	ServiceLevels, TrafficClasses, ECEOptions uint64
}

// Stats adds up the host's stats file. It also works while processes run, or after they were killed.
func (h *Host) Stats() (Stats, error) {
	var stats Stats
	records, err := os.ReadFile(h.stats)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return stats, err
	}
	sum := make([]byte, binary.Size(stats))
	for at := 0; at+8 <= len(records); at += 8 {
		field := sum[at%len(sum):]
		binary.NativeEndian.PutUint64(field, binary.NativeEndian.Uint64(field)+binary.NativeEndian.Uint64(records[at:]))
	}
	_, err = binary.Decode(sum, binary.NativeEndian, &stats)
	return stats, err
}
