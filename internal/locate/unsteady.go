package locate

import (
	"math"
	"slices"

	"stride/internal/topology"
)

// Where a flow's path changes from trial to trial, a retest that passes clears nothing. What shows a bad
// path then is that far more flows fail their first trial at one leaf than at the others.
const (
	// leastUnsteadyFlows is the fewest failures that can put the blame on a leaf's paths.
	leastUnsteadyFlows = 5
	// chanceAllowed is how likely, over all leaves, such an excess may be on a sound fabric.
	chanceAllowed = 0.0005
	// Failures that no leaf stands out for leave the verdict open from one in so many flows.
	flowsPerUnsteadyOne = 10
)

// firstFailure says how a flow's first fair trial went. tried is false if it has had none.
func (j *judgement) firstFailure(f *assessed) (symptom Symptom, tried bool) {
	for i, trial := range f.Trials {
		switch {
		case trial.Err != nil:
			return Broken, true
		case trial.Isolation < Apart:
			continue
		case trial.Gentle && trial.Loss.Resends >= resendsToRepeat && isLossy(trial.Loss):
			return Lossy, true
		case !trial.Gentle && trial.Gbps < f.class.wantedGbps:
			return Slow, true
		case !trial.Gentle && isLossy(trial.Loss) && i+1 < len(f.Trials):
			continue // the gentle trial that follows tells
		}
		return Sound, true
	}
	return Sound, false
}

// firstTrials counts flows over hidden paths, and those among them that failed at first.
type firstTrials struct{ tried, failed int }

// countFirstTrials counts by switch and in all. It leaves out flows that stayed bad, which need no statistics.
func (j *judgement) countFirstTrials() (at map[topology.NodeID]firstTrials, all firstTrials) {
	at = map[topology.NodeID]firstTrials{}
	for _, f := range j.flows {
		if f.certainty == confirmed || f.cause != nil || !slices.ContainsFunc(f.path.there, j.isHidden) {
			continue
		}
		symptom, tried := j.firstFailure(f)
		if !tried {
			continue
		}
		failed := 0
		if symptom != Sound && (f.sound() || f.Unrepeatable) {
			failed = 1
		}
		all = firstTrials{all.tried + 1, all.failed + failed}
		for _, h := range f.path.there {
			if j.isHidden(h) {
				node := j.hiddenAt(h)
				at[node] = firstTrials{at[node].tried + 1, at[node].failed + failed}
			}
		}
	}
	return at, all
}

// blameUnsteadyPaths takes back the clearing of flows at the switches where too many failed at first.
func (j *judgement) blameUnsteadyPaths() {
	for range j.graph.Nodes {
		at, all := j.countFirstTrials()
		worst := topology.NoNode
		least := chanceAllowed / float64(max(1, len(at)))
		for node, here := range at {
			if here.failed < leastUnsteadyFlows {
				continue
			}
			chance := chanceOfShare(here, all)
			if chance < least || chance == least && node < worst {
				worst = node
				least = chance
			}
		}
		if worst == topology.NoNode {
			return
		}
		for _, f := range j.flows {
			here := slices.Contains(f.path.there, j.outOf(worst)) || slices.Contains(f.path.there, j.into(worst))
			if symptom, _ := j.firstFailure(f); here && symptom != Sound && f.certainty != confirmed {
				f.takeFirstFailure(symptom)
			}
		}
	}
}

// takeFirstFailure confirms a symptom, and gives the flow the figures of its worst trial.
func (f *assessed) takeFirstFailure(symptom Symptom) {
	f.symptom = symptom
	f.certainty = confirmed
	for _, trial := range f.Trials {
		if trial.Err != nil || trial.Isolation < Apart {
			continue
		}
		if !trial.Gentle {
			f.gbps = min(f.gbps, trial.Gbps)
		} else if trial.Loss.Share() > f.loss.Share() {
			f.loss = trial.Loss
		}
	}
}

// unsteadyFlows counts the flows that failed and then passed on a fabric that changes their paths, if they
// are too many for noise.
func (j *judgement) unsteadyFlows() int {
	_, all := j.countFirstTrials()
	tooMany := all.failed >= leastUnsteadyFlows && all.failed*flowsPerUnsteadyOne >= all.tried
	if j.topo == nil || !j.topo.Varies || !tooMany {
		return 0
	}
	return all.failed
}

// chanceOfShare is how likely so many of all failures are to fall at one switch, if all flows are alike.
// That is Fisher's exact test.
func chanceOfShare(here, all firstTrials) (chance float64) {
	elsewhere := all.tried - here.tried
	for failed := here.failed; failed <= min(all.failed, here.tried); failed++ {
		ways := logChoose(here.tried, failed) + logChoose(elsewhere, all.failed-failed)
		chance += math.Exp(ways - logChoose(all.tried, all.failed))
	}
	return chance
}

func logChoose(n, k int) float64 {
	logFactorial := func(n int) float64 {
		value, _ := math.Lgamma(float64(n + 1))
		return value
	}
	return logFactorial(n) - logFactorial(k) - logFactorial(n-k)
}
