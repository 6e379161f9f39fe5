package cli

import (
	"cmp"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/host"
	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/selftest"
	"stride/internal/spec"
)

// selftesting is stride selftest's flags.
type selftesting struct {
	choices  *spec.Spec
	launcher *launcher
	out      *output
}

func selftestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "selftest", Short: "Prove that stride works on these NICs, and write a bug report", Args: takes(0, 0),
		Long: `Prove that stride itself works on this host's NICs, or on those of --hosts: data arrives whole in
every way of posting, the byte counts are the port's own, and the figures are stock perftest's.
It writes one file to attach to a bug report, with host names and addresses replaced.

Each fabric port is tried against itself. With two or more hosts, each rail is then tried between
pairs of them. Some checks post bad requests on purpose, which raises the NIC's error counters, so
run it on idle hosts. A check that fails, or is too disturbed to judge, exits 3.`,
		Example: examples(
			"stride selftest # every fabric port of this host",
			"stride selftest --hosts node1,node2 --out report.json # and across the cables",
			"stride selftest -d soft0 # try it with no NIC",
		),
	}
	s := &selftesting{
		choices: addOptionFlags(cmd, spec.Device.Option, spec.GIDIndex.Option, spec.DataAddress.Option,
			spec.IPv6.Option, spec.RDMACM.Option, spec.MTU.Option, spec.DSCP.Option, spec.TrafficClass.Option,
			spec.ServiceLevel.Option, spec.PKey.Option, spec.Timeout.Option),
		launcher: addLaunchFlags(cmd),
		// Not JUnit: a command that cannot start writes its error there, with the hosts' true names.
		out: addFormatFlags(cmd),
	}
	cmd.Flag("hosts").Usage = "`LIST` of hosts, such as 'node[1-8]' (default: this host alone)"
	cmd.Flag("out").Usage = "write the anonymized report to `FILE` (default stride-selftest-TIME.json)"
	putFirst(cmd, "hosts launch device out")
	cmd.RunE = s.run
	return cmd
}

func (s *selftesting) run(cmd *cobra.Command, _ []string) error {
	if len(s.out.paths) == 0 {
		s.out.paths = []string{time.Now().Format("stride-selftest-20060102-150405.json")}
	}
	if err := s.out.check(cmd); err != nil {
		return err
	}
	if err := testOf(*s.choices, spec.Send, spec.Bandwidth).Validate(); err != nil {
		return err
	}
	if s.launcher.isAsked() {
		if err := s.launcher.resolve(nil); err != nil {
			return err
		}
		return s.launcher.withAgents(cmd.Context(), *s.choices, func(hosts *cluster.Cluster) error {
			return s.test(cmd, hosts)
		})
	}
	here := cluster.InProcess(host.System{}, netip.Addr{})
	defer here.Close()
	return s.test(cmd, &cluster.Cluster{Nodes: []*cluster.Node{here}})
}

func (s *selftesting) test(cmd *cobra.Command, hosts *cluster.Cluster) error {
	invocationOf(cmd).measuring.Store(true)
	test := &selftest.Test{Choices: *s.choices, Progress: func(text string) { tell(cmd, "%s", text) }}
	err := test.Run(cmd.Context(), hosts)
	if err != nil && len(test.Checks) == 0 {
		return err
	}
	if len(hosts.Live()) < len(hosts.Nodes) {
		err = cmp.Or(err, hosts.Absent())
	}
	saveErr := s.save(test, err == nil)
	showErr := s.out.show(view.SelftestDocument(report.ScreenOf(cmd.OutOrStdout()), &test.Report, err == nil))
	for _, file := range s.out.files {
		if saveErr == nil {
			tell(cmd, "Wrote %s, with host names and addresses replaced. Attach it to a bug report.", file.path)
		}
	}
	if reason := test.Reason(); reason != "" && err == nil {
		err = notPassed("%s", reason)
	}
	if undecided := test.Undecided(); len(undecided) > 0 && err == nil {
		err = notPassed("inconclusive: %s: %s", undecided[0].ID, undecided[0].Evidence)
	}
	if unproven := test.Unproven(); unproven != nil && err == nil {
		tell(cmd, "No check failed, but these could not all be made: %s.", strings.Join(unproven, ", "))
	}
	return cmp.Or(errors.Join(saveErr, showErr), err)
}

// save anonymizes every --out file, so that none can be sent on by mistake.
func (s *selftesting) save(test *selftest.Test, finished bool) error {
	anonymized, err := test.Anonymized()
	if err != nil {
		return err
	}
	return s.out.save(view.SelftestDocument(report.Screen{}, anonymized, finished), s.out.files)
}
