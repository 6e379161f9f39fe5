package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/doctor"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/spec"
	"stride/internal/textfile"
)

// doctorOptions are those that choose devices and shape packets.
var doctorOptions = []*spec.Option{
	spec.Device.Option, spec.RemoteDevice.Option, spec.GIDIndex.Option, spec.DataAddress.Option, spec.IPv6.Option,
	spec.MTU.Option, spec.DSCP.Option, spec.TrafficClass.Option, spec.ServiceLevel.Option, spec.PKey.Option,
	spec.RDMACM.Option, spec.DataPort.Option, spec.Timeout.Option,
}

// doctorFlags is stride doctor's flags.
type doctorFlags struct {
	traffic      *spec.Spec
	baselinePath *string
	savePath     string
	strict       bool
	peer         *peer
	out          *output
}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor [HOST]", Short: "Check this host, or both ends and the path between them",
		Long: `Check this host's RDMA set-up. With a HOST that runs stride serve, also check that host and the
paths to it. With --hosts, check those hosts instead. Nothing is changed. A failure exits 3. A
warning, such as for a link below its full speed, exits 0 unless you give --strict.

Two hosts must agree in their settings, and RDMA must pass between them both ways, at small and full
size, on every rail. With --hosts, stride starts what it needs there, and pairs the hosts so that
each takes part on every rail. Each check is pass, warn, fail or unknown.`,
		Example: examples(
			"stride doctor # this host",
			"stride doctor --save-baseline good.yaml # record a good host,",
			"stride doctor --baseline good.yaml --strict # and check another against it",
			"stride doctor --hosts 'node[1-8]' # those hosts, through ssh or Slurm",
			"stride doctor node2 # this host and node2, which runs stride serve",
			"stride doctor node2 -d mlx5_0 --dscp 26 # does this class of traffic have PFC?",
		),
	}
	d := &doctorFlags{traffic: addOptionFlags(cmd, doctorOptions...), baselinePath: addBaselineFlag(cmd)}
	cmd.Flags().StringVar(&d.savePath, "save-baseline", "",
		"record this host's ports, links, firmware and GPUs in `FILE`, if it is good")
	addStrictFlag(cmd, &d.strict)
	putFirst(cmd, "hosts device remote-device dscp loopback baseline save-baseline strict")
	d.peer = addPeerFlags(cmd)
	d.out = addFormatFlags(cmd, report.JUnit)
	cmd.RunE = d.run
	return cmd
}

func (d *doctorFlags) run(cmd *cobra.Command, args []string) error {
	address, err := d.peer.ends(args)
	if err != nil {
		return err
	}
	exam, err := d.examination(cmd)
	if err != nil {
		return err
	}
	if d.peer.launches() {
		return d.runOnHosts(cmd, exam)
	}
	facts, err := describeDevices(*d.peer.system, exam.Traffic, d.peer.system.Survey)
	if err != nil {
		return err
	}
	exam.AddHost(&facts)
	saveErr := d.saveBaseline(cmd, exam, &facts)

	var serverErr error
	if address != "" || d.peer.loopback {
		serverErr = d.peer.withClient(cmd, args, func(client *pair.Client) error {
			return exam.AddServer(cmd.Context(), client)
		})
	}
	if _, isMistake := errors.AsType[*spec.Error](serverErr); isMistake || cmd.Context().Err() != nil {
		return cmp.Or(serverErr, cmd.Context().Err())
	}
	if serverErr != nil {
		// What was found here is worth showing even if the other end is out of reach.
		exam.AddLostServer(serverErr)
	}
	return cmp.Or(errors.Join(serverErr, d.show(cmd, exam)), saveErr, doctorVerdict(exam))
}

func (d *doctorFlags) runOnHosts(cmd *cobra.Command, exam *doctor.Examination) error {
	if err := d.peer.resolveHosts(1); err != nil {
		return err
	}
	if d.savePath != "" && len(d.peer.launcher.hosts) > 1 {
		return badInput(errors.New("--save-baseline records one host; name a good one alone in --hosts"))
	}
	ctx := cmd.Context()
	return d.peer.launcher.withAgents(ctx, exam.Traffic, func(hosts *cluster.Cluster) error {
		facts, err := exam.AddHosts(ctx, hosts)
		if err != nil {
			return err
		}
		var lostErr, saveErr error
		if len(hosts.Live()) < len(hosts.Nodes) {
			lostErr = hosts.Absent()
		}
		if len(facts) == 1 {
			saveErr = d.saveBaseline(cmd, exam, facts[0])
		}
		return cmp.Or(errors.Join(lostErr, d.show(cmd, exam)), saveErr, doctorVerdict(exam))
	})
}

// examination refuses any mistake in the flags, before anything is checked.
func (d *doctorFlags) examination(cmd *cobra.Command) (*doctor.Examination, error) {
	if err := d.out.check(cmd); err != nil {
		return nil, err
	}
	if err := testOf(*d.traffic, spec.Send, spec.Bandwidth).Validate(); err != nil {
		return nil, err
	}
	if d.savePath != "" {
		if err := textfile.CheckWritable(d.savePath); err != nil {
			return nil, badInput(fmt.Errorf("--save-baseline: %w", err))
		}
	}
	baseline, err := readBaseline(*d.baselinePath)
	if err != nil {
		return nil, err
	}
	return &doctor.Examination{Traffic: *d.traffic, Baseline: baseline, Report: doctor.Report{Strict: d.strict}}, nil
}

// saveBaseline does nothing without --save-baseline.
func (d *doctorFlags) saveBaseline(cmd *cobra.Command, exam *doctor.Examination, facts *host.Facts) error {
	if d.savePath == "" {
		return nil
	}
	err := exam.SaveBaseline(d.savePath, facts)
	if _, isUnfit := errors.AsType[*doctor.UnfitError](err); isUnfit {
		return notPassed("%v", err)
	}
	if err == nil {
		tell(cmd, "Saved the baseline to %s.", d.savePath)
	}
	return err
}

func (d *doctorFlags) show(cmd *cobra.Command, exam *doctor.Examination) error {
	// A file gets the console's text, so that must have no colour.
	screen := report.ScreenOf(cmd.OutOrStdout())
	screen.Colour = screen.Colour && len(d.out.files) == 0
	document := view.Doctor{Report: exam.Report}
	return d.out.emit(cmd, document.Document(screen))
}

func doctorVerdict(exam *doctor.Examination) error {
	if reason := exam.Reason(); reason != "" {
		return notPassed("%s", reason)
	}
	return nil
}
