package planrun

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/internal/engine"
	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/spec"
)

// notInLists holds the options that change the traffic and have no column in a flow list.
var notInLists = []*spec.Option{spec.Duration.Option, spec.Pace.Option, spec.FlowLabel.Option}

// rankLabels names ranks as a flow list does. Those that have no hosts of their own go by their numbers.
func (r Runner) rankLabels(ranks []plan.Rank, portsEach int) []string {
	devices := spec.NamedDevices(r.Asked)
	labels := make([]string, len(ranks))
	for number, rank := range ranks {
		port := number % portsEach
		_, err := strconv.Atoi(rank.Host)
		hostIsNumber := err == nil
		switch {
		case r.Local || r.Hosts[number/portsEach] == "":
			labels[number] = strconv.Itoa(number)
		case len(devices) == portsEach:
			labels[number] = rank.Host + "/" + devices[port].String()
		case portsEach > 1 || hostIsNumber:
			labels[number] = rank.Host + "/" + strconv.Itoa(port)
		default:
			labels[number] = rank.Host
		}
	}
	return labels
}

// FlowList gives the header and the rows of a list that sends what the plan would, and notes on what it lacks.
func (r Rehearsal) FlowList() (table iter.Seq[[]string], notes []string, err error) {
	table, err = flowlist.Table(r.rows)
	if err != nil {
		return nil, nil, fmt.Errorf("nothing was written, since %w; use fewer ranks, sizes or tests", err)
	}
	return table, slices.Concat(r.Notes, r.leftOut()), nil
}

func (r Rehearsal) leftOut() (notes []string) {
	lacking := map[string]bool{}
	for _, workloads := range r.Cases {
		for _, w := range workloads {
			if w.Spec.IsProbe() {
				lacking["the latency probe"] = true
				continue
			}
			for _, option := range w.Spec.Keeping(notInLists...).Options() {
				lacking["--"+option.Name] = true
			}
			for _, pacing := range w.Pacing {
				if pacing.Throttles() {
					lacking["the plan's portTransmit"] = true
				}
			}
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	return []string{"A flow list has no place for " + strings.Join(slices.Sorted(maps.Keys(lacking)), ", ") + "."}
}

// rows makes a test of each size, in which the jobs of a case keep their names.
func (r Rehearsal) rows(yield func(flowlist.Row) bool) {
	for _, workloads := range r.Cases {
		loads := slices.DeleteFunc(slices.Clone(workloads), func(w plan.Workload) bool { return w.Spec.IsProbe() })
		for _, w := range loads {
			for _, point := range w.Points {
				test := loads[0].Name
				if len(w.Points) > 1 {
					test += " size=" + spec.FormatBytes(point.Size)
				}
				for row := range r.rowsOf(w, point) {
					row[flowlist.Test] = test
					if len(loads) > 1 {
						row[flowlist.Job] = w.Name
					}
					if !yield(row) {
						return
					}
				}
			}
		}
	}
}

func (r Rehearsal) rowsOf(w plan.Workload, point plan.Point) iter.Seq[flowlist.Row] {
	label := func(rank int) string { return r.Labels[w.Ranks[rank]] }
	if w.List == nil {
		return newPatternRows(w, point, label).all
	}
	return func(yield func(flowlist.Row) bool) {
		// A list's numbers count within its job, so they hold only where that has all the ranks.
		picksRanks := w.Hosts != nil || spec.OnRanks.In(w.Spec)
		number := 0
		for row := range w.List.Rows(w.Spec, spec.Delay.Of(w.Spec)) {
			if ends := w.List.Ends(number); picksRanks {
				row[flowlist.From] = label(ends.From)
				row[flowlist.To] = label(ends.To)
			}
			number++
			if !yield(row) {
				return
			}
		}
	}
}

// patternRows spells out one point of a pattern.
type patternRows struct {
	plan.Workload
	shape pattern.Shape
	label func(rank int) string
	// options are those of every flow.
	options spec.Spec
	// repeats is how many messages of a pattern that streams make one transfer.
	repeats uint64
}

func newPatternRows(w plan.Workload, point plan.Point, label func(int) string) *patternRows {
	p := &patternRows{Workload: w, shape: point.Shape, label: label, options: w.Spec, repeats: 1}
	if point.Shape.Streams() {
		p.repeats = uint64(spec.QPs.Of(w.Spec))
		p.options = spec.QPs.Set(p.options, spec.QPs.Of(w.Spec))
	}
	// A list's messages are the default size, or its largest flow if that is smaller.
	if point.MessageBytes != min(spec.MessageSize.Of(spec.Spec{}), point.Shape.LargestTransfer()*p.repeats) {
		p.options = spec.MessageSize.Set(p.options, point.MessageBytes)
	}
	return p
}

// flowID names a pair's transfer by its number among theirs, which both ends can work out.
func flowID(flow pattern.Flow, number int) string {
	return fmt.Sprintf("f%d-%d-%d", flow.From, flow.To, number)
}

func (p *patternRows) all(yield func(flowlist.Row) bool) {
	// A plan's shape lists every flow, and each rank needs to see only its own.
	listed := map[int][]pattern.Flow{}
	for _, flow := range p.shape.Flows {
		listed[flow.From] = append(listed[flow.From], flow)
	}
	for rank := range p.shape.Ranks {
		shape := p.shape
		shape.Flows = listed[rank]
		if !p.ofRank(rank, shape.Steps(rank), yield) {
			return
		}
	}
}

// ofRank has each send wait for what its rank's steps before it have waited for, as engine.Step describes.
func (p *patternRows) ofRank(rank int, steps []pattern.Step, yield func(flowlist.Row) bool) bool {
	rows := p.rowsByPeer(rank, steps)
	start := spec.Delay.Of(p.Spec) + p.Pacing[rank].Delay
	transfers := map[pattern.Flow]int{}
	// awaited holds the flows whose latest transfers the next step waits for, by their numbers.
	awaited := map[pattern.Flow]int{}
	var pause time.Duration
	for _, step := range steps {
		pause += step.Pause
		after := spellWaits(awaited)
		held := map[pattern.Flow]int{}
		for _, send := range step.Sends {
			flow := pattern.Flow{From: rank, To: send.To}
			transfers[flow]++
			row := *rows[send.To]
			row[flowlist.ID] = flowID(flow, transfers[flow])
			row[flowlist.Bytes] = strconv.FormatUint(send.Bytes*p.repeats, 10)
			row[flowlist.After] = after
			switch {
			case after != "":
				row.SetTimes(start, pause)
			case pause > 0:
				row.SetTimes(0, start+pause)
			default:
				row.SetTimes(start, 0)
			}
			if !yield(row) {
				return false
			}
			if send.Bytes > engine.EagerBytes {
				held[flow] = transfers[flow]
			}
		}
		if len(held) > 0 { // to wait for these is to wait for all that they did
			awaited = held
			pause = 0
		}
		for _, sender := range step.From {
			flow := pattern.Flow{From: sender, To: rank}
			transfers[flow]++
			awaited[flow] = transfers[flow]
		}
	}
	return true
}

func spellWaits(awaited map[pattern.Flow]int) string {
	byEnds := func(a, b pattern.Flow) int { return cmp.Or(a.From-b.From, a.To-b.To) }
	var ids []string
	for _, flow := range slices.SortedFunc(maps.Keys(awaited), byEnds) {
		ids = append(ids, flowID(flow, awaited[flow]))
	}
	return strings.Join(ids, " ")
}

// rowsByPeer holds the cells that all of a rank's transfers to one peer share.
func (p *patternRows) rowsByPeer(rank int, steps []pattern.Step) map[int]*flowlist.Row {
	rows := map[int]*flowlist.Row{}
	peers, _ := pattern.Peers(steps)
	qps := spec.QPs.Of(p.options)
	for place, peer := range peers {
		options := p.options
		if listed := p.QPs[pattern.Flow{From: rank, To: peer}]; listed != nil {
			options = withListedQPs(options, listed)
		}
		// The job's lists are dealt out over all of a rank's QPs, and a row's over the flow's own.
		for _, option := range []spec.Typed[[]int]{spec.DSCP, spec.UDPPort} {
			if values := option.Of(p.options); len(values) > 1 && p.QPs == nil {
				own := make([]int, qps)
				for qp := range own {
					own[qp] = values[(place*qps+qp)%len(values)]
				}
				options = option.Set(options, own)
			}
		}
		row := &flowlist.Row{flowlist.From: p.label(rank), flowlist.To: p.label(peer)}
		row.SetOptions(options)
		rows[peer] = row
	}
	return rows
}

// withListedQPs spells a plan's QPs as options.
func withListedQPs(options spec.Spec, listed []plan.QP) spec.Spec {
	var dscps, ports []int
	for _, qp := range listed {
		dscps = append(dscps, qp.TrafficClass>>2) // the low two bits are ECN's
		ports = append(ports, qp.UDPPort)
	}
	own := spec.QPs.Set(spec.Spec{}, len(listed))
	if slices.Min(dscps) == slices.Max(dscps) {
		own = spec.TrafficClass.Set(own, listed[0].TrafficClass)
	} else {
		own = spec.DSCP.Set(own, dscps)
	}
	if slices.Min(ports) > 0 && !spec.UDPPort.In(options) && !spec.FlowLabel.In(options) {
		own = spec.UDPPort.Set(own, ports)
	}
	return options.Merge(own)
}
