package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/fabric/hostlist"
	"stride/internal/launch"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/textfile"
)

func fabricCommand() *cobra.Command {
	return groupCommand("fabric", "Measure, check or scan many hosts at once", examples(
		"stride fabric scan --hosts 'node[1-8]' # find a slow link",
		"stride fabric run --hosts 'node[1-8]' --pattern all-to-all # measure them together",
	),
		fabricScanCommand(), fabricRunCommand(), fabricCheckCommand(), fabricAgentCommand())
}

// portOptions are those by which the coordinator picks every host's ports.
var portOptions = []*spec.Option{
	spec.Device.Option, spec.Port.Option, spec.GIDIndex.Option, spec.DataAddress.Option,
	spec.CPUs.Option, spec.GPU.Option, spec.GPUVia.Option,
}

// portsHelp is what --device means to a coordinator.
const portsHelp = "the ports of each host that take part: mlx5_0,mlx5_1:2 (default: all, the fabric ports)"

// launcher is the flags that say where a fabric command runs.
type launcher struct {
	method, hostList, hostFile, agentPath, tokenFile string
	extra                                            []string
	ranks                                            int
	wait                                             time.Duration
	listen                                           netip.AddrPort

	hosts []string
}

// launchHelp is for every command that starts agents.
const launchHelp = `Run this on one host: it starts an agent on each of the others, through Slurm in an allocation and
otherwise through ssh. That needs stride at the same path on every host, and ssh without a password.`

// defaultAgentWait is how long agents and their coordinator wait for each other.
const defaultAgentWait = time.Minute

// maxLocalRanks keeps a slip of the finger from filling this machine with processes.
const maxLocalRanks = 256

func addLaunchFlags(cmd *cobra.Command) *launcher {
	l, flags := &launcher{wait: defaultAgentWait}, cmd.Flags()
	flags.StringVar(&l.method, "launch", "", "start the agents through `LAUNCHER`: slurm, mpi, ssh, local or manual (default: slurm in an allocation, else ssh)")
	flags.StringVar(&l.hostList, "hosts", "", "`LIST` of hosts, such as 'node[1-8]' (default: the Slurm allocation)")
	flags.StringVar(&l.hostFile, "hostfile", "", "`FILE` with a host on each line")
	flags.IntVar(&l.ranks, "ranks", 0, "`N` agents, for --launch local (default 4) or manual")
	flags.StringArrayVar(&l.extra, "launch-arg", nil, "pass `WORD` to srun, mpirun or ssh; may be repeated")
	flags.StringVar(&l.agentPath, "agent-path", "", "`PATH` of stride on the hosts (default: the same as here)")
	addListenFlag(cmd, &l.listen)
	addTokenFlag(cmd, &l.tokenFile)
	addWaitFlag(cmd, &l.wait, time.Millisecond)
	completeWith(cmd, "launch", launch.Methods)
	return l
}

// resolve settles the launcher and the hosts. planned names the hosts where nothing else does.
func (l *launcher) resolve(planned []string) (err error) {
	if l.method = strings.ToLower(l.method); l.method == "" && launch.Allocation() != "" {
		l.method = launch.Slurm
	}
	l.method = cmp.Or(l.method, launch.SSH)
	counted := l.method == launch.Local || l.method == launch.Manual
	switch {
	case !slices.Contains(launch.Methods, l.method):
		err = fmt.Errorf("--launch: %.40q is not one of %s", l.method, strings.Join(launch.Methods, ", "))
	case l.hostList != "" && l.hostFile != "" || l.ranks != 0 && l.hostList+l.hostFile != "":
		err = errors.New("give only one of --hosts, --hostfile and --ranks")
	case l.ranks != 0 && !counted:
		err = errors.New("--ranks applies only to --launch local and manual; elsewhere every port of the hosts is a rank")
	case l.ranks < 0 || l.ranks > spec.MaxHosts:
		err = fmt.Errorf("--ranks: use 2 to %d", spec.MaxHosts)
	case l.tokenFile != "" && l.method != launch.Manual:
		err = errors.New("--token-file applies only to --launch manual; other launchers are handed a token made for the run")
	case l.extra != nil && counted:
		err = errors.New("--launch-arg applies only to --launch slurm, mpi and ssh")
	default:
		l.hosts, err = l.findHosts(planned)
	}
	if err == nil && l.method == launch.Local && len(l.hosts) > maxLocalRanks {
		err = fmt.Errorf("--launch local runs at most %d ranks, not %d", maxLocalRanks, len(l.hosts))
	}
	return badInput(err)
}

func (l *launcher) findHosts(planned []string) ([]string, error) {
	switch {
	case l.hostFile != "":
		return hostlist.ReadFile(l.hostFile)
	case l.hostList != "":
		hosts, err := hostlist.Expand(l.hostList)
		if err != nil {
			return nil, fmt.Errorf("--hosts: %w", err)
		}
		return hosts, nil
	case l.method == launch.Manual && l.ranks+len(planned) > 0:
		return make([]string, cmp.Or(l.ranks, len(planned))), nil
	case planned != nil && l.ranks == 0:
		return planned, nil
	case l.method == launch.Local:
		return hostlist.Expand(fmt.Sprintf("rank[0-%d]", cmp.Or(l.ranks, 4)-1))
	case launch.Allocation() != "" && l.method != launch.Manual:
		return hostlist.Expand(launch.Allocation())
	}
	return nil, errors.New("name the hosts with --hosts or --hostfile, or run inside a Slurm allocation; --launch local tries it on this machine")
}

// token is made for the run. Agents that the user starts read it from a file, which forget removes.
func (l *launcher) token(cmd *cobra.Command) (secret string, forget func(), err error) {
	secret, forget = control.NewSecret(), func() {}
	if l.method != launch.Manual {
		return secret, forget, nil
	}
	if named, err := control.NamedToken(l.tokenFile); err != nil || named.Named {
		return named.Secret, forget, badInput(err)
	}
	file, err := textfile.CreateTemporary(os.TempDir(), 0o600)
	if err != nil {
		return "", forget, err
	}
	_, err = file.WriteString(secret + "\n")
	tell(cmd, "this run's token is in %s", file.Name())
	return secret, func() { _ = errors.Join(os.Remove(file.Name()), file.Close()) }, err
}

// with gathers the hosts, records them and does the work.
func (l *launcher) with(ctx context.Context, cmd *cobra.Command, rec *result.Recorder, config cluster.Config, work func(*cluster.Cluster) error) (err error) {
	address := spec.DataAddress.Of(config.Spec).Address
	if address.IsValid() && !address.IsLoopback() && l.method != launch.Local {
		return spec.DataAddress.Errorf("only one host can have %s; give its subnet or its interface", address)
	}
	config.Listen = l.listen
	program := l.agentPath
	if program == "" {
		if program, err = os.Executable(); err != nil {
			return fmt.Errorf("cannot find this program's own path (%w); give --agent-path", err)
		}
	}
	token, forget, err := l.token(cmd)
	defer forget()
	if err != nil {
		return err
	}
	config.Wait, config.Launch = l.wait, launch.Config{
		Method: l.method, Hosts: l.hosts, Agent: []string{program}, Extra: l.extra, Token: token, Notice: func(line string) { tell(cmd, "%s", line) },
	}
	hosts, err := cluster.Gather(ctx, config)
	if err != nil {
		return err
	}
	defer hosts.Close()
	hosts.Record(rec)
	return work(hosts)
}
