package pair

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// record describes the connected test.
func (s *session) record() *result.Test {
	test := &result.Test{Name: s.test.Name, Spec: s.test.Spec, Loopback: s.sameHost(), Settings: s.settings()}
	test.Swept = s.test.Swept
	for i, rail := range s.plan.Rails {
		record := result.Rail{
			Protocol: string(rail.Protocol),
			Client:   s.railEnd(client, i),
			Server:   s.railEnd(server, i),
		}
		record.WhyPorts = rail.Why.Ports
		record.WhyAddresses = rail.Why.Addresses
		for n, w := range s.plan.Workers {
			if w.Rail != i {
				continue
			}
			record.QPCount += w.QPs
			for qp := range min(w.QPs, result.MaxListedQPs-len(record.QPs)) {
				ours := s.opened[client].Workers[n].Endpoints[qp]
				theirs := s.opened[server].Workers[n].Endpoints[qp]
				record.QPs = append(record.QPs, result.QP{
					ClientQPN: numberOnTheWire(ours, w.Initiator == client), ClientPSN: ours.PSN,
					ServerQPN: numberOnTheWire(theirs, w.Initiator == server), ServerPSN: theirs.PSN,
				})
			}
		}
		test.Rails = append(test.Rails, record)
	}
	return test
}

// numberOnTheWire is the QP that takes part in the measured requests. On XRC and DC an end has two.
func numberOnTheWire(endpoint rdma.Endpoint, initiates bool) uint32 {
	if initiates {
		return endpoint.QPN
	}
	return cmp.Or(endpoint.Target, endpoint.QPN)
}

func (s *session) railEnd(at protocol.Side, rail int) result.RailEnd {
	end := at.Of(s.plan.Rails[rail])
	record := end.Record(s.ends[at].host)
	if spec.RDMACM.Of(s.plan.Spec) {
		record.Address = end.Address.String()
	}
	return record
}

// settings adds to tuning's what only the connected ends can tell.
func (s *session) settings() []result.Setting {
	settings := slices.Clone(s.tuned.Settings)
	if s.echoesWrites() {
		var ways []result.Setting
		for _, size := range s.tuned.Spec.Sizes() {
			way := result.Setting{Name: "write_detection", Value: "immediate", Source: result.FromDefault,
				Why: "asked for, or polling memory is not safe or not possible here"}
			if s.pollsMemory(size) {
				way.Value = "memory"
				way.Why = "the last byte is polled"
			}
			ways = tuning.AddForSize(ways, way, size)
		}
		settings = append(settings, tuning.Generalise(ways, s.tuned.Spec.Sizes())...)
	}
	for _, end := range s.ends {
		add := func(name, value, why string, flag *spec.Option) {
			setting := result.Setting{
				Host:   end.host,
				Name:   end.side.String() + "_" + name,
				Value:  value,
				Source: result.FromDefault,
				Why:    why,
			}
			appliesHere := flag.Scope != spec.Local || end.side == client || s.sharesChoices
			if flag.In(s.test.Spec) && appliesHere {
				setting.Source = result.FromFlag
				setting.Why = ""
			}
			settings = append(settings, setting)
		}
		state := s.opened[end.side]
		if len(state.CPUs) > 0 {
			add("cpus", spec.CPUs.Format(state.CPUs), "free, and near the NIC", spec.CPUs.Option)
		}
		inlineWhy := "the most that the device granted"
		if state.Workers[0].OnHost {
			add("memory", state.Workers[0].Memory, "huge pages serve buffers of 2 MiB or more", spec.HugePages.Option)
		} else {
			settings = append(settings, gpuSettings(end, state.Workers)...)
			inlineWhy = "the CPU cannot read GPU memory"
		}
		if s.inlineCut(end.side) {
			add("inline", strconv.Itoa(state.Workers[0].Inline), inlineWhy, spec.Inline.Option)
		}
	}
	return s.recordPosting(settings)
}

// gpuSettings names each kind of GPU buffer that an end's workers have.
func gpuSettings(end *remote, workers []protocol.WorkerQueue) []result.Setting {
	var kinds, reasons []string
	var bytes uint64
	for _, worker := range workers {
		bytes += worker.Bytes
		if !slices.Contains(kinds, worker.Memory) {
			kinds = append(kinds, worker.Memory)
			reasons = append(reasons, worker.WhyGPU)
		}
	}
	return gpu.Settings(end.host, end.side.String(), strings.Join(kinds, " and "), strings.Join(reasons, "; "), bytes)
}

// inlineCut reports whether an end that posts got less inline room than the test asked for.
func (s *session) inlineCut(end protocol.Side) bool {
	resolved := s.tuned.Spec
	posts := engine.Echoed(resolved) || s.plan.Workers[0].Initiator == end
	return posts && !engine.Op(resolved).Fetches() && s.opened[end].Workers[0].Inline < spec.Inline.Of(resolved)
}

// setUpFindings says where the test runs otherwise than a reader would assume.
func (s *session) setUpFindings() []result.Finding {
	findings := diagnose.UnjudgedFindings(s.test.Spec, s.oneWayCeiling(s.tuned.Spec, s.tuned.Spec.Sizes()[0]) > 0)
	findings = append(findings, s.postingFindings()...)
	rail := s.choice.Rails[0]
	if s.choice.Faster != "" {
		findings = append(findings, result.Finding{
			ID:       "faster-ports",
			Severity: result.Warning,
			Fix:      "if a router joins those, choose them with -d and --remote-device",
			Message: fmt.Sprintf("measuring %s to %s, which share a subnet, and not the faster %s",
				rail.Client, rail.Server, s.choice.Faster),
		})
	}
	if s.choice.Alternatives != "" {
		findings = append(findings, result.Finding{
			ID:       "other-ports",
			Severity: result.Info,
			Fix:      "choose with -d and --remote-device, or take every fabric port with -d all",
			Message: fmt.Sprintf("measuring %s to %s; other pairs of ports are %s",
				rail.Client, rail.Server, s.choice.Alternatives),
		})
	}
	for _, end := range s.ends {
		for _, worker := range s.opened[end.side].Workers {
			for _, finding := range worker.Findings {
				finding.Host = end.host
				findings = append(findings, finding)
			}
		}
		switch state := s.opened[end.side]; {
		case spec.Events.Of(s.tuned.Spec):
		case state.Oversubscribed:
			findings = append(findings, result.Finding{
				ID: "too-few-cores", Severity: result.Warning, Host: end.host,
				Message: "there are fewer free cores than polling threads, so they take turns and the figures suffer",
				Fix:     "use fewer --threads, allow more CPUs, wait for other runs to end, or sleep on events with -e",
			})
		case state.SharedCore:
			findings = append(findings, result.Finding{
				ID:       "shared-core",
				Severity: result.Info,
				Host:     end.host,
				Message: "two polling threads are hyperthreads of one core, " +
					"which may lower the rate of small messages and add latency",
				Fix: "use fewer --threads, allow more cores, or name CPUs of different cores with --cpus",
			})
		}
		if s.inlineCut(end.side) && spec.Inline.In(s.test.Spec) {
			findings = append(findings, result.Finding{
				ID:       "inline-limited",
				Severity: result.Warning,
				Host:     end.host,
				Message: fmt.Sprintf("--inline asked for %d bytes, and %d go inline",
					spec.Inline.Of(s.test.Spec), s.opened[end.side].Workers[0].Inline),
			})
		}
	}
	var unsafe []string
	for _, size := range s.tuned.Spec.Sizes() {
		if s.pollsMemory(size) && !s.safeToPoll(size) {
			unsafe = append(unsafe, spec.FormatBytes(size))
		}
	}
	if unsafe != nil {
		findings = append(findings, result.Finding{
			ID:       "write-order-unknown",
			Severity: result.Warning,
			Fix:      "measure send lat, or use --immediate where the device has it",
			Message: "a Write is noticed by its last byte, which this device does not promise to place last, " +
				"so latency may read low at " + strings.Join(unsafe, ", "),
		})
	}
	return findings
}

// hostRecords describes both hosts, with the ports that the test uses.
func (s *session) hostRecords() []result.Host {
	var records []result.Host
	for _, end := range s.ends {
		records = append(records, protocol.InUse(s.offers[end.side].Facts, end.side, s.choice.Rails).Record())
	}
	return records
}
