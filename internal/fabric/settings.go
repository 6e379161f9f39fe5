package fabric

import (
	"maps"
	"slices"
	"strconv"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/fabric/hostlist"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// shown lists the settings of a test between two ends that the fabric's loop also uses.
var shown = []string{
	"connection",
	"rdma_cm",
	"mtu",
	"qps",
	"tx_depth",
	"inline",
	"relaxed_ordering",
	"post_api",
	"lock_free",
}

// resolve tunes the job as a write test between its ports, and shares that test's queues among a rank's flows.
func (j *job) resolve() error {
	asked := j.Spec
	if j.Pinned.Options() != nil {
		asked = j.Pinned.Merge(j.Spec.Without(spec.Tuned.Option))
	}
	saved, err := tuning.Wanted(asked)
	if err != nil {
		return err
	}
	request := tuning.Request{
		Asked:  spec.Size.Set(plan.Writes(asked).Without(spec.Pace.Option), j.messageSizes()),
		Saved:  saved,
		Mutual: true,
	}
	fanOut := 1
	for _, m := range j.active {
		request.Ends = append(request.Ends, tuning.End{Host: m.Node.Name, Device: m.Device, Port: m.Port})
		fanOut = max(fanOut, len(m.to))
	}
	if j.MTU > 0 && !spec.MTU.In(j.Spec) && j.active[0].Port.Protocol != rdma.IWARP {
		narrowest := slices.MinFunc(j.active, func(a, b *member) int { return a.Port.MTU - b.Port.MTU })
		request.Asked = spec.MTU.Set(request.Asked, min(j.MTU, narrowest.Port.MTU))
	}
	tuned, err := tuning.Resolve(request)
	if err != nil {
		return err
	}
	j.resolved = tuned.Spec
	j.overruled = tuned.Findings
	isUnused := func(s result.Setting) bool { return !slices.Contains(shown, s.Name) }
	j.settings = slices.DeleteFunc(tuned.Settings, isUnused)
	j.recordAsked()
	j.depths = map[uint64]int{}
	for _, size := range j.messageSizes() {
		j.depths[size] = spec.TxDepth.Of(tuned.At(size))
	}
	if !spec.TxDepth.In(asked) {
		j.shareDepths(fanOut)
	}
	switch {
	case spec.QPs.In(asked):
	case j.QPs != nil:
		j.share(spec.QPs, (j.listedQPs()+len(j.QPs)-1)/len(j.QPs), "as the plan lists them")
	case fanOut > 1 || j.Pattern == spec.Incast || j.listFansIn():
		j.share(spec.QPs, 1, "many flows fill the link between them")
	}
	return nil
}

// shareDepths shares each size's tuned depth among a rank's flows, and records the depths by the points' sizes.
func (j *job) shareDepths(flows int) {
	const leastDepth = 8
	deepest := 0
	for size, depth := range j.depths {
		j.depths[size] = min(depth, max(leastDepth, depth/flows))
		deepest = max(deepest, j.depths[size])
	}
	j.share(spec.TxDepth, deepest, "the tuned depth, shared among a rank's flows")
	last := len(j.settings) - 1
	setting := j.settings[last]
	var bySize []result.Setting
	var sizes []uint64
	for _, point := range j.Points {
		setting.Value = strconv.Itoa(j.depths[point.MessageBytes])
		bySize = tuning.AddForSize(bySize, setting, point.Size)
		sizes = append(sizes, point.Size)
	}
	j.settings = append(j.settings[:last], tuning.Generalise(bySize, sizes)...)
}

// recordAsked adds to tuning's settings the other options, and what picked the ranks. A rerun reads them.
func (j *job) recordAsked() {
	for i, setting := range j.settings {
		if option, err := spec.Lookup(setting.Name); err == nil && option.In(j.Pinned) && !option.In(j.Spec) {
			j.settings[i].Why = "as in the run that this one repeats"
		}
	}
	if grid := j.Points[0].Shape.GridText(); grid != "" && !spec.Grid.In(j.Spec) {
		j.settings = append(j.settings, result.Setting{
			Name: spec.Grid.Key(), Value: grid, Source: result.FromDefault, Why: "the squarest fit",
		})
	}
	asked := j.Spec.Merge(j.Ports).Without(spec.Pattern.Option, spec.PatternSize.Option, spec.OnRanks.Option)
	for _, option := range asked.Options() {
		if !slices.Contains(shown, option.Key()) {
			setting := result.Setting{Name: option.Key(), Value: option.Text(asked), Source: result.FromFlag}
			j.settings = append(j.settings, setting)
		}
	}
	if j.Hosts != nil {
		hosts := result.Setting{Name: plan.HostsKey, Value: hostlist.InOrder(j.Hosts), Source: result.FromFlag}
		j.settings = append(j.settings, hosts)
	}
}

// share gives a flow its part of what tuning chose for one stream. A saved tuning stays the source
// where the part follows from it.
func (j *job) share(option spec.Typed[int], value int, why string) {
	wasTuned := slices.ContainsFunc(j.settings, func(s result.Setting) bool {
		return s.Name == option.Key() && s.Source == result.FromTuned
	})
	follows := option == spec.TxDepth || value == option.Of(j.resolved)
	j.settle(option, value, why)
	if wasTuned && follows {
		j.settings[len(j.settings)-1].Source = result.FromTuned
	}
}

func (j *job) listedQPs() (count int) {
	for _, qps := range j.QPs {
		count += len(qps)
	}
	return count
}

// recordByHosts replaces a setting with one for each value that the members have, and says on which hosts.
// An empty value is left out.
func (j *job) recordByHosts(setting result.Setting, members []*member, valueOf func(*member) string) {
	hosts := map[string][]string{}
	for _, m := range members {
		hosts[valueOf(m)] = append(hosts[valueOf(m)], m.Node.Name)
	}
	delete(hosts, "")
	isReplaced := func(old result.Setting) bool { return old.Name == setting.Name }
	j.settings = slices.DeleteFunc(slices.Clone(j.settings), isReplaced)
	for _, value := range slices.Sorted(maps.Keys(hosts)) {
		setting.Value = value
		setting.Why = "on " + hostlist.Brief(hosts[value])
		j.settings = append(j.settings, setting)
	}
}

// recordGPUs adds to the settings each kind of GPU buffer that the members made.
func (j *job) recordGPUs(members []*member) {
	setting := result.Setting{Name: result.GPUMemory, Source: result.FromFlag}
	j.recordByHosts(setting, members, func(m *member) string { return m.opened.GPU })
}

// recordPosting warns of each member that gave up the direct path. post_api then has a value for each way
// in which members post.
func (j *job) recordPosting(members []*member) {
	anyGaveUp := false
	for _, m := range members {
		if finding, gaveUp := diagnose.DirectPathOff(m.Node.Name, m.Device.Name, m.opened.Posting); gaveUp {
			j.overruled = append(j.overruled, finding)
			anyGaveUp = true
		}
	}
	if anyGaveUp {
		setting := result.Setting{Name: spec.PostAPI.Key(), Source: result.FromDefault}
		j.recordByHosts(setting, members, func(m *member) string { return m.opened.Posting.API })
	}
}

// recordSleepers says so where ranks sleep on events although nobody asked for that.
func (j *job) recordSleepers() {
	var hosts []string
	for _, m := range j.active {
		if m.opened.Sleeps {
			hosts = append(hosts, m.Node.Name)
		}
	}
	if hosts != nil && !spec.Events.Of(j.Spec) {
		j.settings = append(j.settings, result.Setting{
			Name:   spec.Events.Key(),
			Value:  "true",
			Source: result.FromDefault,
			Why:    "fewer than two cores are free for each rank on " + hostlist.Brief(hosts),
		})
	}
}

// adoptRoutes takes over what rdma_cm chose. The smallest MTU stands for the whole job.
func (j *job) adoptRoutes() {
	var adoption route.Adoption
	var routes []diagnose.TakenRoute
	for _, m := range j.active {
		taken := diagnose.TakenRoute{Host: m.Node.Name, Port: m.end.String(), Route: m.chosen}
		adoption.Adopt(&m.end, m.Port.Protocol, m.Offer.GIDNamed, taken)
		routes = append(routes, taken)
	}
	j.recordRoutes(routes)
	if mtu, overruled := adoption.OverruleMTU(j.Spec, spec.MTU.Of(j.resolved)); overruled {
		j.settle(spec.MTU, adoption.MTU, mtu.Why)
	}
	j.overruled = append(j.overruled, adoption.Findings...)
}

// recordRoutes puts what rdma_cm settled among the settings. A plan that lists its QPs gives each its class.
func (j *job) recordRoutes(routes []diagnose.TakenRoute) {
	taken := diagnose.RouteSettings(j.Spec, routes)
	if j.classesDiffer {
		taken = slices.DeleteFunc(taken, func(s result.Setting) bool { return s.Name == spec.TrafficClass.Key() })
	}
	isReplaced := func(old result.Setting) bool {
		return slices.ContainsFunc(taken, func(s result.Setting) bool { return s.Name == old.Name })
	}
	j.settings = append(slices.DeleteFunc(slices.Clone(j.settings), isReplaced), taken...)
}

// settle gives an option a value that nobody asked for.
func (j *job) settle(option spec.Typed[int], value int, why string) {
	j.resolved = option.Set(j.resolved, value)
	j.settings = append(slices.DeleteFunc(j.settings, func(s result.Setting) bool { return s.Name == option.Key() }),
		result.Setting{Name: option.Key(), Value: option.Text(j.resolved), Source: result.FromDefault, Why: why})
}

// unplannedPorts warns where a member's NIC cannot send from the source ports that the plan gives it.
func (j *job) unplannedPorts(m *member) []result.Finding {
	asksForPorts := func(peer int) bool {
		listed := j.QPs[pattern.Flow{From: m.number, To: peer}]
		return slices.ContainsFunc(listed, func(qp plan.QP) bool { return qp.UDPPort != 0 })
	}
	if m.Port.Protocol != rdma.RoCE || !m.Device.Family.PicksUDPPorts() || !slices.ContainsFunc(m.to, asksForPorts) {
		return nil
	}
	return []result.Finding{{
		ID: "option-ignored", Severity: result.Warning, Host: m.Node.Name,
		Message: m.Device.Name + " picks its own UDP source ports, whatever the plan says",
		Fix:     "do not tie these flows to paths by the plan's ports",
	}}
}

// setUpFindings is what came up while the ranks opened and connected.
func (j *job) setUpFindings() []result.Finding {
	findings := slices.Concat(j.overruled, j.listFindings())
	if j.LeftOut != "" {
		findings = append(findings, result.Finding{ID: "test-left-out", Severity: result.Info, Message: j.LeftOut})
	}
	for _, m := range j.active {
		findings = append(findings, j.unplannedPorts(m)...)
		for _, finding := range m.opened.Findings {
			finding.Host = m.Node.Name
			findings = append(findings, finding)
		}
	}
	return cluster.Condense(j.Name, findings)
}
