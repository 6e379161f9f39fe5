package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/cluster"
	"stride/internal/pairing"
	"stride/internal/result"
	"stride/internal/spec"
)

// hostsHelp is for every command that can run both ends of its tests on launched hosts.
const hostsHelp = `With --hosts, both ends run on hosts that stride reaches through Slurm, mpirun, ssh, Kubernetes or
their servers, and this host needs no NIC. More than two are paired in their order, and run at once.`

// siteFlags are those that ask for agents to be started. Being in a Slurm allocation does not.
var siteFlags = []string{"hosts", "hostfile", "launch", "ranks", "selector", "daemonset"}

// launches reports whether the command line says where to start agents.
func (p *peer) launches() bool { return p.launcher.isAsked() }

// ends is server for a command whose agents could be for nothing but its two ends.
func (p *peer) ends(args []string) (string, error) {
	address, err := p.server(args)
	switch {
	case err != nil || !p.launches():
		return address, err
	case len(args) > 0 && p.launcher.hostList != "":
		return "", p.strayHosts(args)
	case address != "" || p.loopback:
		return "", badInput(errors.New("--hosts and --launch say where both ends run, so give no HOST or --loopback"))
	}
	return "", nil
}

// strayHosts is for arguments beside --hosts, as a space in its list leaves.
func (p *peer) strayHosts(args []string) error {
	list := strings.TrimSuffix(p.launcher.hostList, ",") + "," + strings.Join(args, ",")
	return badInput(fmt.Errorf("--hosts says where both ends run, so give no HOST; "+
		"separate its hosts with commas, as in --hosts %.200s", shellescape.Quote(list)))
}

// resolveHosts settles the launcher and its hosts, of which there must be at least so many.
func (p *peer) resolveHosts(fewest int) error {
	if p.system.Sysfs != "" {
		return badInput(errors.New("--sysfs describes this host, and with --hosts or --launch the ends run on others"))
	}
	if err := p.launcher.resolve(nil); err != nil {
		return err
	}
	invocationOf(p.launcher.cmd).setHosts(p.launcher.hosts)
	if len(p.launcher.hosts) < fewest {
		return badInput(errors.New("this takes two hosts or more; on one host, run stride there with --loopback"))
	}
	return nil
}

// measureOnHosts runs a job on each pair of the resolved hosts. flags holds the command line's options.
func (p *peer) measureOnHosts(
	ctx context.Context, rec *result.Recorder, flags spec.Spec, jobOf func(result.HostPair) pairing.Job,
) error {
	return p.launcher.withAgents(ctx, flags.WithoutSweeps(), func(hosts *cluster.Cluster) error {
		return pairing.Measure(ctx, hosts, rec, jobOf)
	})
}
