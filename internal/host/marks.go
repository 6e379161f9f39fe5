package host

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"stride/internal/rdma"
)

// Marks are the signs that a device was built in for another job than the fabric's.
type Marks struct {
	// NVSwitch is what shows that the card leads to the NVSwitches of an HGX board.
	NVSwitch string `json:"nvswitch,omitempty"`
	// Synthetic is the Hyper-V interface whose traffic this VF speeds up.
	Synthetic string `json:"synthetic,omitempty"`
	// StandbyOf is the bond in which the device's own interface is a standby with a link.
	StandbyOf string `json:"standby_of,omitempty"`
}

// nvSwitchBoards are the board IDs of the management cards of HGX B200 and B300.
var nvSwitchBoards = []string{"MT_0000001121", "NVD0000000079"}

func readMarks(device *Device, function dir) Marks {
	marks := Marks{NVSwitch: nvSwitchMark(device, function)}
	for _, name := range function.at("net").names() {
		netdev := function.at("net", name)
		master := netdev.target("master")
		if netdev.at("master/device").target("driver") == "hv_netvsc" {
			marks.Synthetic = master
		}
		if netdev.text("bonding_slave/state") == "backup" && netdev.text("bonding_slave/mii_status") == "up" {
			marks.StandbyOf = master
		}
	}
	return marks
}

func nvSwitchMark(device *Device, function dir) string {
	if slices.Contains(nvSwitchBoards, device.Board) {
		return "the board ID " + device.Board
	}
	// Reading VPD is slow, so it is read only from cards that could be the one.
	infiniBand := len(device.Ports) > 0 && device.Ports[0].Protocol == rdma.InfiniBand
	if device.Family != MLX5 || device.Function != Physical || !infiniBand {
		return ""
	}
	functions := function.cardFunctions()
	if len(functions) < 2 {
		return ""
	}
	// Only some functions carry the mark, and it covers the whole card.
	for _, sibling := range functions {
		if bytes.Contains(sibling.bytes("vpd"), []byte("SMDL=SW_MNG")) {
			return "SMDL=SW_MNG in its VPD"
		}
	}
	return ""
}

// cardFunctions lists the physical functions of the card that a function is on.
func (d dir) cardFunctions() []dir {
	var functions []dir
	for _, number := range "01234567" {
		function := dir(strings.TrimRight(string(d), "01234567") + string(number))
		if function.exists() && !function.at("physfn").exists() {
			functions = append(functions, function)
		}
	}
	return functions
}

// vpdKeyword reads a keyword from the read-only part of a function's vital product data, which only root may open.
func vpdKeyword(data []byte, keyword string) string {
	const header, largeResource, readOnly = 3, 0x80, 0x90
	for len(data) >= header && data[0]&largeResource != 0 {
		end := min(len(data), header+int(binary.LittleEndian.Uint16(data[1:])))
		fields := data[header:end]
		for data[0] == readOnly && len(fields) >= header {
			next := min(len(fields), header+int(fields[2]))
			if string(fields[:2]) == keyword {
				return oneLine(string(fields[header:next]))
			}
			fields = fields[next:]
		}
		data = data[end:]
	}
	return ""
}
