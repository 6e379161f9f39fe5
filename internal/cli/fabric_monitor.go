package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/fabric"
	"stride/internal/fabric/plan"
	"stride/internal/monitor"
	"stride/internal/report"
	"stride/internal/spec"
)

// monitorPortOptions pick the ports, and monitorTraffic the class in which the probes travel.
var (
	monitorPortOptions = []*spec.Option{
		spec.Device.Option, spec.Port.Option, spec.GIDIndex.Option, spec.DataAddress.Option,
	}
	monitorTraffic = []*spec.Option{
		spec.IPv6.Option, spec.PKey.Option, spec.ServiceLevel.Option, spec.TrafficClass.Option, spec.DSCP.Option,
	}
)

// monitorFlags is the command line of stride fabric monitor.
type monitorFlags struct {
	cmd           *cobra.Command
	launcher      *launcher
	asked         *spec.Spec
	topologyFiles *[]string
	crossRail     bool
	format        string
	// metrics is the address to serve them on, or empty.
	metrics string
}

func fabricMonitorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "monitor", Args: takes(0, 0),
		Short: "Watch a fabric all the time, beside running jobs",
		Long: `Watch a fabric all the time, beside running jobs. Each port sends about 20 small probes a second.
The monitor prints a line when a host, port, cable or switch begins to lose them, and another when
it has recovered. A link that is slow and loses nothing takes stride fabric scan to find.

It runs until it is stopped, and then exits 0. With -D it exits 3 if any fault began, or if too few
probes were judged to pass.

` + launchHelp,
		Example: examples(
			"stride fabric monitor --hosts 'node[1-8]' --metrics 9464",
			"stride fabric monitor --hostfile hosts.txt -D 10m --format json",
		),
	}
	f := &monitorFlags{cmd: cmd, launcher: addLaunchFlags(cmd)}
	f.launcher.lasting = true
	const metricsHelp = "serve Prometheus metrics at `ADDRESS`: PORT for loopback, or IP:PORT such as 0.0.0.0:9464"
	cmd.Flags().Func("metrics", metricsHelp, func(text string) (err error) {
		f.metrics, err = metricsAddress(text)
		return err
	})
	cmd.Flags().StringVar(&f.format, "format", "", "`FORMAT` of the lines: text or json")
	completeWith(cmd, "format", []string{"text", "json"})
	addCrossRailFlag(cmd, &f.crossRail)
	f.topologyFiles = addTopologyFlag(cmd)
	putFirst(cmd, "hosts hostfile launch device metrics format duration topology")
	options := slices.Concat(monitorPortOptions, monitorTraffic, []*spec.Option{spec.Duration.Option})
	f.asked = addOptionFlags(cmd, options...)
	reword(cmd, map[*spec.Option]string{
		spec.Device.Option:   portsHelp,
		spec.DSCP.Option:     "DSCP of the probes; give one",
		spec.Duration.Option: "end after this long, with a verdict: 10m or 24h (default: when stopped)",
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) }
	return cmd
}

// metricsAddress puts a port without an address on loopback.
func metricsAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return "", errors.New("give a port such as 9464, or an address with one, such as 0.0.0.0:9464")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

// lineFormat gives what turns an event into its line.
func (f *monitorFlags) lineFormat() (func(monitor.Event) string, error) {
	switch strings.ToLower(f.format) {
	case "", "text":
		return monitor.Event.String, nil
	case "json", "jsonl":
		return func(event monitor.Event) string {
			line, _ := json.Marshal(event) // it holds only text and finite numbers
			return string(line)
		}, nil
	}
	return nil, fmt.Errorf("--format: %.40q is not one of text, json", f.format)
}

func (f *monitorFlags) run(ctx context.Context) error {
	lineOf, err := f.lineFormat()
	if err != nil {
		return badInput(err)
	}
	options, err := f.options()
	if err != nil {
		return err
	}
	lines := monitor.NewSpool(f.cmd.OutOrStdout())
	notices := monitor.NewSpool(f.cmd.ErrOrStderr())
	options.Metrics = monitor.NewMetrics(lines.Dropped)
	options.Event = func(event monitor.Event) { lines.Add(lineOf(event)) }
	options.Notice = func(line string) { notices.Add(report.Clean(line)) }

	summary, err := f.watch(ctx, options)
	if err == nil {
		options.Notice(summary.String())
	}
	_ = notices.Close() // there is nobody to tell
	switch outputErr := lines.Close(); {
	case err != nil:
		return err
	case outputErr != nil:
		return outputErr
	case options.Duration == 0:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case summary.Faults > 0:
		return notPassed("the fabric did not pass: %s", summary.FaultsText())
	case summary.Doubt != "":
		return notPassed("inconclusive: %s", summary.Doubt)
	}
	return nil
}

// options refuses what mistakes it can before any host is contacted.
func (f *monitorFlags) options() (options monitor.Options, err error) {
	if err := plan.Writes(*f.asked).Validate(); err != nil {
		return options, badInput(err)
	}
	if len(spec.DSCP.Of(*f.asked)) > 1 {
		return options, badInput(errors.New("--dscp: a monitor probes in one class; run one monitor for each"))
	}
	if err := f.launcher.resolve(nil); err != nil {
		return options, err
	}
	if len(f.launcher.hosts) < 2 {
		return options, badInput(errors.New("a monitor needs two hosts or more; name them with --hosts"))
	}
	options.CrossRail = f.crossRail
	if duration := spec.Duration.Of(*f.asked); spec.Duration.In(*f.asked) && duration != spec.Forever {
		options.Duration = duration
	}
	options.Topology, err = readTopology(*f.topologyFiles, f.launcher.hosts)
	return options, badInput(err)
}

// watch returns once the agents have ended.
func (f *monitorFlags) watch(ctx context.Context, options monitor.Options) (none monitor.Summary, err error) {
	config, err := f.launcher.complete(cluster.Config{Spec: f.asked.Without(spec.Duration.Option), Share: true})
	if err != nil {
		return none, err
	}
	if f.metrics != "" {
		listener, err := net.Listen("tcp", f.metrics)
		if err != nil {
			return none, badInput(fmt.Errorf("--metrics: %w; give a free port, and an address of this host", err))
		}
		defer options.Metrics.Serve(listener)()
		options.Notice(fmt.Sprintf("metrics are at http://%s/metrics", listener.Addr()))
	}
	hosts, err := cluster.Gather(ctx, config)
	if err != nil {
		return none, err
	}
	defer hosts.Close()
	invocationOf(f.cmd).measuring.Store(true) // for the time to end the agents in order
	options.Watcher = fabric.NewWatcher(hosts, config.Spec.Without(monitorPortOptions...))
	options.Recall = func(ctx context.Context, index int, old *cluster.Node) (*cluster.Node, error) {
		return hosts.Recall(ctx, config, index, old)
	}
	return monitor.Run(ctx, hosts, options)
}
