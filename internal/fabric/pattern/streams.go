package pattern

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
