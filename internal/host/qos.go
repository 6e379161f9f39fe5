package host

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"
)

// Priorities is the number of Ethernet priorities.
const Priorities = 8

// QoS is an Ethernet port's flow and congestion control. What is absent is unknown, not off.
type QoS struct {
	DCB *DCB `json:"dcb,omitempty"`
	// GlobalPause is set where the port both sends and obeys link-level pauses.
	GlobalPause *bool  `json:"global_pause,omitempty"`
	DCQCN       *DCQCN `json:"dcqcn,omitempty"`
	// ForcedTrafficClass overrides every QP's, under NVIDIA's driver.
	ForcedTrafficClass *int `json:"forced_traffic_class,omitempty"`
}

// DCB is a port's IEEE 802.1Qaz state.
type DCB struct {
	// PFC lists the priorities that are lossless.
	PFC []int `json:"pfc"`
	// Trust is dscp or pcp: what picks a packet's priority.
	Trust string `json:"trust"`
	// PriorityOfDSCP is the port's map. A DSCP that it lacks has priority 0.
	PriorityOfDSCP map[int]int `json:"priority_of_dscp,omitempty"`
	ETS            []Class     `json:"ets,omitempty"`
}

// The values of DCB.Trust.
const (
	TrustDSCP = "dscp"
	TrustPCP  = "pcp"
)

// Class is an ETS traffic class that some priority uses.
type Class struct {
	Class      int    `json:"class"`
	Priorities []int  `json:"priorities"`
	Selection  string `json:"selection"` // strict, cbs, ets or vendor
	Percent    int    `json:"percent"`
}

// DCQCN lists the priorities on which the NIC answers ECN marks, and on which it slows down.
type DCQCN struct {
	Notifies []int `json:"notifies"`
	Reacts   []int `json:"reacts"`
}

// Text gives what is known in a line.
func (q QoS) Text() string {
	var parts []string
	if q.DCB != nil {
		parts = append(parts, "PFC "+PriorityText(q.DCB.PFC), "trust "+q.DCB.Trust)
	}
	if q.GlobalPause != nil && *q.GlobalPause {
		parts = append(parts, "global pause")
	}
	if q.DCQCN != nil {
		parts = append(parts, "DCQCN "+PriorityText(q.DCQCN.Reacts))
	}
	if q.ForcedTrafficClass != nil {
		parts = append(parts, fmt.Sprintf("traffic class forced to %d", *q.ForcedTrafficClass))
	}
	return strings.Join(parts, "; ")
}

// PriorityText reads as "on priority 3,4" or "off".
func PriorityText(priorities []int) string {
	if len(priorities) == 0 {
		return "off"
	}
	return "on priority " + strings.ReplaceAll(strings.Trim(fmt.Sprint(priorities), "[]"), " ", ",")
}

func (s System) qos(home dir, port *Port) QoS {
	var qos QoS
	classes := home.at("tc", strconv.Itoa(port.Number)).text("traffic_class")
	if _, value, forced := strings.Cut(classes, "Global tclass="); forced {
		if class, err := strconv.Atoi(firstWord(value)); err == nil && class >= 0 {
			qos.ForcedTrafficClass = &class
		}
	}
	physical := port.Netdev().Physical()
	if len(physical) == 0 {
		return qos
	}
	if ecn := s.netdev(physical[0]).at("ecn"); ecn.isDir() {
		qos.DCQCN = &DCQCN{enabledPriorities(ecn.at("roce_np/enable")), enabledPriorities(ecn.at("roce_rp/enable"))}
	}
	s.askEthtool(func(tool *ethtool.Ethtool) {
		qos.DCB = parseDCB(askDCB(physical[0]))
		if pause, err := tool.GetPause(physical[0]); err == nil {
			qos.GlobalPause = new(pause.RxPause != 0 && pause.TxPause != 0)
		}
	})
	return qos
}

func enabledPriorities(switches dir) []int {
	enabled := []int{}
	for priority := range Priorities {
		if switches.count(strconv.Itoa(priority)) != 0 {
			enabled = append(enabled, priority)
		}
	}
	return enabled
}

// From linux/dcbnl.h.
const (
	dcbHeaderBytes  = 4
	dcbGetIEEE      = 21
	dcbAttrName     = 1
	dcbAttrIEEE     = 13
	dcbAttrETS      = 1
	dcbAttrPFC      = 2
	dcbAttrApps     = 3
	dcbSelectorDSCP = 5
)

func askDCB(netdev string) []byte {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil
	}
	defer conn.Close() //nolint:errcheck // only read
	name, err := netlink.MarshalAttributes([]netlink.Attribute{{Type: dcbAttrName, Data: []byte(netdev + "\x00")}})
	if err != nil || conn.SetDeadline(time.Now().Add(time.Second)) != nil {
		return nil
	}
	replies, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.RTM_GETDCB, Flags: netlink.Request},
		Data:   append([]byte{unix.AF_UNSPEC, dcbGetIEEE, 0, 0}, name...),
	})
	if err != nil || len(replies) == 0 {
		return nil
	}
	return replies[0].Data
}

// attributes returns the payloads of the netlink attributes of one type.
func attributes(data []byte, wanted uint16) (payloads [][]byte) {
	all, _ := netlink.UnmarshalAttributes(data)
	for _, attribute := range all {
		if attribute.Type&^netlink.Nested == wanted {
			payloads = append(payloads, attribute.Data)
		}
	}
	return payloads
}

func attribute(data []byte, wanted uint16) []byte {
	if payloads := attributes(data, wanted); len(payloads) > 0 {
		return payloads[0]
	}
	return nil
}

func parseDCB(reply []byte) *DCB {
	ieee := attribute(reply[min(len(reply), dcbHeaderBytes):], dcbAttrIEEE)
	pfc := attribute(ieee, dcbAttrPFC)
	if len(pfc) < 2 {
		return nil
	}
	dcb := &DCB{PFC: []int{}, Trust: TrustPCP, PriorityOfDSCP: map[int]int{}}
	dcb.ETS = parseETS(attribute(ieee, dcbAttrETS))
	for priority := range Priorities {
		if pfc[1]>>priority&1 != 0 {
			dcb.PFC = append(dcb.PFC, priority)
		}
	}
	const entry = 1 // a struct dcb_app: selector, priority, protocol
	for _, app := range attributes(attribute(ieee, dcbAttrApps), entry) {
		if len(app) >= 4 && app[0] == dcbSelectorDSCP {
			dcb.Trust = TrustDSCP
			dcb.PriorityOfDSCP[int(binary.NativeEndian.Uint16(app[2:]))] = int(app[1])
		}
	}
	return dcb
}

// parseETS reads a struct ieee_ets.
func parseETS(ets []byte) []Class {
	const shares, selections, classOfPriority = 3, 19, 27 // the offsets of tc_tx_bw, tc_tsa and prio_tc
	if len(ets) < classOfPriority+Priorities {
		return nil
	}
	var classes []Class
	for number := range Priorities {
		class := Class{Class: number, Selection: "vendor", Percent: int(ets[shares+number])}
		if selection := ets[selections+number]; selection < 3 {
			class.Selection = []string{"strict", "cbs", "ets"}[selection]
		}
		for priority := range Priorities {
			if int(ets[classOfPriority+priority]) == number {
				class.Priorities = append(class.Priorities, priority)
			}
		}
		if class.Priorities != nil {
			classes = append(classes, class)
		}
	}
	return classes
}
