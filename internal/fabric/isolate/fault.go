package isolate

// Kind says what part of the fabric a fault lies in.
type Kind int

// The kinds of fault.
const (
	// Tx is everything that a port sends.
	Tx Kind = iota
	// Rx is everything that a port receives.
	Rx
	// Path is one direction between two ports that are otherwise sound.
	Path
	// Rail is every flow within a rail, or between two rails.
	Rail
)

// Location is where a fault lies. The fields that its Kind does not use are zero.
type Location struct {
	Kind Kind
	// Port is the port at fault, or the sender on a Path.
	Port int
	// Peer is the receiver on a Path.
	Peer int
	// Rails holds, for a Rail, the same rail twice or else the two rails in ascending order.
	Rails [2]int
}

// Reverse is the same place in the other direction. A Rail has no direction.
func (l Location) Reverse() Location {
	switch l.Kind {
	case Tx:
		l.Kind = Rx
	case Rx:
		l.Kind = Tx
	case Path:
		l.Port, l.Peer = l.Peer, l.Port
	case Rail:
	}
	return l
}

func pathOf(flow Outcome) Location { return Location{Kind: Path, Port: flow.From, Peer: flow.To} }

// Fault is a location that failed in the sweep and in every retest.
type Fault struct {
	Location
	// Gbps is the best rate of the retests, or a Rail's typical rate. Wanted would have passed.
	Gbps, Wanted float64
	// Err is set where no retest gave a rate at all.
	Err string
}

// Oversubscription is a rail, or a pair of rails, that was below its floor only while all pairs ran at once.
type Oversubscription struct {
	Rails [2]int
	// Together and Alone are a flow's Gb/s in the sweep and by itself.
	Together, Alone float64
}

// Verdict is what a scan found.
type Verdict struct {
	Faults []Fault
	// Unsettled counts the suspects that could not be retested: there were too many, or no peer to try them with.
	Unsettled int
	// Untested lists live ports that no flow ran on.
	Untested       []int
	Oversubscribed []Oversubscription
	// Recovered holds the flows that failed outright in the sweep, and were cleared by a retest.
	Recovered []Outcome
}
