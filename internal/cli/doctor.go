package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/pair"
	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/textfile"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor [HOST]", Short: "Check this host, or both ends and the path between them",
		Long: `Check this host's RDMA set-up. With a HOST that runs stride serve, check that host too, whether
the two agree, and whether RDMA passes both ways at small and full size, on every rail.

Each check is pass, warn, fail or unknown. A failure exits 3. Nothing is changed.`,
		Example: examples(
			"stride doctor # this host",
			"stride doctor --save-baseline good.yaml # record a good host,",
			"stride doctor --baseline good.yaml --strict # and hold any other to it",
			"stride doctor node2 # this host and node2, which runs stride serve",
			"stride doctor node2 -d mlx5_0 --dscp 26 # does this class of traffic have PFC?",
		),
	}
	options := addOptionFlags(cmd, spec.Device.Option, spec.RemoteDevice.Option, spec.GIDIndex.Option, spec.DataAddress.Option, spec.IPv6.Option,
		spec.MTU.Option, spec.DSCP.Option, spec.TrafficClass.Option, spec.ServiceLevel.Option, spec.PKey.Option, spec.RDMACM.Option)
	baseline := addBaselineFlag(cmd)
	savePath := cmd.Flags().String("save-baseline", "", "record this host's ports, links, firmware and GPUs in `FILE`, if it is good")
	strict := cmd.Flags().Bool("strict", false, "exit 3 on a warning too, not only on a failure")
	putFirst(cmd, "device remote-device dscp loopback baseline save-baseline strict")
	peer, out := addPeerFlags(cmd), addFormatFlags(cmd, report.JUnit)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		address, err := peer.server(args)
		if err != nil {
			return err
		}
		if err := out.check(cmd); err != nil {
			return err
		}
		if err := testOf(*options, spec.Send, spec.Bandwidth).Validate(); err != nil {
			return err
		}
		saving := cmd.Flags().Changed("save-baseline")
		if saving {
			if err := textfile.CheckWritable(*savePath); err != nil {
				return badInput(fmt.Errorf("--save-baseline: %w", err))
			}
		}
		document := examination{Doctor: view.Doctor{Strict: *strict}}
		if document.baseline, err = baseline.read(); err != nil {
			return err
		}
		facts, err := describeDevices(*peer.system, *options, peer.system.Survey)
		if err != nil {
			return err
		}
		document.addHost(&facts, *options)
		var saveErr error
		if saving {
			saveErr = document.saveBaseline(cmd, *savePath, &facts, *options)
		}
		if address != "" || peer.loopback {
			// What was found here is worth showing even if the other end is out of reach.
			var client *pair.Client
			if client, err = peer.connect(cmd, args); err == nil {
				defer func() { _ = client.Close() }() // the checks are complete by then
				err = document.addPath(cmd.Context(), client, *options)
			}
		}
		if _, mistake := errors.AsType[*spec.Error](err); mistake || cmd.Context().Err() != nil {
			return cmp.Or(err, cmd.Context().Err())
		} else if err != nil {
			document.Checks = append(document.Checks, diagnose.Check{
				ID: "peer", Outcome: diagnose.Fail, Evidence: err.Error(), Fix: "run stride serve on the other host, with the same port and token",
			})
		}
		// A file gets the console's text, so that must have no colour.
		screen := report.ScreenOf(cmd.OutOrStdout())
		screen.Colour = screen.Colour && len(out.files) == 0
		emitErr := out.emit(cmd, document.Document(screen))
		if err != nil || emitErr != nil {
			return errors.Join(err, emitErr)
		}
		return cmp.Or(saveErr, document.failure())
	}
	return cmd
}

// examination gathers doctor's checks.
type examination struct {
	view.Doctor
	// baseline is nil where none was given.
	baseline *inventory.Baseline
}

// failure is nil if the checks passed. It gives the first failure in full, since a scheduler keeps
// one line as its reason for draining a host.
func (d *examination) failure() error {
	failed := slices.DeleteFunc(d.Judged(), func(check diagnose.Check) bool { return check.Outcome != diagnose.Fail })
	if len(failed) == 0 {
		return nil
	}
	first := failed[0]
	subject := strings.TrimSpace(first.ID + " " + view.CheckSubject(first))
	return notPassed("%s failed; %s: %s", report.Plural(len(failed), "check"), subject, first.Evidence)
}

func (d *examination) addHost(facts *host.Facts, traffic spec.Spec) {
	if !slices.ContainsFunc(d.Hosts, func(known result.Host) bool { return known.Name == facts.Name }) {
		d.Hosts = append(d.Hosts, facts.Record())
	}
	for _, check := range diagnose.CheckHostAgainst(facts, traffic, d.baseline) {
		// Two ends on one host give the same answers.
		if !slices.Contains(d.Checks, check) {
			d.Checks = append(d.Checks, check)
		}
	}
}

func (d *examination) addPath(ctx context.Context, client *pair.Client, options spec.Spec) error {
	surveys, err := client.Survey(ctx, options)
	if err != nil {
		return err
	}
	d.addHost(&surveys[1], options)
	if diagnose.OnlySoft0(&surveys[0]) && diagnose.OnlySoft0(&surveys[1]) {
		d.Checks = append(d.Checks, diagnose.Check{
			ID: "path", Outcome: diagnose.Unknown, Evidence: "no RDMA was tried, as neither end has an RDMA device",
		})
		return nil
	}
	var roles [2]inventory.Inventory
	if d.baseline != nil {
		for end := range surveys {
			roles[end] = d.baseline.Compare(&surveys[end]).Inventory
		}
	}
	paths, faults, err := client.CheckPaths(ctx, options, roles)
	for _, fault := range faults {
		if fault.ID != diagnose.MissingPortID { // which the host's own checks have failed
			d.Checks = append(d.Checks, fault)
		}
	}
	for _, path := range paths {
		d.Checks = append(d.Checks, diagnose.CheckRail(path.Rail)...)
		d.Checks = append(d.Checks, diagnose.CheckPassage(path.Passages[0]), diagnose.CheckPassage(path.Passages[1]))
	}
	if err != nil && ctx.Err() == nil {
		d.Checks = append(d.Checks, diagnose.CheckNoPath(&surveys[0], &surveys[1], err.Error())...)
	}
	return ctx.Err()
}
