package logs

import (
	"fmt"
	"slices"
	"strconv"

	"stride/internal/result"
)

// readAddress reads such as "local address: LID 0x01 QPN 0x0111 PSN 0x4a1004".
func (t *transcript) readAddress(words []string) {
	after := func(name string) (uint64, bool) {
		i := slices.Index(words, name)
		if i < 0 || i+1 == len(words) {
			return 0, false
		}
		number, err := strconv.ParseUint(words[i+1], 0, 32)
		return number, err == nil
	}
	qpn, hasQPN := after("QPN")
	psn, hasPSN := after("PSN")
	if !hasQPN || !hasPSN {
		return
	}
	address := fmt.Sprintf("%#x/%#x", qpn, psn)
	switch {
	case slices.Contains(words, "local"):
		t.local = append(t.local, address)
	case slices.Contains(words, "remote"):
		t.remote = append(t.remote, address)
	}
}

// end is nil where the log does not show one end of a connection.
func (t *transcript) end() *result.PerftestEnd {
	if len(t.local) == 0 || len(t.remote) == 0 || t.local[0] == t.remote[0] {
		return nil
	}
	return &result.PerftestEnd{Local: t.local[0], Remote: t.remote[0], Server: t.isServer()}
}

// isServer goes by a server's greeting, or else by a banner that lacks the depth which every client prints.
func (t *transcript) isServer() bool {
	lacksTxDepth := t.settings["mtu"] != "" && t.settings["tx_depth"] == ""
	return t.ends == 1 && (t.waited || lacksTxDepth)
}

// isSilentServer reports whether this is the healthy end of a test that only its client times.
func (t *transcript) isSilentServer() bool {
	program := t.program()
	onlyClientTimes := program == "read_lat" || program == "atomic_lat"
	return onlyClientTimes && t.isServer() && len(t.rows) == 0 && t.failure == ""
}

// mirrorsBeside reports whether the run that was printing alongside is the other end of this one.
func (t *transcript) mirrorsBeside() bool {
	return t.beside != nil && t.beside.title == t.title && t.end().Mirrors(t.beside.end())
}

// hasBothEnds reports whether the other end's rows may be among this one's.
func (t *transcript) hasBothEnds() bool { return t.ends == 2 || t.mirrorsBeside() }

// JoinEnds keeps one of each two runs that are the ends of one test. It leaves other runs as they are.
func JoinEnds(runs []*result.Run) []*result.Run {
	var kept []*result.Run
	unpaired := map[string][]int{}
	for _, run := range runs {
		own, far := EndKeys(run)
		if waiting := unpaired[far]; len(waiting) > 0 {
			unpaired[far] = waiting[1:]
			if Outranks(run, kept[waiting[0]]) {
				kept[waiting[0]] = run
			}
			continue
		}
		if own != "" {
			unpaired[own] = append(unpaired[own], len(kept))
		}
		kept = append(kept, run)
	}
	return kept
}

// EndKeys names a run's end of its test, and the far end. Both are empty where that is not known.
func EndKeys(run *result.Run) (own, far string) {
	end := run.PerftestEnd
	if end == nil || len(run.Tests) != 1 {
		return "", ""
	}
	test := run.Tests[0].Name
	return test + " " + end.Local + " " + end.Remote, test + " " + end.Remote + " " + end.Local
}

// Outranks reports whether a run tells more of a test than its far end does. A client's error comes
// first. Then comes the end with more sizes, since the other only echoes the last, and then the client.
func Outranks(run, far *result.Run) bool {
	switch {
	case isFailedClient(run) != isFailedClient(far):
		return isFailedClient(run)
	case len(run.Points) != len(far.Points):
		return len(run.Points) > len(far.Points)
	}
	return far.PerftestEnd.Server && !run.PerftestEnd.Server
}

func isFailedClient(run *result.Run) bool {
	cause := run.Tests[0].Error
	return !run.PerftestEnd.Server && cause != "" && cause != noResult
}
