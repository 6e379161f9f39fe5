package route

import (
	"stride/internal/rdma"
	"stride/internal/spec"
)

// FirstUDPPort is the lowest source port that a flow label can select.
const FirstUDPPort = 0xC000

// A scan's ports lie above 60999, where Linux's own choice of ports ends, so that they are free for a
// retest and a replay. soft0 listens on the first free one from FirstProbeListener. A monitor stays for weeks,
// and so leaves those to scans and listens from FirstWatchListener.
const (
	FirstProbeListener = 61000
	FirstWatchListener = 61050
	FirstProbeSource   = 61101
)

// FlowLabel is a label that gives a RoCE v2 UDP source port. The port is FirstUDPPort plus the
// label's low 14 bits XOR its top 6, and label 0 would leave the choice to the driver.
func FlowLabel(udpPort int) uint32 {
	if udpPort == FirstUDPPort {
		return 1<<14 | 1
	}
	return uint32(udpPort - FirstUDPPort)
}

// Paths gives, for a resolved spec, the paths from one end to the peer's endpoints. first is the
// number of the first QP, by which lists of DSCPs, labels and ports are dealt out.
func Paths(s spec.Spec, from, to End, peer []rdma.Endpoint, first int) []rdma.Path {
	paths := make([]rdma.Path, len(peer))
	for i, endpoint := range peer {
		path := rdma.Path{
			Remote:        endpoint,
			RemoteLID:     to.LID,
			RemoteGID:     to.GID.Addr,
			GIDIndex:      from.GID.Index,
			MTU:           spec.MTU.Of(s),
			ServiceLevel:  spec.ServiceLevel.Of(s),
			TrafficClass:  spec.TrafficClass.Of(s),
			ClassAsked:    spec.TrafficClass.In(s),
			Timeout:       spec.QPTimeout.Of(s),
			Retries:       spec.Retries.Of(s),
			RNRRetries:    spec.RNRRetries.Of(s),
			ReadsIssued:   spec.Reads.Of(s),
			ReadsAccepted: spec.Reads.Of(s),
			CRC:           spec.CRC.Of(s),
		}
		if list := spec.DSCP.Of(s); len(list) > 0 {
			path.TrafficClass = rdma.ClassOfDSCP(list[(first+i)%len(list)])
		}
		if list := spec.FlowLabel.Of(s); len(list) > 0 {
			path.FlowLabel = uint32(list[(first+i)%len(list)])
		}
		if list := spec.UDPPort.Of(s); len(list) > 0 {
			path.SourcePort = list[(first+i)%len(list)]
			path.FlowLabel = FlowLabel(path.SourcePort)
		}
		paths[i] = path
	}
	return paths
}
