package host

import "golang.org/x/sys/unix"

// History is what a port has counted since its driver was loaded.
type History struct {
	// Carried is set where the port has sent or received anything.
	Carried bool `json:"carried"`
	// Errors holds those of the link's error counters that are above 0, by their names in sysfs.
	Errors map[string]uint64 `json:"errors,omitempty"`
}

// The counters in History.Errors.
const (
	LinkDowned      = "link_downed"
	LinkRecoveries  = "link_error_recovery"
	SymbolErrors    = "symbol_error"
	ReceiveErrors   = "port_rcv_errors"
	IntegrityErrors = "local_link_integrity_errors"
	BufferOverruns  = "excessive_buffer_overrun_errors"
	// CRCErrors is counted by an Ethernet port's interface.
	CRCErrors = "rx_crc_errors"
)

// history is nil where no counter can be read.
func (s System) history(files dir, port *Port) *History {
	var history History
	known := false
	read := func(folder dir, name string) uint64 {
		value, readable := folder.number(name)
		known = known || readable
		return value
	}
	addErrors := func(folder dir, names ...string) {
		for _, name := range names {
			if value := read(folder, name); value > 0 {
				if history.Errors == nil {
					history.Errors = map[string]uint64{}
				}
				history.Errors[name] += value
			}
		}
	}
	counters := files.at("counters")
	addErrors(counters, LinkDowned, LinkRecoveries, SymbolErrors, ReceiveErrors, IntegrityErrors, BufferOverruns)
	history.Carried = read(counters, "port_xmit_data") > 0 || read(counters, "port_rcv_data") > 0
	if port.LinkLayer == ethernet {
		for _, name := range port.Netdev().Physical() {
			netdev := s.netdev(name)
			addErrors(netdev.at("statistics"), CRCErrors)
			// An interface that was switched off after it received from its switch is not in use.
			switchedOn := netdev.count("flags")&unix.IFF_UP != 0
			if read(netdev.at("statistics"), "rx_bytes") > 0 && switchedOn {
				history.Carried = true
			}
		}
	}
	if !known {
		return nil
	}
	return &history
}
