package result

// Unfinished is the run as a copy that is saved along the way should have it: if that copy is the
// last, the run never reached its end.
func (r *Run) Unfinished() *Run {
	soFar := *r
	soFar.Status = Interrupted
	if soFar.Verdict == Pass {
		soFar.Verdict = Inconclusive
	}
	return &soFar
}
