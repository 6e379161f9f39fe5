package result

import "strings"

// FlowList says which list of flows a test sent.
type FlowList struct {
	// Digest is the same for lists of the same flows in the same order.
	Digest string `json:"digest"`
	Flows  int    `json:"flows"`
	// File is the list's, with the home folder as ~. A list that stood in a suite is in CSV instead.
	File string `json:"file,omitempty"`
	CSV  string `json:"csv,omitempty"`
}

// OtherTraffic describes the traffic that the test's options do not. Tests that differ in it never line up.
func (t *Test) OtherTraffic() string {
	var words []string
	if t.FlowList != nil {
		words = append(words, "list "+t.FlowList.Digest)
	}
	if t.Beside != nil {
		words = append(words, "beside "+strings.Join(t.Beside, " and "))
	}
	return strings.Join(words, ", ")
}
