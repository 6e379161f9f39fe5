// Package rdmatest is the conformance suite that every device passes, and the fixtures it is built
// from. What a device's Info reports decides which cases it meets.
package rdmatest

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"stride/internal/rdma"
)

// Subject names a device under test.
type Subject struct {
	Provider rdma.Provider
	Name     string
	Port     int // 0 means 1
	GIDIndex int
	// Addr is the device's address for its connection manager. With none, those cases are left out.
	Addr netip.Addr
	CRC  bool
	// Skip maps the name of a case to the reason why this device cannot pass it.
	Skip map[string]string
	// Mistakes, if set, returns the mistakes that the device has seen since the last call. A case must
	// make none, unless it is there to make one.
	Mistakes func() error
}

// Run holds one device to the contract of package rdma.
func Run(t *testing.T, subject Subject) {
	t.Run("info", func(t *testing.T) { testInfo(t, subject) })
	RunBetween(t, subject, subject)
}

// RunBetween runs the cases that take two ends. a dials, and posts most of the requests.
func RunBetween(t *testing.T, a, b Subject) {
	s := setting{a: a, b: b, infos: []rdma.Info{infoOf(t, a), infoOf(t, b)}}
	s.protocol = s.infos[0].Ports[max(a.Port, 1)-1].Protocol
	if s.protocol == rdma.IWARP && !b.Addr.IsValid() {
		t.Fatal("an iWARP subject needs an Addr")
	}
	for _, s.connection = range slices.Sorted(maps.Keys(s.infos[0].Ops)) {
		s.managed = false
		if s.protocol != rdma.IWARP && s.supports(rdma.Send) {
			t.Run(string(s.connection), s.run)
		}
		s.managed = true
		if s.connection.Traits().Managed && b.Addr.IsValid() {
			t.Run("RC-cm", s.run)
		}
	}
}

// setting is one QP type and one way of connecting.
type setting struct {
	a, b       Subject
	infos      []rdma.Info
	protocol   rdma.Protocol
	connection rdma.Connection
	managed    bool
}

func (s setting) run(t *testing.T) {
	acknowledged := s.connection.Traits().Acknowledged
	haveSRQs := s.infos[0].Limits.SRQDepth > 0 && s.infos[1].Limits.SRQDepth > 0
	for _, c := range []struct {
		name    string
		applies bool
		test    func(*testing.T)
	}{
		{"send", true, s.transfers(rdma.Send)},
		{"send-imm", s.supports(rdma.SendImmediate), s.transfers(rdma.SendImmediate)},
		{"write", s.supports(rdma.Write), s.transfers(rdma.Write)},
		{"write-imm", s.supports(rdma.WriteImmediate), s.transfers(rdma.WriteImmediate)},
		{"read", s.supports(rdma.Read), s.transfers(rdma.Read)},
		{"atomics", s.supports(rdma.FetchAdd) && s.supports(rdma.CompareSwap), s.testAtomics},
		{"deep-reads", s.supports(rdma.Read), s.testDeepReads},
		{"last-byte", acknowledged, s.testLastByte},
		{"both-ways", true, s.testBothWays},
		{"many-qps", true, s.testManyQPs},
		{"shared-receive", haveSRQs && acknowledged, s.testSharedReceive},
		{"inline", true, s.testInline},
		{"selective-signalling", !s.infos[0].Limits.SignalAll, s.testSelectiveSignalling},
		{"wait", true, s.testWait},
		{"wake", true, s.testWake},
		{"no-allocation", true, s.testNoAllocation},
		{"no-leak", true, s.testNoLeak},
		{"bad-remote-key", acknowledged, s.testBadRemoteKey},
		{"bad-remote-range", acknowledged, s.testBadRemoteRange},
		{"bad-remote-access", acknowledged, s.testBadRemoteAccess},
		{"bad-local-key", acknowledged, s.testBadLocalKey},
		{"short-receive", acknowledged, s.testShortReceive},
		{"nonce", s.managed, s.testNonce},
		{"accepts-in-turn", s.managed, s.testAcceptsInTurn},
		{"accept-cancelled", s.managed, s.testAcceptCancelled},
	} {
		if !c.applies {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			if why := s.a.Skip[c.name] + s.b.Skip[c.name]; why != "" {
				t.Skip(why)
			}
			t.Cleanup(func() { s.checkMistakes(t, c.name) }) // the first runs last, after the ends are closed
			c.test(t)
		})
	}
}

func (s setting) checkMistakes(t *testing.T, name string) {
	if s.a.Mistakes == nil {
		return
	}
	mistakes := s.a.Mistakes()
	onPurpose := strings.HasPrefix(name, "bad-") || name == "short-receive"
	if onPurpose != (mistakes != nil) {
		t.Errorf("the device saw these mistakes: %v", mistakes)
	}
}

func (s setting) supports(op rdma.Op) bool {
	return s.infos[0].Supports(s.connection, op) && s.infos[1].Supports(s.connection, op)
}

func (s setting) open(t *testing.T, config rdma.QueueConfig) Pair {
	t.Helper()
	config.Connection = s.connection
	return Pair{Open(t, s.a, config), Open(t, s.b, config)}
}

func (s setting) connect(t *testing.T, config rdma.QueueConfig) Pair {
	t.Helper()
	p := s.open(t, config)
	if s.managed {
		p.Dial(p.B.Listen())
	} else {
		p.Connect()
	}
	return p
}

func infoOf(t *testing.T, subject Subject) rdma.Info {
	t.Helper()
	device, err := subject.Provider.Open(subject.Name)
	must(t, "opening the device", err)
	info := device.Info()
	must(t, "closing the device", device.Close())
	return info
}

func testInfo(t *testing.T, subject Subject) {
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
