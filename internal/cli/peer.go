package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/agent"
	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/report"
	"stride/internal/spec"
)

// defaultServerWait is how long a client that was started first waits for its server.
const defaultServerWait = 30 * time.Second

var errNoPeer = badInput(errors.New("give a HOST that runs stride serve, --hosts, or --loopback"))

// peer is where a command finds the two ends: here and at HOST, both here, or both on launched hosts.
type peer struct {
	address  string
	loopback bool
	system   *host.System
	// launcher also holds the port, the token file, --wait and the address to listen on.
	launcher *launcher
}

func addPeerFlags(cmd *cobra.Command) *peer {
	p := &peer{launcher: addHostFlags(cmd), system: addSysfsFlag(cmd)}
	flags := cmd.Flags()
	flags.StringVarP(&p.address, "address", "a", "", "the server's `HOST`, in place of the argument")
	flags.BoolVar(&p.loopback, "loopback", false, "run both ends in this process")
	addWaitFlag(cmd, &p.launcher.wait, 0)
	flags.Lookup("wait").Usage = "`TIME` to wait for the other end to be there (default 30s; with --hosts, 60s)"
	flags.Lookup("hosts").Usage = "run on this `LIST` of hosts through ssh or Slurm: " +
		"node1,node2, or 'node[1-8]' in pairs"
	return p
}

// server is the HOST or HOST:PORT that the command line names, or empty. args holds HOST, if given.
func (p *peer) server(args []string) (string, error) {
	address, err := p.namedServer(args)
	if err != nil || p.launches() {
		return address, err
	}
	if p.launcher.cmd.Flags().Changed("listen") && (address != "" || p.loopback) {
		return "", badInput(errors.New("--listen is for the end that waits; " +
			"leave out HOST and --loopback, or --listen"))
	}
	return address, p.launcher.checkUnasked()
}

func (p *peer) namedServer(args []string) (string, error) {
	name := p.address
	switch {
	case strings.HasPrefix(name, "-"):
		return "", badInput(errBareAddressFlag)
	case len(args) > 1 && p.launcher.hostList != "":
		return "", p.strayHosts(args)
	case len(args) > 1 && name == "":
		const advice = "give one HOST, not %.200s; to run on all of them from here, give --hosts %.200s"
		return "", badInput(fmt.Errorf(advice, strings.Join(args, " "), strings.Join(args, ",")))
	case len(args) > 0 && name != "":
		return "", badInput(fmt.Errorf("give one HOST, not %s %s", name, strings.Join(args, " ")))
	case len(args) == 1:
		name = args[0]
	}
	switch {
	case name == "" && len(args) == 1:
		return "", badInput(errors.New("HOST is empty; give the server's name or address"))
	case name == "":
		return "", nil
	case p.loopback:
		return "", badInput(errors.New("--loopback runs both ends here, so give no HOST"))
	}
	return name, nil
}

// precheck finds what is wrong with a test on this host, so that it is said before the wait for a server.
func (p *peer) precheck(test spec.Spec) error { return agent.Precheck(*p.system, test) }

// withClient connects, and does the work.
func (p *peer) withClient(cmd *cobra.Command, args []string, work func(*pair.Client) error) error {
	client, err := p.connect(cmd, args)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // the work is complete by then
	return work(client)
}

// connect returns a client of the server that the command line names, or of this process.
func (p *peer) connect(cmd *cobra.Command, args []string) (*pair.Client, error) {
	address, err := p.server(args)
	switch {
	case err != nil:
		return nil, err
	case p.loopback:
		return pair.Loopback(*p.system), nil
	case address == "":
		return nil, errNoPeer
	}
	conn, err := p.dial(cmd, address)
	if err != nil {
		return nil, err
	}
	client := pair.NewClient(conn, *p.system)
	client.OnQueued(func(ahead int) {
		tell(cmd, "%s is busy: waiting behind %s", address, report.Plural(cmp.Or(ahead, 1), "test"))
	})
	return client, nil
}

// dial connects to the server at HOST or HOST:PORT.
func (p *peer) dial(cmd *cobra.Command, address string) (*control.Conn, error) {
	token, err := control.ClientToken(p.launcher.tokenFile)
	if err != nil {
		return nil, badInput(err)
	}
	wait := defaultServerWait
	if cmd.Flags().Changed("wait") {
		wait = p.launcher.wait
	}
	options := control.DialOptions{
		Token: token.Secret,
		// The default token file is there whether or not the user means a one-shot server.
		AllowOpen:    !token.Named,
		ServiceFirst: token.Named,
		Wait:         wait,
		Waiting: func(refusal error) {
			if refusal != nil {
				tell(cmd, "The service there cannot be used: %v", refusal)
			}
			tell(cmd, "Waiting up to %v for a server at %s; start one there with stride serve", wait, address)
		},
	}
	if _, _, err := net.SplitHostPort(address); err == nil {
		return control.Dial(cmd.Context(), address, options)
	}
	port := namedPort(cmd, p.launcher.port)
	conn, err := control.DialHost(cmd.Context(), strings.Trim(address, "[]"), port, options)
	if err == nil && port == 0 && conn.RemoteAddr().Port() == control.ServicePort {
		tell(cmd, "Using the service at %s, port %d", address, control.ServicePort)
	}
	return conn, err
}
