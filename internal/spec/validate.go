package spec

import (
	"cmp"
	"slices"
	"strings"

	"stride/internal/rdma/transport"
)

// Active reports whether s sets the option to something other than "off".
func (o *Option) Active(s Spec) bool { return o.In(s) && o.value(s) != any(false) }

// requirement says that an option makes sense only where another has one of some values.
type requirement struct {
	option *Option
	needs  *Option
	values []string
}

var requirements = []requirement{
	{Bidirectional.Option, Measure.Option, []string{Bandwidth}},
	{Window.Option, Measure.Option, []string{Bandwidth}},
	{Burst.Option, Measure.Option, []string{Bandwidth}},
	{RecvPostList.Option, Measure.Option, []string{Bandwidth}},
	{RecvPostList.Option, Verb.Option, []string{Send, Write}},
	{SizeMix.Option, Verb.Option, []string{Send, Write, Read}},
	{MinBandwidth.Option, Measure.Option, []string{Bandwidth}},
	{MinRate.Option, Measure.Option, []string{Bandwidth}},
	{UnderLoad.Option, Measure.Option, []string{Latency}},
	{LatencyKind.Option, Measure.Option, []string{Latency}},
	{Percentiles.Option, Measure.Option, []string{Latency}},
	{MaxP99.Option, Measure.Option, []string{Latency}},
	{LoadTrafficClass.Option, UnderLoad.Option, []string{"true"}},
	{LoadServiceLevel.Option, UnderLoad.Option, []string{"true"}},
	{AtomicOp.Option, Verb.Option, []string{Atomic}},
	{Immediate.Option, Verb.Option, []string{Send, Write}},
	{SRQ.Option, Verb.Option, []string{Send, Write}},
	{Multicast.Option, Connection.Option, transport.Names(func(t transport.Traits) bool { return t.Multicast })},
	{Multicast.Option, Measure.Option, []string{Bandwidth}},
	{Multicast.Option, QPs.Option, []string{"1"}},
	{Multicast.Option, Threads.Option, []string{"1"}},
	{Window.Option, Connection.Option, transport.Names(func(t transport.Traits) bool { return t.Acknowledged })},
	{ODP.Option, Connection.Option, transport.Names(func(t transport.Traits) bool { return t.Pageable })},
}

// Transport is what the spec's QP type can do.
func (s Spec) Transport() transport.Traits { return transport.Type(Connection.Of(s)).Traits() }

func verbsOf(traits transport.Traits) []string {
	verbs := []string{Send}
	if traits.Writes {
		verbs = append(verbs, Write)
	}
	if traits.Reads {
		verbs = append(verbs, Read)
	}
	if traits.Atomics {
		verbs = append(verbs, Atomic)
	}
	return verbs
}

var conflicts = [][2]*Option{
	{NoTune.Option, Tuned.Option},
	{RecvPostList.Option, Verify.Option},
	{Multicast.Option, Bidirectional.Option},
	{Multicast.Option, Paths.Option},
	{Paths.Option, FlowLabel.Option},
	{Paths.Option, UDPPort.Option},
	{Paths.Option, Bidirectional.Option},
	{Paths.Option, UnderLoad.Option},
}

// Validate finds what is wrong with s whatever devices it runs on.
func (s Spec) Validate() error {
	if !Verb.In(s) || !Measure.In(s) {
		return &Error{Reason: "a test needs a verb (send, write, read or atomic) and a measure (bw or lat)"}
	}
	if fabric := s.Only(Fabric).Options(); len(fabric) > 0 {
		return fabric[0].Errorf("applies only to stride fabric run")
	}
	if err := cmp.Or(s.checkAll(), CheckOneGPU(s)); err != nil {
		return err
	}
	for _, pair := range slices.Concat(rivals, conflicts) {
		if pair[0].Active(s) && pair[1].Active(s) {
			return pair[0].Errorf("cannot be combined with --%s; give one of them", pair[1].Name)
		}
	}
	for _, r := range requirements {
		if r.option.Active(s) && !slices.Contains(r.values, r.needs.Text(s)) {
			return r.option.Errorf("applies only to %s", r.describe())
		}
	}
	if verbs := verbsOf(s.Transport()); !slices.Contains(verbs, Verb.Of(s)) {
		return Connection.Errorf("%s carries only %s, not %s", Connection.Of(s), strings.Join(verbs, ", "), Verb.Of(s))
	}
	if err := s.validateSplit(); err != nil {
		return err
	}
	if err := s.validateMeasurement(); err != nil {
		return err
	}
	if err := s.validateMemory(); err != nil {
		return err
	}
	return s.validateQueues()
}

func (r requirement) describe() string {
	last := len(r.values) - 1
	values := r.values[last]
	if last > 0 {
		values = strings.Join(r.values[:last], ", ") + " and " + values
	}
	switch {
	case r.needs.Positional:
		return values + " tests"
	case r.needs.IsSwitch():
		return "--" + r.needs.Name
	default:
		return "--" + r.needs.Name + " " + values
	}
}

// validateSplit refuses what XRC and DC cannot do on any device.
func (s Spec) validateSplit() error {
	switch traits := s.Transport(); {
	case !traits.Split:
	case RDMACM.Of(s):
		return RDMACM.Errorf("applies only to RC; %s needs no connection manager", traits.Type)
	case SRQ.In(s) && !SRQ.Of(s):
		return SRQ.Errorf("cannot be off: %s receives in no other way", traits.Type)
	case traits.ExtendedPost && PostAPI.In(s) && PostAPI.Of(s) == PostSend:
		return PostAPI.Errorf("%s cannot be posted through %s; leave it out", traits.Type, PostSend)
	}
	return nil
}

func (s Spec) validateMeasurement() error {
	fetches := Verb.Of(s) == Read || Verb.Of(s) == Atomic
	switch {
	case Verb.Of(s) == Atomic && !slices.Equal(s.Sizes(), []uint64{8}):
		return Size.Errorf("atomics are always 8 bytes")
	case fetches && LatencyKind.Of(s) == HalfRoundTrip:
		return LatencyKind.Errorf("%s latency is a whole round trip; use %s or %s", Verb.Of(s), RoundTrip, ToCompletion)
	case Duration.Of(s) == Forever && (len(s.Sizes()) > 1 || Repeat.Of(s) > 1 || Paths.Of(s) > 1):
		return Duration.Errorf("forever needs one size, one repeat and one path, since the next would never start")
	}
	return nil
}

func (s Spec) validateQueues() error {
	if QPs.In(s) && QPs.Of(s) < Threads.Of(s) {
		return Threads.Errorf("%d threads need at least as many QPs, and --qps is %d", Threads.Of(s), QPs.Of(s))
	}
	if window := Window.Of(s); window > 0 && (window%PostList.Of(s) != 0 || Count.Of(s)%window != 0) {
		return Window.Errorf("%d must be a multiple of --post-list, and divide --iterations", window)
	}
	for _, option := range []Typed[int]{TxDepth, CQMod} {
		if Window.In(s) && option.In(s) && option.Of(s) != Window.Of(s) {
			return option.Errorf("--window sets it to %d; leave it out", Window.Of(s))
		}
	}
	for _, option := range []Typed[int]{PostList, CQMod} {
		switch value := option.Of(s); {
		case TxDepth.In(s) && value > TxDepth.Of(s):
			return option.Errorf("%d is more than --tx-depth; use 1 to %d", value, TxDepth.Of(s))
		case Measure.Of(s) == Latency && option == PostList && value > 1:
			return option.Errorf("latency tests post one request at a time; use 1")
		}
	}
	return nil
}

// Disagreements lists, as "--qps is 2 on the client and 4 on the server", the shared options that
// the server sets and the client's test does not match.
func Disagreements(client, server Spec) []string {
	if !SizeMix.In(client) {
		client = Size.Set(client, client.Sizes())
	}
	var found []string
	for _, option := range server.Only(Shared).Options() {
		ours := option.Text(client)
		// An option that the client left out may yet be tuned to another value than its default.
		mayBeTuned := !option.In(client) && slices.Contains(tuned, option)
		if ours == option.Text(server) && !mayBeTuned {
			continue
		}
		name := "--" + option.Name
		if option.Positional {
			name = "the " + option.Name
		}
		if !option.In(client) {
			ours = "not given"
		}
		found = append(found, name+" is "+ours+" on the client and "+option.Text(server)+" on the server")
	}
	return found
}
