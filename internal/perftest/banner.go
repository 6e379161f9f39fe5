package perftest

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

var rule = strings.Repeat("-", 87) + "\n"

// fact is a setting as the banner and the JSON file give it.
type fact struct {
	// label is everything before the value in the banner, and unit what follows it.
	label, unit string
	key         string
	value       any
}

func onOff(on bool) string {
	if on {
		return "ON"
	}
	return "OFF"
}

// resolved is a test's spec with the settings that it really used.
func resolved(test *result.Test) spec.Spec {
	s := test.Spec
	for _, setting := range test.Settings {
		if set, err := s.Parse(setting.Name, setting.Value); err == nil { // not every setting is an option
			s = set
		}
	}
	return s
}

var verbTitles = map[string]string{
	spec.Send:   "Send",
	spec.Write:  "RDMA_Write",
	spec.Read:   "RDMA_Read",
	spec.Atomic: "Atomic FETCH_AND_ADD",
}

func title(s spec.Spec) string {
	words := verbTitles[spec.Verb.Of(s)]
	if spec.AtomicOp.Of(s) == spec.CompareSwap {
		words = "Atomic CMP_AND_SWAP"
	}
	if spec.Bidirectional.Of(s) {
		words += " Bidirectional"
	}
	if spec.PostList.Of(s) > 1 {
		words += " Post List"
	}
	if spec.Multicast.Of(s) {
		words += " Multicast"
	}
	if spec.Measure.Of(s) == spec.Latency {
		return words + " Latency Test"
	}
	return words + " BW Test"
}

// ends gives this end of the rail and the other.
func (o *options) ends(rail result.Rail) (near, far result.RailEnd) {
	if o.isClient() {
		return rail.Client, rail.Server
	}
	return rail.Server, rail.Client
}

// facts lists the settings in perftest's order. The first six share three lines.
func (o *options) facts(test *result.Test) []fact {
	s := resolved(test)
	rail := test.Rails[0]
	near, _ := o.ends(rail)
	transport := "IB"
	link := "Ethernet"
	method := "Ethernet"
	switch rdma.Protocol(rail.Protocol) {
	case rdma.IWARP:
		transport = "IW"
	case rdma.InfiniBand:
		link = "IB"
	default:
	}
	if spec.RDMACM.Of(s) {
		method = "rdma_cm"
	}
	verb := spec.Verb.Of(s)
	leads := o.isClient() != spec.Reverse.Of(s)
	duplex := spec.Bidirectional.Of(s)
	fetches := verb == spec.Read || verb == spec.Atomic
	var facts []fact
	add := func(when bool, label, unit, key string, value any) {
		if when {
			facts = append(facts, fact{label, unit, key, value})
		}
	}
	add(true, " Dual-port       : ", "\t\t", "Dual_port", "OFF")
	add(true, "Device         : ", "\n", "Device", near.Device)
	add(true, " Number of qps   : ", "\t\t", "Number_of_qps", spec.QPs.Of(s)*halvesOf(s))
	add(true, "Transport type : ", "\n", "Transport_type", transport)
	add(true, " Connection type : ", "\t\t", "Connection_type", spec.Connection.Of(s))
	add(true, "Using SRQ      : ", "\n", "Using_SRQ", onOff(spec.SRQ.Of(s) || s.Transport().Split))
	lockFree := spec.LockFree.Of(test.Spec)
	relaxed := onOff(spec.RelaxedOrdering.Of(s))
	add(!lockFree, " PCIe relax order: ", "\n", "PCIe_relax_order", relaxed)
	add(lockFree, " PCIe relax order: ", "\t\tLock-free      : ON\n", "PCIe_relax_order", relaxed)
	add(true, " ibv_wr* API     : ", "\n", "ibv_wr_API", onOff(spec.PostAPI.Of(s) == spec.PostExtended))
	add(leads || duplex, " TX depth        : ", "\n", "TX_depth", spec.TxDepth.Of(s))
	add(spec.PostList.Of(s) > 1, " Post List       : ", "\n", "Post_List", spec.PostList.Of(s))
	add(o.receiveList > 1, " Recv Post List  : ", "\n", "Recv_Post_List", o.receiveList)
	add(verb == spec.Send && (!leads || duplex), " RX depth        : ", "\n", "RX_depth", spec.RxDepth.Of(s))
	add(!o.latency(), " CQ Moderation   : ", "\n", "CQ_Moderation", spec.CQMod.Of(s))
	add(spec.MTU.In(s), " Mtu             : ", "[B]\n", "Mtu", spec.MTU.Of(s))
	add(true, " Link type       : ", "\n", "Link_type", link)
	add(near.GIDIndex != nil, " GID index       : ", "\n", "GID_index", *cmp.Or(near.GIDIndex, new(0)))
	add(!fetches, " Max inline data : ", "[B]\n", "Max_inline_data", spec.Inline.Of(s))
	add(fetches, " Outstand reads  : ", "\n", "Outstand_reads", spec.Reads.Of(s))
	add(true, " rdma_cm QPs\t : ", "\n", "rdma_cm_QPs", onOff(spec.RDMACM.Of(s)))
	add(strings.HasPrefix(spec.GPU.Of(o.test), spec.ROCm), " Use ROCm memory : ", "\n", "Use_ROCm_memory", "ON")
	add(true, " Data ex. method : ", "\n", "Data_ex_method", method)
	return facts
}

func (o *options) banner(test *result.Test) string {
	var text strings.Builder
	text.WriteString(rule + strings.Repeat(" ", 20) + title(test.Spec) + "\n")
	for _, f := range o.facts(test) {
		fmt.Fprint(&text, f.label, f.value, f.unit)
	}
	text.WriteString(rule)
	rail := test.Rails[0]
	near, far := o.ends(rail)
	writeAddresses(&text, "local", near, rail.QPs, o.isClient())
	writeAddresses(&text, "remote", far, rail.QPs, !o.isClient())
	return text.String() + rule
}

// writeAddresses gives one end's address for each QP.
func writeAddresses(text *strings.Builder, side string, end result.RailEnd, qps []result.QP, isClient bool) {
	for _, qp := range qps {
		qpn := qp.ServerQPN
		psn := qp.ServerPSN
		if isClient {
			qpn = qp.ClientQPN
			psn = qp.ClientPSN
		}
		fmt.Fprintf(text, " %s address: LID %s QPN %s PSN %s\n",
			side, cHex(uint32(end.LID), 4), cHex(qpn, 6), cHex(psn, 6))
		if gid, err := netip.ParseAddr(end.GID); err == nil {
			text.WriteString(" GID: " + decimalGID(gid) + "\n")
		}
	}
}

// decimalGID is a GID as perftest prints it: each byte in decimal.
func decimalGID(gid netip.Addr) string {
	var parts []string
	for _, part := range gid.As16() {
		parts = append(parts, fmt.Sprintf("%02d", part))
	}
	return strings.Join(parts, ":")
}

// cHex is C's %#0*x, whose width includes the 0x, and which gives zero none.
func cHex(value uint32, width int) string {
	if value == 0 {
		return strings.Repeat("0", width)
	}
	return fmt.Sprintf("0x%0*x", width-2, value)
}
