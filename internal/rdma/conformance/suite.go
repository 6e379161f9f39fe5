// Package conformance holds a device to the contract of package rdma. What a device's Info reports decides
// which cases it meets. stride selftest runs them on a user's NIC, and package rdmatest in the tests, which
// also build on End and Pair.
package conformance

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"stride/internal/rdma"
)

// Subject names a device to check.
type Subject struct {
	Provider rdma.Provider
	Name     string
	Port     int // 0 means 1
	GIDIndex int
	// PKeyIndex chooses the partition, and MTU, unless 0, takes the place of the port's.
	PKeyIndex, MTU int
	// Addr is the device's address for its connection manager. With none, those cases are left out.
	Addr netip.Addr
	CRC  bool
	// PostAPI, if set, is the way of posting to check. What cannot post that way is left out.
	PostAPI string
	// Lenient leaves out what stride does not rely on and NICs differ in, such as the status of a refusal.
	Lenient bool
	// MayLackImmediate is for a device whose verbs are a guess. Its refusal of immediate data is no failure.
	MayLackImmediate bool
	// Timeout bounds every wait.
	Timeout time.Duration
}

// Setting is one QP type and one way of connecting.
type Setting struct {
	a, b       Subject
	infos      []rdma.Info
	protocol   rdma.Protocol
	connection rdma.Connection
	managed    bool
}

// Settings lists those that two subjects share. a dials, and posts most of the requests.
func Settings(t T, a, b Subject) []Setting {
	s := Setting{a: a, b: b, infos: []rdma.Info{infoOf(t, a), infoOf(t, b)}}
	port, _ := s.infos[0].Port(max(a.Port, 1))
	s.protocol = port.Protocol
	if s.protocol == rdma.IWARP && !b.Addr.IsValid() {
		t.Fatalf("an iWARP port needs an address")
	}
	var settings []Setting
	for _, s.connection = range slices.Sorted(maps.Keys(s.infos[0].Ops)) {
		if !canPost(a.PostAPI, s.connection) {
			continue
		}
		s.managed = false
		if s.protocol != rdma.IWARP && s.Supports(rdma.Send) {
			settings = append(settings, s)
		}
		s.managed = true
		if s.connection.Traits().Managed && b.Addr.IsValid() {
			settings = append(settings, s)
		}
	}
	return settings
}

func canPost(api string, connection rdma.Connection) bool {
	switch api {
	case rdma.PostDirect:
		return connection == rdma.RC
	case rdma.PostSend:
		return !connection.Traits().ExtendedPost
	}
	return true
}

func (s Setting) String() string {
	if s.managed {
		return string(s.connection) + "-cm"
	}
	return string(s.connection)
}

// Case is one thing that a device must do.
type Case struct {
	Name string
	// Faulty is set where the case posts a bad request on purpose.
	Faulty bool
	Check  func(T)
}

// Cases lists those that apply in the setting.
func (s Setting) Cases() []Case {
	acknowledged := s.connection.Traits().Acknowledged
	haveSRQs := s.infos[0].Limits.SRQDepth > 0 && s.infos[1].Limits.SRQDepth > 0
	// Older EFA devices have no completion events, so their Wait only naps.
	haveEvents := s.protocol != rdma.EFA
	// rxe reports a flush and siw LOC_QP_OP_ERR, where a NIC reports LOC_PROT_ERR.
	// Among NICs, Omni-Path refuses the post itself, and Chelsio reports LOC_ACCESS_ERR.
	namesBadKey := s.infos[0].Kind != rdma.KernelSoftware && !s.a.Lenient
	// What a bad request does to the target of XRC or DC is up to the firmware.
	leftToFirmware := s.a.Lenient && s.connection.Traits().Split
	refuses := acknowledged && !leftToFirmware

	var cases []Case
	add := func(name string, applies bool, check func(T)) {
		if applies {
			cases = append(cases, Case{Name: name, Check: check})
		}
	}
	add("send", true, s.transfers(rdma.Send))
	add("send-imm", s.Supports(rdma.SendImmediate), s.transfers(rdma.SendImmediate))
	add("write", s.Supports(rdma.Write), s.transfers(rdma.Write))
	add("write-imm", s.Supports(rdma.WriteImmediate), s.transfers(rdma.WriteImmediate))
	add("read", s.Supports(rdma.Read), s.transfers(rdma.Read))
	add("atomics", s.Supports(rdma.FetchAdd) && s.Supports(rdma.CompareSwap), s.checkAtomics)
	add("deep-reads", s.Supports(rdma.Read), s.checkDeepReads)
	add("last-byte", acknowledged, s.checkLastByte)
	add("both-ways", true, s.checkBothWays)
	add("many-qps", true, s.checkManyQPs)
	add("shared-receive", haveSRQs && acknowledged && s.a.PostAPI != rdma.PostDirect, s.checkSharedReceive)
	add("inline", true, s.checkInline)
	add("selective-signalling", !s.infos[0].Limits.SignalAll, s.checkSelectiveSignalling)
	add("wait", haveEvents, s.checkWait)
	add("wake", haveEvents, s.checkWake)
	add("nonce", s.managed, s.checkNonce)
	add("accepts-in-turn", s.managed, s.checkAcceptsInTurn)
	add("accept-cancelled", s.managed, s.checkAcceptCancelled)

	firstFaulty := len(cases)
	add("bad-remote-key", refuses, s.checkBadRemoteKey)
	add("bad-remote-range", refuses, s.checkBadRemoteRange)
	add("bad-remote-access", refuses, s.checkBadRemoteAccess)
	add("bad-local-key", refuses && namesBadKey, s.checkBadLocalKey)
	add("short-receive", refuses, s.checkShortReceive)
	for i := firstFaulty; i < len(cases); i++ {
		cases[i].Faulty = true
	}
	return cases
}

// Supports reports whether both ends have the operation.
func (s Setting) Supports(op rdma.Op) bool {
	return s.infos[0].Supports(s.connection, op) && s.infos[1].Supports(s.connection, op)
}

func (s Setting) open(t T, config rdma.QueueConfig) Pair {
	t.Helper()
	config.Connection = s.connection
	return Pair{Open(t, s.a, config), Open(t, s.b, config)}
}

// Connect opens two ends and connects them.
func (s Setting) Connect(t T, config rdma.QueueConfig) Pair {
	t.Helper()
	p := s.open(t, config)
	if s.managed {
		p.Dial(p.B.Listen())
	} else {
		p.Connect()
	}
	return p
}

func infoOf(t T, subject Subject) rdma.Info {
	t.Helper()
	device, err := subject.Provider.Open(subject.Name)
	must(t, "opening the device", err)
	info := device.Info()
	must(t, "closing the device", device.Close())
	return info
}

// CheckInfo checks what a device says of itself.
func CheckInfo(t T, subject Subject) {
	info := infoOf(t, subject)
	listed, err := subject.Provider.List()
	must(t, "listing", err)
	usable := func(i rdma.Info) bool { return i.Name == subject.Name && i.Kind == info.Kind && i.Problem == "" }
	if !slices.ContainsFunc(listed, usable) {
		t.Errorf("List gives %+v, without a usable %s", listed, subject.Name)
	}
	limits := info.Limits
	if info.Name != subject.Name || len(info.Ops) == 0 || min(limits.QPs, limits.QueueDepth, limits.CQDepth) < 1 {
		t.Errorf("Info is incomplete: %+v", info)
	}
	port, ok := info.Port(max(subject.Port, 1))
	if !ok || port.State != rdma.PortActive || port.MTU < 256 || port.MaxSend == 0 {
		t.Errorf("the port is not ready: %+v", port)
	}
	if device, err := subject.Provider.Open("no-such-device"); err == nil {
		t.Errorf("opened a device that does not exist: %+v", device.Info())
	}
}
