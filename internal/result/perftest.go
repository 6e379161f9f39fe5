package result

// PerftestEnd says which end of which connection printed an imported log.
type PerftestEnd struct {
	// Local and Remote are the first QP's number and PSN at each end, as "0x111/0x4a1004".
	Local  string `json:"local"`
	Remote string `json:"remote"`
	Server bool   `json:"server,omitempty"`
}

// Mirrors reports whether other is the far end of the same connection. Either may be nil.
func (e *PerftestEnd) Mirrors(other *PerftestEnd) bool {
	return e != nil && other != nil && e.Local == other.Remote && e.Remote == other.Local
}
