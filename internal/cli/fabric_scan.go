package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/fabric/hostlist"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/scan"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/topology/cabling"
)

func fabricScanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "scan", Args: takes(0, 0),
		Short: "Find the bad NIC, host, cable or switch",
		Long: `Find the bad NIC, host, cable or switch. The scan sends at full rate, so give it idle hosts. It
names what is slow, loses packets or is dead, and then exits 3. Each host gets doctor's checks too.

The scan measures the rate, loss and idle round trip of flows within each rail, traces their paths,
and varies their source ports until it has covered the equal-cost paths. A suspect flow is repeated
on its own path, and the scan blames the fewest parts that explain the flows that stay bad. A port
or a rail below half of its ceiling fails too. On InfiniBand the scan also reads the switches'
cabling, widths and error counters, where infiniband-diags has the rights.

` + launchHelp,
		Example: examples(
			"stride fabric scan --hosts 'node[1-8]'",
			"stride fabric scan --hosts 'node[1-8]' --out scan.html # with a picture of the fabric",
			"stride fabric scan --hostfile hosts.txt --full --min-bw 90% --failed-hosts bad.txt",
			"stride fabric scan --hosts 'node[1-4]' --topology /etc/slurm/topology.conf",
		),
	}
	l := addLaunchFlags(cmd)
	flags := cmd.Flags()
	options := scan.Defaults()
	full := flags.Bool("full", false, "test every pair of a rail, in N-1 rounds, rather than 3 rounds")
	addCrossRailFlag(cmd, &options.CrossRail)
	const toleranceHelp = "`PERCENT` by which a flow may fall short of the typical comparable flow (default 20%)"
	flags.Func("tolerance", toleranceHelp, func(text string) error {
		percent, err := parsePercent(text)
		options.Tolerance = percent / 100
		if err != nil || percent == 0 {
			return errors.New("give a percentage above 0 and below 100, such as 10%")
		}
		return nil
	})
	failedFile := flags.String("failed-hosts", "", "write the hosts at fault to `FILE`, as a Slurm host list")
	topologyFiles := addTopologyFlag(cmd)
	addStrictFlag(cmd, &options.Strict)
	baselinePath := addBaselineFlag(cmd)
	putFirst(cmd, "hosts hostfile launch device min-bw full topology failed-hosts out strict")
	asked := addOptionFlags(cmd, slices.Concat(plan.Ports, plan.Transport)...)
	size := optionFlag{spec.Size.Option, asked, cmd}
	flags.VarP(size, spec.Size.Name, spec.Size.Short, "one message size (default 64K)")
	reword(cmd, map[*spec.Option]string{
		spec.Device.Option:   portsHelp,
		spec.QPs.Option:      "queue pairs per flow",
		spec.Duration.Option: fmt.Sprintf("time of each flow (default %v)", scan.Duration),
		spec.MinBandwidth.Option: "exit 3 where a port or a whole rail is below this: " +
			"380Gb/s, 48GB/s or 90% of the ceiling (default 50%)",
	})
	recording := addRecordingFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options.Spec = asked.Without(plan.Ports...)
		if *full {
			options.Rounds = spec.MaxRanks
		}
		if err := checkScan(options.Spec, *failedFile); err != nil {
			return badInput(err)
		}
		baseline, err := readBaseline(*baselinePath)
		if err != nil {
			return err
		}
		config := cluster.Config{Spec: *asked, Doctor: true, Baseline: baseline}
		if err := l.resolve(nil); err != nil {
			return err
		}
		options.Topology, err = readTopology(*topologyFiles, l.hosts)
		if err != nil {
			return badInput(err)
		}
		options.Launch = l.replayFlags()
		return recording.run(cmd, func(ctx context.Context, rec *result.Recorder) error {
			return l.withRanks(ctx, rec, config, func(hosts *cluster.Cluster) error {
				failed, err := scan.Run(ctx, hosts, rec, options)
				if err != nil || *failedFile == "" {
					return err
				}
				return writeFailedHosts(ctx, *failedFile, failed)
			})
		})
	}
	return cmd
}

// writeFailedHosts empties the file after a healthy scan, so that an older list is never taken for this one.
func writeFailedHosts(ctx context.Context, path string, hosts []string) error {
	list := ""
	if len(hosts) > 0 {
		list = hostlist.Compress(hosts) + "\n"
	}
	return unlessStuck(ctx, fixedGrace, func() error { return textfile.Replace(path, []byte(list)) })
}

func addTopologyFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("topology", nil, "read the switches from `FILE`: ibnetdiscover's output, "+
		"forwarding tables, Slurm's topology.conf or .yaml, or Graphviz cabling; may be repeated")
}

func readTopology(paths, hosts []string) (*cabling.Files, error) {
	files, err := cabling.Read(paths...)
	if err != nil {
		return nil, err
	}
	return files, files.CheckHosts(hosts)
}

func checkScan(s spec.Spec, failedFile string) error {
	s = plan.Writes(s)
	switch sizes := s.Sizes(); {
	case len(sizes) > 1 || sizes[0] > spec.MaxFabricMessage:
		return spec.Size.Errorf("a scan takes one size, of at most %s", spec.FormatBytes(spec.MaxFabricMessage))
	case spec.Duration.Of(s) == spec.Forever:
		return spec.Duration.Errorf("each flow of a scan needs an end, such as 1s")
	case failedFile != "":
		if err := textfile.CheckWritable(failedFile); err != nil {
			return fmt.Errorf("--failed-hosts: %w", err)
		}
	}
	return s.Validate()
}
