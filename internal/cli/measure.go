package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"stride/internal/agent"
	"stride/internal/control"
	"stride/internal/devices"
	"stride/internal/pair"
	"stride/internal/pairing"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/suite"
)

var verbSummaries = map[string]string{
	spec.Send: "Send", spec.Write: "RDMA Write", spec.Read: "RDMA Read", spec.Atomic: "atomics",
}

func verbCommands() []*cobra.Command {
	var commands []*cobra.Command
	for _, verb := range []string{spec.Write, spec.Read, spec.Send, spec.Atomic} {
		commands = append(commands, groupCommand(verb, "Measure the bandwidth or latency of "+verbSummaries[verb],
			examples("stride "+verb+" bw node2", "stride "+verb+" lat --loopback"),
			measureCommand(verb, spec.Bandwidth, "bandwidth"), measureCommand(verb, spec.Latency, "latency")))
	}
	return commands
}

// measureFlags belong to a command that runs one test, as its client, its server or both.
type measureFlags struct {
	peer      *peer
	recording *recording
	caps      *agent.Caps
}

func measureCommand(verb, measure, noun string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   measure + " [HOST]",
		Short: fmt.Sprintf("Measure the %s of %s", noun, verbSummaries[verb]),
		Long: fmt.Sprintf(`Measure the %s of %s.

With HOST this is the client; HOST runs stride serve, or this command with no HOST, which waits for
one client. The client sends the test, so a server needs only its own choices: device, port, GID,
CPUs. Whatever is left out is tuned for the devices; --explain shows what was chosen and why.

%s`, noun, verbSummaries[verb], hostsHelp),
		Example: measureExamples(verb, measure),
	}
	options := addOptionFlags(cmd, spec.Options()...)
	allowSweeps(cmd)
	hideInapplicable(cmd, testOf(spec.Spec{}, verb, measure))
	putFirst(cmd, "hosts loopback device size all duration iterations qps bidirectional "+
		"min-bw max-p99 label out explain")
	m := measureFlags{peer: addPeerFlags(cmd), recording: addRecordingFlags(cmd), caps: addCapFlags(cmd)}
	if measure == spec.Latency {
		m.recording.addSamplesFlag(cmd)
	}
	complete := func(flags spec.Spec) (spec.Spec, error) { return flags, nil }
	if measure == spec.Bandwidth && (verb == spec.Read || verb == spec.Write) {
		complete = addCuFileFlag(cmd, m.peer.system)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		test, err := complete(*options)
		if err != nil {
			return err
		}
		return m.run(cmd, args, testOf(test, verb, measure))
	}
	return cmd
}

func testOf(options spec.Spec, verb, measure string) spec.Spec {
	return spec.Measure.Set(spec.Verb.Set(options, verb), measure)
}

func measureExamples(verb, measure string) string {
	command := "stride " + verb + " " + measure
	sweep := " --all --out run.html # every size, and a report"
	limit := " -q 4 -D 10 --min-bw 90%"
	if verb == spec.Atomic {
		sweep = " --atomic-op compare-swap"
		limit = " -q 4 -D 10 --min-rate 1Mmsg/s"
	}
	if measure == spec.Latency {
		limit = " -D 10 --max-p99 5us"
	}
	return examples(
		command+" # on node2: waits for one client",
		command+" node2 # on node1",
		command+" --hosts node1,node2 # from any host, with nothing to start",
		command+" --loopback # both ends here",
		command+" node2 -d mlx5_0"+sweep,
		command+" node2 -q 1:8 # with 1, 2, 4 and 8 QPs",
		command+" node2"+limit+" # exit 3 if that is missed",
	)
}

// hideInapplicable keeps out of the help those options that no other flag could make apply to the
// test. They still parse, so that the refusal can say why.
func hideInapplicable(cmd *cobra.Command, test spec.Spec) {
	widest := spec.UnderLoad.Set(test, spec.UnderLoad.AppliesTo(test))
	if spec.Verb.Of(test) == spec.Send {
		widest = spec.Connection.Set(widest, "UD")
	}
	for _, option := range spec.Options() {
		if flag := cmd.Flag(option.Name); flag != nil {
			flag.Hidden = !option.AppliesTo(test) && !option.AppliesTo(widest)
		}
	}
	cmd.Flag("all").Hidden = cmd.Flag(spec.Size.Name).Hidden
}

func (m measureFlags) run(cmd *cobra.Command, args []string, test spec.Spec) error {
	address, err := m.peer.ends(args)
	if err != nil {
		return err
	}
	job, err := jobOfFlags(test)
	if err != nil {
		return err
	}
	m.recording.planned = job.Tests
	var work measurement
	switch {
	case m.peer.launches():
		if err := m.peer.resolveHosts(2); err != nil {
			return err
		}
		work = func(ctx context.Context, rec *result.Recorder) error {
			return m.peer.measureOnHosts(ctx, rec, test, pairing.EveryPair(job))
		}
	case address == "" && !m.peer.loopback:
		return m.recording.mirror(cmd, func(ctx context.Context, rec *result.Recorder) error {
			return m.serveOne(ctx, cmd, rec, test)
		})
	default:
		work = func(ctx context.Context, rec *result.Recorder) error { return m.runClient(ctx, cmd, args, rec, job) }
	}
	return m.recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
		err := work(ctx, rec)
		if err != nil && ctx.Err() == nil && len(rec.Run.Tests) == 0 {
			for _, unstarted := range job.Tests {
				rec.EndTest(unstarted, result.Failed, err)
			}
		}
		return err
	})
}

// jobOfFlags is the command's test, or one for each of the values that it sweeps.
func jobOfFlags(test spec.Spec) (pairing.Job, error) {
	if len(test.Sweeps()) == 0 {
		return pairing.OneTest(test), test.Validate()
	}
	set, err := suite.Sweep(test)
	if err != nil {
		return pairing.Job{}, err
	}
	return set.JobOf(result.HostPair{}), nil
}

func (m measureFlags) runClient(
	ctx context.Context, cmd *cobra.Command, args []string, rec *result.Recorder, job pairing.Job,
) error {
	if !m.peer.loopback {
		if err := job.Precheck(m.peer.precheck); err != nil {
			return err
		}
	}
	return m.peer.withClient(cmd, args, func(client *pair.Client) error { return job.Run(ctx, client, rec) })
}

// serveOne waits for one client, and runs what it asks for.
func (m measureFlags) serveOne(ctx context.Context, cmd *cobra.Command, rec *result.Recorder, test spec.Spec) error {
	if len(test.Only(spec.Judging).Options()) > 0 {
		tell(cmd, "Limits are judged by the client, so give them there.")
		test = test.Without(test.Only(spec.Judging).Options()...)
	}
	if m.recording.samplesPath != "" {
		return badInput(errors.New("--samples: the client takes the samples, so give it there"))
	}
	if own := test.Only(spec.Local).Sweeps(); len(own) > 0 {
		return own[0].Errorf("a server takes one value; the client can sweep its own")
	}
	choices := test.WithoutSweeps() // the client sends each of a sweep's tests
	if err := m.peer.precheck(choices); err != nil {
		return err
	}
	token, err := control.NamedToken(m.peer.launcher.tokenFile)
	if err != nil {
		return badInput(err)
	}
	listen := m.peer.launcher.listen
	listener, err := control.Listen(listenAddress(listen, *m.peer.launcher.port), control.ListenOptions{
		Token: token.Secret, Refused: func(err error) { tell(cmd, "Turned away: %v", err) },
	})
	if err != nil {
		return err
	}
	port := int(listener.Addr().Port())
	if token.Secret == "" {
		tell(cmd, "Open to anyone who can reach %s; --listen or --token-file narrows that.", reachableAt(listen))
	} else {
		tell(cmd, "Open on %s, to a client with the token in %s.", reachableAt(listen), token.Origin)
	}
	tell(cmd, "Waiting for a client on port %d. On the client, run:", port)
	tell(cmd, "  %s", clientCommand(nameForClients(listen, m.peer.system), port, test))
	conn, err := listener.AcceptOne(ctx)
	if err != nil {
		return err
	}
	return agent.ServeOne(ctx, conn, rec, agent.Options{System: *m.peer.system, Choices: choices, Caps: *m.caps})
}

// clientCommand is the command line that matches a waiting server's.
func clientCommand(host string, port int, test spec.Spec) string {
	args := append([]string{"stride"}, test.Only(spec.Shared).Args()...)
	if devices.NamesBuiltin(test) {
		args = append(args, "-d", devices.Builtin)
	}
	if port != control.DefaultPort {
		args = append(args, "-p", strconv.Itoa(port))
	}
	return shellescape.QuoteCommand(append(args, host))
}
