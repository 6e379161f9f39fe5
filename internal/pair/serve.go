package pair

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"stride/internal/control"
	"stride/internal/devices"
	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// How long an end waits for the next request, within a test and between two.
const (
	idleInTest  = time.Minute
	idleBetween = 10 * time.Minute
)

// Caps bound what a client may ask of a server. Zero is no bound.
type Caps struct {
	Bytes uint64
	QPs   int
}

// DefaultCaps leave a client a quarter of the host's memory, in whole MiB.
func DefaultCaps() Caps {
	return Caps{Bytes: uint64(engine.PhysicalMemory()/4) &^ (1<<20 - 1), QPs: spec.MaxQPs}
}

// ServeOptions are an end's own choices.
type ServeOptions struct {
	System host.System
	// Choices holds the end's local options, and any test options that the client's must match.
	Choices spec.Spec
	Caps    Caps
	// Begin, if set, is called before each test. It may wait for its turn, telling the client
	// through queued. The test's results are recorded in rec unless that is nil, and ended is
	// called with the test's error.
	Begin func(ctx context.Context, test string, queued func(ahead int)) (rec *result.Recorder, ended func(error), err error)

	// trusted ends belong to the coordinator's process, and take their local options from it.
	trusted bool
	// address stands in for the end's own on the control connection, where that is a pipe.
	address netip.Addr
}

// end is one end of a test. Its steps run one at a time.
type end struct {
	options ServeOptions
	conn    *control.Conn
	// test is nil between tests.
	test *endTest
}

// endTest is an end's state during a test.
type endTest struct {
	side    side
	record  result.Test
	choices spec.Spec
	offer   route.Offer
	rec     *result.Recorder
	ended   func(error)
	// queues is nil until the open step.
	queues *queues
}

// Serve runs the tests that one client asks for, until it leaves. The tests' own errors go to the
// client and to ServeOptions.Begin's ended; Serve returns only what went wrong with the connection.
func Serve(ctx context.Context, conn *control.Conn, options ServeOptions) error {
	e := &end{options: options, conn: conn}
	err := e.serve(ctx)
	if e.test != nil {
		if ctx.Err() == nil {
			err = fmt.Errorf("during %s, the client: %w", e.test.record.Name, err)
		}
		_ = e.finish(ctx, err) // the reason to end is the better error
		return err
	}
	if errors.Is(err, control.ErrPeerClosed) {
		return nil
	}
	return err
}

// ServeOne is Serve for a server that ends with its one client. It records the tests in rec,
// returns the first one's error too, and closes conn.
func ServeOne(ctx context.Context, conn *control.Conn, rec *result.Recorder, options ServeOptions) error {
	defer func() { _ = conn.Close() }() // the result is complete by then
	failed := fmt.Errorf("the client at %s left without running a test; see its output", conn.RemoteAddr().Addr().Unmap())
	begun := false
	options.Begin = func(context.Context, string, func(int)) (*result.Recorder, func(error), error) {
		if !begun {
			begun, failed = true, nil
		}
		return rec, func(err error) { failed = cmp.Or(failed, err) }, nil
	}
	err := Serve(ctx, conn, options)
	return cmp.Or(err, failed)
}

func (e *end) serve(ctx context.Context) error {
	listening, stopListening := context.WithCancelCause(ctx)
	defer stopListening(nil)
	idle := time.AfterFunc(idleBetween, func() {
		// The client's own end waits for as long as the client does, as in a busy server's queue.
		if !e.options.trusted {
			stopListening(fmt.Errorf("%s asked for nothing for too long", e.conn.RemoteAddr()))
		}
	})
	defer idle.Stop()

	endStep := func() {}
	defer func() { endStep() }()
	for {
		message, err := e.conn.Receive(listening)
		if listening.Err() != nil {
			return context.Cause(listening)
		}
		if err != nil {
			return err
		}
		endStep()
		idle.Stop()
		stepCtx, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		endStep = func() { cancel(); <-done }
		go func() {
			defer close(done)
			// An interrupted end has no answer but its goodbye.
			if response := e.answer(stepCtx, message); ctx.Err() == nil {
				e.reply(response)
			}
			idle.Reset(e.idleLimit())
		}()
	}
}

// idleLimit allows for the other end's slowest step.
func (e *end) idleLimit() time.Duration {
	switch {
	case e.test == nil:
		return idleBetween
	case e.test.queues == nil:
		return idleInTest + setUpTime(e.test.record.Spec, spec.QPs.Of(e.test.record.Spec))
	}
	return idleInTest + setUpTime(e.test.queues.plan.Spec, e.test.queues.plan.qps())
}

func (e *end) answer(ctx context.Context, message control.Message) reply {
	var asked request
	var answer any
	err := message.Decode(&asked)
	handle, known := handlers[message.Kind]
	switch {
	case err != nil:
	case !known:
		err = fmt.Errorf("this end does not know the step %.40q; upgrade it to the client's version", message.Kind)
	default:
		answer, err = handle(e, ctx, asked.Args)
	}
	response := reply{ID: asked.ID}
	if err == nil {
		response.Answer, err = json.Marshal(answer)
	}
	response.Failure = failureOf(err)
	return response
}

func (e *end) reply(response reply) {
	if err := e.conn.Send(kindReply, response); err != nil {
		// If the connection is gone, the next Receive says so.
		_ = e.conn.Send(kindReply, reply{ID: response.ID, Failure: failureOf(err)})
	}
}

var errOutOfTurn = errors.New("the client asked for a step out of turn")

func (e *end) begin(ctx context.Context, args beginArgs) (route.Offer, error) {
	if e.test != nil || args.Side != server && !e.options.trusted {
		return route.Offer{}, errOutOfTurn
	}
	test := &endTest{side: args.Side, record: result.Test{Name: args.Name, Spec: args.Spec}, ended: func(error) {}}
	if e.options.Begin != nil {
		var err error
		test.rec, test.ended, err = e.options.Begin(ctx, args.Name, func(ahead int) {
			_ = e.conn.Send(kindQueued, queued{ahead}) // a client that has left cancels ctx
		})
		if err != nil {
			return route.Offer{}, err
		}
	}
	e.test = test
	var err error
	if test.choices, err = e.choices(args); err != nil {
		return route.Offer{}, err
	}
	if err := gpu.Check(test.choices); err != nil {
		return route.Offer{}, err
	}
	list, err := devices.List(e.options.System)
	if err != nil {
		return route.Offer{}, err
	}
	test.offer, err = route.NewOffer(e.options.System, list, test.choices, cmp.Or(e.options.address, e.conn.LocalAddr().Addr()))
	return test.offer, err
}

// choices settles this end's local options for a test.
func (e *end) choices(args beginArgs) (spec.Spec, error) {
	choices := e.options.Choices.Only(spec.Local)
	if e.options.trusted {
		choices = args.Spec.Only(spec.Local)
	}
	if args.Side == client {
		return choices, nil
	}
	if differences := spec.Disagreements(args.Spec, e.options.Choices); len(differences) > 0 {
		return choices, &spec.Error{Reason: strings.Join(differences, "; ") + "; a server needs no test options, so leave them out there"}
	}
	if wanted := spec.RemoteGPU.Of(args.Spec); spec.RemoteGPU.In(args.Spec) {
		if own := spec.GPU.Of(choices); spec.GPU.In(choices) && own != wanted && !e.options.trusted {
			return choices, spec.RemoteGPU.Errorf("the server was started with --gpu %s; leave out one of the two", own)
		}
		choices = spec.GPU.Set(choices, wanted)
	}
	own, wanted := spec.NamedDevices(choices), spec.RemoteDevice.Of(args.Spec)
	switch {
	case wanted != nil && (own == nil || e.options.trusted):
		return spec.Device.Set(choices, wanted), nil
	case wanted != nil && (len(own) != len(wanted) || own[0].Name != wanted[0].Name):
		return choices, spec.RemoteDevice.Errorf("the server was started with -d %s; leave out one of the two", spec.Device.Text(choices))
	case own == nil && args.Builtin:
		return spec.Device.Set(choices, []spec.DeviceName{{Name: devices.Builtin}}), nil
	}
	return choices, nil
}

func (e *end) clock(context.Context, none) (int64, error) { return rdma.Now(), nil }

func (e *end) report(_ context.Context, n news) (none, error) {
	if e.test == nil {
		return none{}, errOutOfTurn
	}
	if e.test.rec != nil {
		n.tell(e.test.rec)
	}
	return none{}, nil
}

// end closes the test. It answers with this end's own first fault, which the coordinator may not
// have heard of yet.
func (e *end) end(ctx context.Context, args endArgs) (*failure, error) {
	if e.test == nil {
		return nil, nil //nolint:nilnil // no fault is a valid answer
	}
	var fault, reason error
	if e.test.queues != nil {
		fault = e.test.queues.fault()
	}
	if args.Failure != nil {
		reason = args.Failure
	}
	return failureOf(fault), e.finish(context.WithoutCancel(ctx), reason)
}

func (e *end) finish(ctx context.Context, reason error) (err error) {
	test := e.test
	e.test = nil
	if test.queues != nil {
		err = test.queues.close()
	}
	if test.rec != nil && reason != nil {
		test.rec.EndTest(test.record, statusOf(ctx), reason)
	}
	test.ended(reason)
	return err
}

// statusOf is the status of a test that has ended early.
func statusOf(ctx context.Context) result.Status {
	if ctx.Err() != nil {
		return result.Interrupted
	}
	return result.Failed
}
