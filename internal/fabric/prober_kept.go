package fabric

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"stride/internal/cluster"
	"stride/internal/flow"
	"stride/internal/rdma"
)

// Bounds on the jobs that are kept. Each holds locked memory at both ends, and a thread at its receiver.
const (
	keptPerPort = 32
	keptInAll   = 16_384
)

// keptJob holds a key's QPs for its retests. Where the NIC picks the ports, new QPs would take another
// path. So they would on RoCE with switches that hash the QP's number.
type keptJob struct {
	job    *job
	header flow.Header
	// worstGbps is the lowest rate that it has had. Resends count as 0, and no stream as infinity.
	worstGbps float64
	round     int
}

// needsKeeping is false where new QPs are sure to take the same path.
func (j *job) needsKeeping() bool {
	steering := j.steering(j.sender(), j.receiver())
	return steering == flow.ByQP || steering == flow.BySourcePort && j.sender().Port.Protocol == rdma.RoCE
}

// keep takes over the jobs of a round that may be needed again, and returns those that are to be closed.
func (p *Prober) keep(runs []*probeRun) (spent []*job) {
	for _, r := range runs {
		switch {
		case r.job == nil:
		case r.Err != nil || !r.job.needsKeeping():
			delete(p.kept, r.Key)
			spent = append(spent, r.job)
		default:
			if p.kept[r.Key] == nil {
				p.kept[r.Key] = &keptJob{job: r.job, header: r.Header, worstGbps: math.Inf(1)}
			}
			p.kept[r.Key].note(r.Sample)
		}
	}
	return append(spent, p.trim()...)
}

func (k *keptJob) note(sample flow.Sample) {
	k.round = sample.Round
	if sample.Loss.Resends > 0 {
		k.worstGbps = 0
	} else if sample.Kind == flow.Stream {
		k.worstGbps = min(k.worstGbps, sample.Gbps())
	}
}

// trim lets go of the jobs beyond the bounds: the fastest first, since suspects are what a scan comes back to.
func (p *Prober) trim() (spent []*job) {
	keys := slices.SortedFunc(maps.Keys(p.kept), func(a, b flow.Key) int {
		x := p.kept[a]
		y := p.kept[b]
		return cmp.Or(cmp.Compare(x.worstGbps, y.worstGbps), y.round-x.round)
	})
	held := map[int]int{}
	total := 0
	for _, key := range keys {
		if total < keptInAll && held[key.From] < keptPerPort && held[key.To] < keptPerPort {
			held[key.From]++
			held[key.To]++
			total++
			continue
		}
		spent = append(spent, p.kept[key].job)
		delete(p.kept, key)
	}
	return spent
}

// makeRoom lets go of the idle jobs on the hosts that refused a run's QPs.
func (p *Prober) makeRoom(runs []*probeRun) (spent []*job) {
	full := map[*cluster.Node]bool{}
	inUse := map[flow.Key]bool{}
	for _, r := range runs {
		inUse[r.Key] = true
		if r.job == nil {
			continue
		}
		for _, m := range r.job.members {
			full[m.Node] = full[m.Node] || m.refused
		}
	}
	for key, kept := range p.kept {
		if !inUse[key] && (full[p.Ranks[key.From].Node] || full[p.Ranks[key.To].Node]) {
			spent = append(spent, kept.job)
			delete(p.kept, key)
		}
	}
	return spent
}

// Close releases the QPs that are kept. The prober may be used again.
func (p *Prober) Close(ctx context.Context) {
	var jobs []*job
	for _, kept := range p.kept {
		jobs = append(jobs, kept.job)
	}
	clear(p.kept)
	closeJobs(ctx, jobs)
}

func closeJobs(ctx context.Context, jobs []*job) {
	cluster.All(jobs, func(_ int, j *job) { j.close(ctx) })
}
