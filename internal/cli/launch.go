package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/fabric/hostlist"
	"stride/internal/launch"
	"stride/internal/result"
	"stride/internal/spec"
)

// launchHelp is for every command that starts agents.
const launchHelp = `Run this on one host: it starts an agent on each of the others, through Slurm in an allocation and
otherwise through ssh. That needs stride at the same path on every host, and ssh without a password.
With --launch serve it uses the stride serve that already runs on each. With --launch kubernetes it
starts a pod of --image on each node, through kubectl.`

const hostsFlagHelp = "run on this `LIST` of hosts, such as 'node[1-8]'"

const (
	// defaultAgentWait is how long agents and their coordinator wait for each other. A cold start from NFS fits in it.
	defaultAgentWait = time.Minute
	// maxLocalRanks keeps a slip of the finger from filling this machine with processes.
	maxLocalRanks = 256
)

// withDaemonSet stands among the launchers for the one way in which serve runs kubectl.
const withDaemonSet = launch.Serve + " with --daemonset"

// launcherFlags are the flags that only some launchers take.
var launcherFlags = []struct {
	name    string
	methods []string
}{
	{"ranks", []string{launch.Local, launch.Manual}},
	{"token-file", []string{launch.Serve, launch.Manual}},
	{"port", []string{launch.Serve}},
	{"launch-arg", []string{launch.Slurm, launch.MPI, launch.SSH, launch.Kubernetes, withDaemonSet}},
	{"daemonset", []string{launch.Serve}},
	{"selector", []string{launch.Kubernetes, withDaemonSet}},
	{"image", []string{launch.Kubernetes}},
	{"pod-resource", []string{launch.Kubernetes}},
	{"pod-network", []string{launch.Kubernetes}},
	{"pod-template", []string{launch.Kubernetes}},
}

// launcher is the flags that say on which hosts a command runs, and how it reaches them.
type launcher struct {
	cmd                        *cobra.Command
	method, hostList, hostFile string
	agentPath, tokenFile       string
	args                       []string
	ranks                      int
	port                       *int
	wait                       time.Duration
	listen                     netip.AddrPort
	kubernetes                 launch.KubernetesOptions
	// lasting is set by a command that starts a lost host's agent again.
	lasting bool

	// resolve sets these.
	chosen launch.Launcher
	hosts  []string
}

// addLaunchFlags is for a command that runs only on launched hosts.
func addLaunchFlags(cmd *cobra.Command) *launcher {
	l := addHostFlags(cmd)
	cmd.Flag("port").Usage = "control `PORT` (default: 18514, then 18515; only for --launch serve)"
	addWaitFlag(cmd, &l.wait, time.Millisecond)
	return l
}

// addHostFlags gives cmd every launch flag but --wait, whose default depends on the command.
func addHostFlags(cmd *cobra.Command) *launcher {
	l := &launcher{cmd: cmd, wait: defaultAgentWait}
	flags := cmd.Flags()
	flags.StringVar(&l.method, "launch", "", "reach the hosts through `LAUNCHER`: "+
		"slurm, mpi, ssh, kubernetes, serve, local or manual (default: slurm in an allocation, else ssh)")
	flags.StringVar(&l.hostList, "hosts", "", hostsFlagHelp+" (default: the Slurm allocation)")
	flags.StringVar(&l.hostFile, "hostfile", "", "run on the hosts in `FILE`, one on each line")
	flags.IntVar(&l.ranks, "ranks", 0, "start `N` agents, with --launch local (default 4) or manual")
	flags.StringArrayVar(&l.args, "launch-arg", nil, "pass `WORD` to srun, mpirun, ssh or kubectl; may be repeated")
	flags.StringVar(&l.agentPath, "agent-path", "",
		"`PATH` of stride on the hosts (default: the same as here; in a pod, stride)")
	addKubernetesFlags(cmd, &l.kubernetes)
	l.port = addPortFlag(cmd)
	addListenFlag(cmd, &l.listen)
	addTokenFlag(cmd, &l.tokenFile)
	completeWith(cmd, "launch", launch.Methods)
	return l
}

// isAsked reports whether the command line asks for agents to be started.
func (l *launcher) isAsked() bool { return slices.ContainsFunc(siteFlags, l.cmd.Flags().Changed) }

// checkUnasked refuses the flags that say how to start agents, where the command starts none.
func (l *launcher) checkUnasked() error {
	for _, name := range slices.Concat([]string{"launch-arg", "agent-path"}, podFlags) {
		if l.cmd.Flags().Changed(name) {
			return badInput(fmt.Errorf("--%s goes with --hosts, --hostfile or --launch", name))
		}
	}
	return nil
}

// resolve settles the launcher and the hosts. planned names the hosts where nothing else does.
// A dry run on Kubernetes ends here, with errOnlyShown.
func (l *launcher) resolve(planned []string) error {
	if l.hosts != nil {
		return nil // for a suite's other kind of test; a host file may be a pipe
	}
	l.method = cmp.Or(strings.ToLower(l.method), launch.DefaultMethod())
	options, err := l.options()
	if err != nil {
		return err
	}
	l.chosen, err = launch.New(l.method, options)
	if err != nil {
		return err
	}
	if err := l.checkFlags(); err != nil {
		return badInput(err)
	}
	l.hosts, err = l.findHosts(planned)
	if err != nil {
		return err
	}
	if l.method == launch.Local && len(l.hosts) > maxLocalRanks {
		return badInput(fmt.Errorf("--launch local runs at most %d ranks, not %d", maxLocalRanks, len(l.hosts)))
	}
	return l.showManifests()
}

func (l *launcher) options() (launch.Options, error) {
	program := l.agentPath
	if l.startsPods() {
		program = cmp.Or(program, "stride")
	}
	if program == "" {
		own, err := os.Executable()
		if err != nil {
			return launch.Options{}, fmt.Errorf("cannot find this program's own path (%w); give --agent-path", err)
		}
		program = own
	}
	return launch.Options{
		Program:    program,
		Args:       l.args,
		Kubernetes: l.kubernetes,
		Listen:     l.listen,
		Port:       namedPort(l.cmd, l.port),
		TokenFile:  l.tokenFile,
		Wait:       max(l.wait, time.Millisecond),
		Lasting:    l.lasting,
		Notice:     l.notice,
	}, nil
}

func (l *launcher) notice(line string) { tell(l.cmd, "%s", line) }

func (l *launcher) checkFlags() error {
	named := l.hostList != "" || l.hostFile != ""
	if l.hostList != "" && l.hostFile != "" || named && l.ranks != 0 {
		return errors.New("give only one of --hosts, --hostfile and --ranks")
	}
	if named && l.kubernetes.Selector != "" {
		return errors.New("give only one of --hosts, --hostfile and --selector")
	}
	isChosen := func(method string) bool {
		return method == l.method || method == withDaemonSet && l.kubernetes.DaemonSet != ""
	}
	for _, flag := range launcherFlags {
		if l.cmd.Flags().Changed(flag.name) && !slices.ContainsFunc(flag.methods, isChosen) {
			return fmt.Errorf("--%s applies only to --launch %s, not to %s",
				flag.name, strings.Join(flag.methods, " or "), l.method)
		}
	}
	if l.ranks < 0 || l.ranks > spec.MaxHosts {
		return fmt.Errorf("--ranks: use 2 to %d", spec.MaxHosts)
	}
	connectsBack := slices.Contains([]string{launch.Slurm, launch.MPI, launch.Manual}, l.method)
	if l.cmd.Flags().Changed("listen") && !connectsBack {
		l.notice("--listen has no effect: --launch " + l.method + " opens no port here. " +
			"--data-addr picks the network to test")
	}
	return nil
}

func (l *launcher) findHosts(planned []string) ([]string, error) {
	switch {
	case l.hostFile != "":
		hosts, err := hostlist.ReadFile(l.hostFile)
		return hosts, badInput(err)
	case l.hostList != "":
		hosts, err := hostlist.Expand(l.hostList)
		if err != nil {
			return nil, badInput(fmt.Errorf("--hosts: %w", err))
		}
		return hosts, nil
	case l.method == launch.Manual && l.ranks+len(planned) > 0:
		// The agents bring their names.
		return make([]string, cmp.Or(l.ranks, len(planned))), nil
	case l.ranks > 0:
		return launch.LocalHosts(l.ranks), nil
	case l.kubernetes.Selector != "":
		// A cluster that is out of reach is no mistake of the user's.
		return l.chosen.DefaultHosts(l.cmd.Context())
	case planned != nil:
		return planned, nil
	}
	hosts, err := l.chosen.DefaultHosts(l.cmd.Context())
	if err == nil && len(hosts) == 0 {
		err = errors.New("name the hosts with --hosts or --hostfile, or run inside a Slurm allocation; " +
			"--launch local tries it on this machine")
	}
	return hosts, badInput(err)
}

// replayFlags are those by which another command reaches some of the same hosts. A result keeps them,
// so those that may hold a secret are left out.
func (l *launcher) replayFlags() []string {
	var words []string
	for _, name := range []string{"launch", "agent-path", "daemonset", "image", "pod-network", "pod-template"} {
		if flag := l.cmd.Flag(name); flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	for _, resource := range l.kubernetes.Resources {
		words = append(words, "--pod-resource", resource)
	}
	if port := namedPort(l.cmd, l.port); port != 0 {
		words = append(words, "--port", strconv.Itoa(port))
	}
	return words
}

// withRanks starts the agents, chooses their ports, records them and does the work.
func (l *launcher) withRanks(
	ctx context.Context, rec *result.Recorder, config cluster.Config, work func(*cluster.Cluster) error,
) error {
	config, err := l.complete(config)
	if err != nil {
		return err
	}
	hosts, err := cluster.Gather(ctx, config)
	if err != nil {
		return err
	}
	defer hosts.Close()
	hosts.Record(rec)
	return work(hosts)
}

// withAgents starts the hosts' agents and does the work, which chooses its own ports.
func (l *launcher) withAgents(ctx context.Context, flags spec.Spec, work func(*cluster.Cluster) error) error {
	config, err := l.complete(cluster.Config{Spec: flags})
	if err != nil {
		return err
	}
	hosts, err := cluster.Start(ctx, config)
	if err != nil {
		return err
	}
	defer hosts.Close()
	return work(hosts)
}

// complete adds what the flags say to a configuration.
func (l *launcher) complete(config cluster.Config) (cluster.Config, error) {
	config.Launcher = l.chosen
	config.Hosts = l.hosts
	config.Local = l.method == launch.Local
	config.Notice = l.notice
	if l.startsPods() {
		invocationOf(l.cmd).mustCleanUp.Store(true)
	}
	address := spec.DataAddress.Of(config.Spec).Address
	if address.IsValid() && !address.IsLoopback() && !config.Local {
		return config, spec.DataAddress.Errorf("only one host can have %s; give its subnet or its interface", address)
	}
	return config, nil
}
