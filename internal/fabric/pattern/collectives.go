package pattern

// shareAlignment is what nccl-tests rounds an all-to-all share down to.
const shareAlignment = 16

func (s Shape) share() uint64 { return s.Size / uint64(s.Ranks) &^ (shareAlignment - 1) }

// allToAll starts each rank at its neighbour, so that they do not all begin on rank 0.
func allToAll(s Shape, rank int) []Step {
	var step Step
	for i := 1; i < s.Ranks; i++ {
		step.exchange((rank+i)%s.Ranks, s.share())
	}
	return []Step{step}
}

// ringAllReduce is n-1 steps of reduce-scatter and n-1 of all-gather. In each, a rank passes on
// the chunk that it received in the step before.
func ringAllReduce(s Shape, rank int) []Step {
	n := s.Ranks
	steps := make([]Step, 2*(n-1))
	for i := range steps {
		chunk := (rank - i + 2*n) % n
		steps[i] = Step{
			Sends: []Transfer{{(rank + 1) % n, Part(s.Size, chunk, n)}},
			From:  []int{(rank + n - 1) % n},
		}
	}
	return steps
}

func incast(s Shape, rank int) []Step {
	if rank > 0 {
		return []Step{{Sends: []Transfer{{0, s.Size}}}}
	}
	var step Step
	for sender := 1; sender < s.Ranks; sender++ {
		step.From = append(step.From, sender)
	}
	return []Step{step}
}

func oneToMany(s Shape, rank int) []Step {
	if rank > 0 {
		return []Step{{From: []int{0}}}
	}
	var step Step
	for receiver := 1; receiver < s.Ranks; receiver++ {
		step.Sends = append(step.Sends, Transfer{receiver, s.Size})
	}
	return []Step{step}
}

// bisection pairs each rank of the first half with one of the second. An odd rank out is idle.
func bisection(s Shape, rank int) []Step {
	half := s.Ranks / 2
	if rank >= 2*half {
		return nil
	}
	var step Step
	step.exchange((rank+half)%(2*half), s.Size)
	return []Step{step}
}

func listed(s Shape, rank int) []Step {
	var step Step
	for _, flow := range s.Flows {
		switch rank {
		case flow.From:
			step.Sends = append(step.Sends, Transfer{flow.To, s.Size})
		case flow.To:
			step.From = append(step.From, flow.From)
		}
	}
	return []Step{step}
}
