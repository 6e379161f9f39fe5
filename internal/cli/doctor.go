package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/spec"
)

// doctorDocument is what stride doctor shows as JSON.
type doctorDocument struct {
	Schema  string           `json:"schema"`
	Verdict result.Verdict   `json:"verdict"`
	Hosts   []result.Host    `json:"hosts"`
	Checks  []diagnose.Check `json:"checks"`
}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor [HOST]", Short: "Check this host, or both ends and the path between them",
		Long: `Check this host's RDMA set-up. With a HOST that runs stride serve, check that host too, whether
the two agree, and whether RDMA passes both ways at small and full size.

Each check is pass, warn, fail or unknown. A failure exits 3. Nothing is changed.`,
		Example: "  stride doctor\n  stride doctor node2 -d mlx5_0 --dscp 26\n  stride doctor --loopback",
	}
	options := addOptionFlags(cmd, spec.Device.Option, spec.RemoteDevice.Option, spec.GIDIndex.Option, spec.DataAddress.Option, spec.IPv6.Option,
		spec.MTU.Option, spec.DSCP.Option, spec.TrafficClass.Option, spec.ServiceLevel.Option, spec.PKey.Option, spec.RDMACM.Option)
	peer, out := addPeerFlags(cmd), addFormatFlags(cmd, report.JUnit)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		address, err := peer.server(args)
		if err != nil {
			return err
		}
		if err := out.check(cmd); err != nil {
			return err
		}
		if err := spec.Measure.Set(spec.Verb.Set(*options, spec.Send), spec.Bandwidth).Validate(); err != nil {
			return err
		}
		facts, err := describeDevices(*peer.system, *options, peer.system.Survey)
		if err != nil {
			return err
		}
		document := doctorDocument{Schema: "stride.doctor/1", Verdict: result.Pass}
		document.addHost(&facts, *options)
		if address != "" || peer.loopback {
			// What was found here is worth showing even if the other end is out of reach.
			var client *pair.Client
			if client, err = peer.connect(cmd, args); err == nil {
				defer func() { _ = client.Close() }() // the checks are complete by then
				err = document.addPath(cmd.Context(), client, *options)
			}
		}
		if _, mistake := errors.AsType[*spec.Error](err); mistake {
			return err
		} else if err != nil {
			document.Checks = append(document.Checks, diagnose.Check{
				ID: "peer", Outcome: diagnose.Fail, Evidence: err.Error(), Fix: "run stride serve on the other host, with the same port and token",
			})
		}
		failed := document.count(diagnose.Fail)
		if failed > 0 {
			document.Verdict = result.Fail
		}
		if emitErr := out.emit(cmd, document.render(report.ScreenOf(cmd.OutOrStdout()), len(out.files) == 0)); emitErr != nil || err != nil || failed == 0 {
			return errors.Join(err, emitErr)
		}
		return notPassed("%s failed", counted(failed, "check"))
	}
	return cmd
}

func (d *doctorDocument) addHost(facts *host.Facts, traffic spec.Spec) {
	if !slices.ContainsFunc(d.Hosts, func(known result.Host) bool { return known.Name == facts.Name }) {
		d.Hosts = append(d.Hosts, facts.Record())
	}
	for _, check := range diagnose.CheckHost(facts, traffic) {
		// Two ends on one host give the same answers.
		if !slices.Contains(d.Checks, check) {
			d.Checks = append(d.Checks, check)
		}
	}
}

func (d *doctorDocument) addPath(ctx context.Context, client *pair.Client, options spec.Spec) error {
	surveys, err := client.Survey(ctx, options)
	if err != nil {
		return err
	}
	d.addHost(&surveys[1], options)
	paths, err := client.CheckPath(ctx, options)
	for _, path := range paths {
		d.Checks = append(d.Checks, diagnose.CheckRail(path.Rail)...)
		d.Checks = append(d.Checks, diagnose.CheckPassage(path.Passages[0]), diagnose.CheckPassage(path.Passages[1]))
	}
	if err != nil && ctx.Err() == nil {
		d.Checks = append(d.Checks, diagnose.CheckNoPath(&surveys[0], &surveys[1], err.Error())...)
	}
	return ctx.Err()
}

func (d *doctorDocument) count(outcome diagnose.Outcome) (n int) {
	for _, check := range d.Checks {
		if check.Outcome == outcome {
			n++
		}
	}
	return n
}

func checkSubject(check diagnose.Check) string {
	if check.Port != 0 {
		return host.PortSource(check.Device, check.Port)
	}
	return check.Device
}

// render colours the console's text only where no file will get the same text.
func (d *doctorDocument) render(screen report.Screen, colour bool) report.Document {
	screen.Colour = screen.Colour && colour
	outcomes := map[diagnose.Outcome]report.Outcome{diagnose.Fail: report.Failed, diagnose.Unknown: report.Skipped}
	summary := fmt.Sprintf("Checks: %d pass, %d warn, %d fail, %d unknown.", d.count(diagnose.Pass), d.count(diagnose.Warn), d.count(diagnose.Fail), d.count(diagnose.Unknown))
	table := report.Table{Columns: report.Columns("Status", "Check", "Host", "Device", "Evidence", "Fix"), Notes: []string{summary}}
	var cases []report.Case
	for _, c := range d.Checks {
		table.Add(string(c.Outcome), c.ID, c.Host, checkSubject(c), c.Evidence, c.Fix)
		cases = append(cases, report.Case{
			Suite: checkPlace(c), Name: strings.TrimSpace(c.ID + " " + checkSubject(c)), Outcome: outcomes[c.Outcome],
			Message: strings.TrimSuffix(fmt.Sprintf("%s: %s; fix: %s", c.Outcome, c.Evidence, c.Fix), "; fix: "),
		})
	}
	return report.Document{Data: d, Tables: []report.Table{table}, Cases: cases, Text: checksText(screen, d.Checks) + summary + "\n"}
}

func checkPlace(check diagnose.Check) string {
	if check.Host == "" {
		return "Path"
	}
	return "Host " + check.Host
}

// checksText gives devices with the same answer one line, so that 256 VFs stay readable.
func checksText(screen report.Screen, checks []diagnose.Check) string {
	const mostNamed = 4
	var answers []diagnose.Check
	subjects := map[diagnose.Check][]string{}
	for _, check := range checks {
		subject := checkSubject(check)
		if check.Device, check.Port = "", 0; subjects[check] == nil {
			answers = append(answers, check)
		}
		subjects[check] = append(subjects[check], subject)
	}
	inks := map[diagnose.Outcome]report.Ink{diagnose.Pass: report.Green, diagnose.Warn: report.Yellow, diagnose.Fail: report.Red, diagnose.Unknown: report.Faint}
	var text strings.Builder
	for i, answer := range answers {
		if i == 0 || answer.Host != answers[i-1].Host {
			text.WriteString(screen.Paint(report.Bold, report.Clean(checkPlace(answer))) + "\n")
		}
		evidence, lead := answer.Evidence, fmt.Sprintf("  %-7s  %-14s  ", answer.Outcome, answer.ID)
		if names := subjects[answer]; names[0] != "" {
			evidence = someOf(names, mostNamed) + ": " + evidence
		}
		text.WriteString(strings.Replace(report.Paragraph(lead, evidence), string(answer.Outcome), screen.Paint(inks[answer.Outcome], string(answer.Outcome)), 1))
		if answer.Fix != "" {
			text.WriteString(report.Paragraph(strings.Repeat(" ", len(lead))+"fix: ", answer.Fix))
		}
	}
	return text.String()
}

// someOf lists the first few names, and counts the rest.
func someOf(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}
