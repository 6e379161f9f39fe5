package diagnose

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
)

// Meaning is what a counter counts, whatever its driver calls it.
type Meaning string

// The meanings.
const (
	SequenceErrors Meaning = "sequence_errors"
	Retransmits    Meaning = "retransmits"
	Discards       Meaning = "discards"
	NotReady       Meaning = "rnr"
	ECNMarks       Meaning = "ecn_marks"
	CNPsSent       Meaning = "cnps_sent"
	CNPsHandled    Meaning = "cnps_handled"
	CNPsIgnored    Meaning = "cnps_ignored"
	PausesReceived Meaning = "pauses_received"
	PausesSent     Meaning = "pauses_sent"
	CreditWaits    Meaning = "credit_waits"
	LinkErrors     Meaning = "link_errors"
	PCIeStalls     Meaning = "pcie_stalls"
	Throttles      Meaning = "throttles"
)

// counterNames holds path.Match patterns for the names of the kernel's drivers.
var counterNames = map[Meaning][]string{
	SequenceErrors: {"out_of_sequence", "packet_seq_err", "implied_nak_seq_err", "oos_drop_count", "res_oos_drop_count",
		"seq_err_naks_rcvd", "out_of_seq_request", "rcvd_seq_err", "req_rx_pkt_seq_err", "resp_rx_outouf_seq"},
	Retransmits: {"local_ack_timeout_err", "roce_adp_retrans", "req_transport_retries_exceeded", "to_retransmits",
		"max_retry_exceeded", "tcpRetransSegs", "RetransSegs", "ip[46]RetransSegs", "completer_retry_err",
		"retry_exceeded_err", "retrans_pkts", "retrans_timeout_events", "unresponsive_remote_events",
		"impaired_remote_conn_events", "tx_rdma_ack_timeout", "tx_rdma_retx_pkts", "req_tx_retry_excd_err"},
	Discards: {"rx_discards_phy", "rx_prio?_discards", "rx_prio?_buf_discard", "port_xmit_discards", "rx_drops",
		"rx_roce_discards"},
	NotReady: {"rnr_nak_retry_err", "rnr_naks_rcvd", "rcvd_rnr_err", "out_of_buffer", "rx_out_of_buffer",
		"send_rnr_err", "req_rx_rnr_retry_err", "resp_rx_outof_buf"},
	ECNMarks:       {"np_ecn_marked_roce_packets", "rx_ecn_marked_pkts", "RxECNMrkd", "rx_rdma_ecn_pkts"},
	CNPsSent:       {"np_cnp_sent", "np_cnp_pkts", "tx_cnp_pkts", "cnpSent", "tx_rdma_cnp_pkts"},
	CNPsHandled:    {"rp_cnp_handled", "rx_cnp_pkts", "cnpHandled", "rx_rdma_cnp_pkts"},
	CNPsIgnored:    {"rp_cnp_ignored", "cnpIgnored"},
	PausesReceived: pauseNames("rx"),
	PausesSent:     pauseNames("tx"),
	CreditWaits:    {"port_xmit_wait"},
	LinkErrors: {"symbol_error", "port_rcv_errors", "link_error_recovery", "link_downed", "local_link_integrity_errors",
		"rx_crc_errors_phy", "rx_symbol_err_phy", "link_down_events_phy", "rx_crc_errors", "rx_crc_errors.nic",
		"port.rx_crc_errors", "rx_fcs_err_frames"},
	PCIeStalls: {"outbound_pci_stalled_??_events"},
	Throttles:  {"nr_throttled"},
}

// pauseNames gives ethtool's names for pause frames in one direction. A ? stands for a priority.
func pauseNames(direction string) []string {
	const names = "DIR_prio?_pause DIR_pause_ctrl_phy " + // mlx5
		"DIR_pause_prio_? DIR_pause " + // mlx4
		"DIR_priority_?_xoff.nic link_xoff_DIR.nic " + // ice
		"port.DIR_priority_?_xoff_DIR port.link_xoff_DIR " + // i40e
		"DIR_pfc_ena_frames_pri? DIR_ppp?_frames DIR_pfc_frames DIR_pause_frames " + // bnxt, cxgb4, qede
		"mac_DIR_pfc_pri?_pkt_num frames_DIR_pripause" // hns3, ionic
	return strings.Fields(strings.ReplaceAll(names, "DIR", direction))
}

// matching picks the counters of the given meanings.
func matching(counts map[string]uint64, meanings ...Meaning) map[string]uint64 {
	picked := map[string]uint64{}
	for _, meaning := range meanings {
		for _, pattern := range counterNames[meaning] {
			maps.Insert(picked, named(counts, pattern))
		}
	}
	return picked
}

func named(counts map[string]uint64, pattern string) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for name, count := range counts {
			if matches, _ := path.Match(pattern, name); matches && !yield(name, count) {
				return
			}
		}
	}
}

// Count totals one source's counters of a meaning, and reports whether its driver has any.
func Count(counts map[string]uint64, meaning Meaning) (total uint64, known bool) {
	var byPriority uint64
	for _, pattern := range counterNames[meaning] {
		for _, count := range named(counts, pattern) {
			known = true
			if strings.Contains(pattern, "?") {
				byPriority += count
			} else {
				total += count
			}
		}
	}
	// Some drivers count a frame for the port and again under its priority.
	return max(total, byPriority), known
}

// Notable lists the counters that rose and have a meaning, for a result to record.
func Notable(hostName string, changes host.Counters) []result.Counter {
	var counters []result.Counter
	for _, source := range slices.Sorted(maps.Keys(changes)) {
		picked := risen(changes[source], slices.Collect(maps.Keys(counterNames))...)
		for _, name := range slices.Sorted(maps.Keys(picked)) {
			counter := result.Counter{Host: hostName, Source: source, Name: name, Change: picked[name]}
			counters = append(counters, counter)
		}
	}
	return counters
}

func risen(counts map[string]uint64, meanings ...Meaning) map[string]uint64 {
	picked := matching(counts, meanings...)
	maps.DeleteFunc(picked, func(_ string, count uint64) bool { return count == 0 })
	return picked
}

// evidence reads as "out_of_sequence +12, packet_seq_err +3", and is empty where none rose.
func evidence(counts map[string]uint64, meanings ...Meaning) string {
	picked := risen(counts, meanings...)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(picked)) {
		parts = append(parts, fmt.Sprintf("%s +%d", name, picked[name]))
	}
	return strings.Join(parts, ", ")
}

// symptom turns counters that rose into a finding.
type symptom struct {
	id       string
	severity result.Severity
	meanings []Meaning
	// whenSlow marks what a full link shows as a matter of course.
	whenSlow     bool
	message, fix string
}

var symptoms = []symptom{
	{"link-errors", result.Warning, []Meaning{LinkErrors}, false,
		"the link counted errors (%s); a bad cable or transceiver is the likely cause",
		"reseat or swap the cable, and read the error counters of the switch port"},
	{"packet-loss", result.Warning, []Meaning{SequenceErrors, Retransmits, Discards}, false,
		"packets were probably lost (%s), though reordering or a stalled peer looks the same",
		"look for drops on the switches; " +
			"on RoCE check that this traffic's priority has PFC or ECN at every hop (stride doctor HOST)"},
	{"receiver-not-ready", result.Warning, []Meaning{NotReady}, false,
		"messages arrived with no receive posted (%s); the receiver was probably too slow",
		"give the receiver a core of its own with --cpus, or make its receive queue deeper"},
	{"congestion-ignored", result.Warning, []Meaning{CNPsIgnored}, false,
		"the NIC ignored congestion notices (%s); congestion control is probably off for this priority",
		"enable DCQCN for the priority; stride probe --detail shows its state"},
	{"congestion-control", result.Warning, []Meaning{ECNMarks, CNPsSent, CNPsHandled}, true,
		"a switch signalled congestion (%s); congestion control probably held the rate down",
		"look for other traffic or a slower link on the path, and at the switches' ECN thresholds"},
	{"back-pressure", result.Warning, []Meaning{PausesReceived, CreditWaits}, true,
		"the fabric held this port back (%s); something further on is probably slower or congested",
		"look for a slower link, other traffic, or pauses sent by the receiving host"},
	{"slow-drain", result.Warning, []Meaning{PausesSent, PCIeStalls}, true,
		"this port could not hand data to its host fast enough (%s); PCIe or memory is the likely limit",
		"check the PCIe link, the NUMA node and the IOMMU with stride doctor"},
}

// fewestWaitTicks is the wait for credits that can matter. A tick is some nanoseconds, and any
// InfiniBand port waits a few.
const fewestWaitTicks = 10_000

// CounterFindings reads the changes in one host's counters. Where the run was not slow, the signs
// of a full link are only noted.
func CounterFindings(facts *host.Facts, changes host.Counters, slow bool) []result.Finding {
	var findings []result.Finding
	for _, device := range facts.Devices {
		for _, port := range device.Ports {
			counts := maps.Clone(changes[host.PortSource(device.Name, port.Number)])
			if !slow || counts["port_xmit_wait"] < fewestWaitTicks {
				delete(counts, "port_xmit_wait")
			}
			for _, s := range symptoms {
				seen := evidence(counts, s.meanings...)
				if seen == "" {
					continue
				}
				softwareLoss := s.id == "packet-loss" && device.Kind == rdma.KernelSoftware
				if softwareLoss && stray(counts) {
					continue
				}
				finding := result.Finding{
					ID: s.id, Severity: s.severity, Host: facts.Name, Device: device.Name,
					Message: fmt.Sprintf(s.message, seen), Fix: s.fix,
				}
				if s.id == "packet-loss" {
					finding.Events = lossEvents(counts)
				}
				harmless := s.whenSlow && !slow
				onlyTimeouts := softwareLoss && !reordered(counts)
				if harmless || onlyTimeouts {
					finding.Severity = result.Info
				}
				findings = append(findings, finding)
			}
		}
	}
	return append(findings, throttled(facts, changes[host.CgroupSource])...)
}

// stray allows for the odd gap or timeout that rxe has on a clean wire.
func stray(counts map[string]uint64) bool {
	const fewest, share = 4, 0.0005
	gaps, _ := Count(counts, SequenceErrors)
	resends, _ := Count(counts, Retransmits)
	events := max(gaps, resends)
	packets := max(counts["sent_pkts"], counts["rcvd_pkts"])
	return events < fewest || float64(events) < share*float64(packets)
}

// reordered tells a gap in the sequence from a timeout, which a busy CPU gives a software device.
func reordered(counts map[string]uint64) bool { return evidence(counts, SequenceErrors) != "" }

func throttled(facts *host.Facts, counts map[string]uint64) []result.Finding {
	if counts["nr_throttled"] == 0 {
		return nil
	}
	return []result.Finding{{
		ID: "cpu-throttled", Severity: result.Warning, Host: facts.Name,
		Message: fmt.Sprintf("the cgroup's quota of %.3g CPUs stopped stride in %d of %d periods, "+
			"for %.0f ms in all; that lowers rates and lengthens the latency tail",
			facts.CPUQuota, counts["nr_throttled"], counts["nr_periods"], float64(counts["throttled_usec"])/1000),
		Fix: "raise the container's or job's CPU limit above one CPU for each thread, or use --events",
	}}
}

// tcpLoss reads the host's TCP counters, which every connection adds to, so it wants a clear share.
func tcpLoss(end End, counts map[string]uint64) []result.Finding {
	const fewest, share = 10, 0.001
	resent := counts["RetransSegs"]
	sent := cmp.Or(counts["OutSegs"], 1)
	if !end.device().Family.OverTCP() || resent < fewest || float64(resent) < share*float64(sent) {
		return nil
	}
	return []result.Finding{{
		ID: "packet-loss", Severity: result.Warning, Host: end.Facts.Name, Device: end.Device,
		Message: fmt.Sprintf("packets were probably lost: "+
			"TCP resent %d of %d segments, counting all of this host's connections", resent, sent),
		Fix: "look for drops on the interfaces (ip -s link, tc -s qdisc) and on the switches",
	}}
}
