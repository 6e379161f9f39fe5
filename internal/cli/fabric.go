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

	"stride/internal/control"
	"stride/internal/fabric/cluster"
	"stride/internal/fabric/hostlist"
	"stride/internal/fabric/launch"
	"stride/internal/result"
	"stride/internal/spec"
)

func fabricCommand() *cobra.Command {
	return groupCommand("fabric", "Measure, check or scan many hosts at once",
		fabricRunCommand(), fabricScanCommand(), fabricCheckCommand(), fabricAgentCommand())
}

// portOptions are those by which the coordinator picks every host's ports.
var portOptions = []*spec.Option{spec.Device.Option, spec.Port.Option, spec.GIDIndex.Option, spec.CPUs.Option, spec.GPU.Option, spec.GPUVia.Option}

// launcher is the flags that say where a fabric command runs.
type launcher struct {
	method, hostList, hostFile, listen, agentPath, tokenFile string
	extra                                                    []string
	ranks                                                    int
	wait                                                     time.Duration

	hosts []string
}

// maxLocalRanks keeps a slip of the finger from filling this machine with processes.
const maxLocalRanks = 256

func addLaunchFlags(cmd *cobra.Command) *launcher {
	l, flags := new(launcher), cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&l.method, "launch", "", "start the agents through `LAUNCHER`: slurm, mpi, ssh, local or manual (default: slurm in an allocation, else ssh)")
	flags.StringVar(&l.hostList, "hosts", "", "`LIST` of hosts, such as 'gpu[001-128]' (default: the Slurm allocation)")
	flags.StringVar(&l.hostFile, "hostfile", "", "`FILE` with a host on each line")
	flags.IntVar(&l.ranks, "ranks", 0, "`N` agents, for --launch local (default 4) or manual")
	flags.StringArrayVar(&l.extra, "launch-arg", nil, "pass `WORD` to srun, mpirun or ssh; may be repeated")
	flags.StringVar(&l.agentPath, "agent-path", "", "`PATH` of stride on the hosts (default: the same as here)")
	flags.StringVar(&l.listen, "listen", "", "`ADDRESS`, ADDRESS:PORT or :PORT at which agents reach this host (default: any)")
	flags.StringVar(&l.tokenFile, "token-file", "", "with --launch manual, take the token from `FILE` rather than make one")
	addWaitFlag(cmd, &l.wait, "`TIME` that agents get to join (default 60s)")
	_ = cmd.RegisterFlagCompletionFunc("launch", cobra.FixedCompletions(launch.Methods, cobra.ShellCompDirectiveNoFileComp))
	return l
}

func addWaitFlag(cmd *cobra.Command, wait *time.Duration, help string) {
	*wait = time.Minute
	cmd.Flags().Func("wait", help, func(text string) (err error) {
		if *wait, err = spec.ParseTime(text); err != nil || *wait <= 0 {
			return errors.New("it is not a time such as 30s or 5m")
		}
		return nil
	})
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

func (l *launcher) listenAddress() (netip.AddrPort, error) {
	if address, err := netip.ParseAddr(l.listen); err == nil || l.listen == "" {
		return netip.AddrPortFrom(address, 0), nil
	}
	if port, err := strconv.ParseUint(strings.TrimPrefix(l.listen, ":"), 10, 16); err == nil {
		return netip.AddrPortFrom(netip.Addr{}, uint16(port)), nil
	}
	address, err := netip.ParseAddrPort(l.listen)
	if err != nil {
		return address, badInput(fmt.Errorf("--listen: %.60q is not an IP address of this host, with or without a port", l.listen))
	}
	return address, nil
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
	file, err := os.CreateTemp("", "stride-token-")
	if err != nil {
		return "", forget, err
	}
	_, err = file.WriteString(secret + "\n")
	tell(cmd, "this run's token is in %s", file.Name())
	return secret, func() { _ = os.Remove(file.Name()) }, errors.Join(err, file.Close())
}

// with gathers the hosts, records them and does the work.
func (l *launcher) with(ctx context.Context, cmd *cobra.Command, rec *result.Recorder, config cluster.Config, work func(*cluster.Cluster) error) (err error) {
	if config.Listen, err = l.listenAddress(); err != nil {
		return err
	}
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
