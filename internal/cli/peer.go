package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/report"
	"stride/internal/spec"
)

const (
	defaultControlPort = 18515
	// defaultServerWait is how long a client that was started first waits for its server.
	defaultServerWait = 30 * time.Second
)

// peer is where a command finds the other end.
type peer struct {
	address   string
	port      *int
	loopback  bool
	tokenFile string
	wait      time.Duration
	system    *host.System
}

func addPeerFlags(cmd *cobra.Command) *peer {
	p := &peer{wait: defaultServerWait}
	flags := cmd.Flags()
	flags.StringVarP(&p.address, "address", "a", "", "the server's `HOST`, in place of the argument")
	p.port = addPortFlag(cmd)
	flags.BoolVar(&p.loopback, "loopback", false, "run both ends in this process")
	flags.StringVar(&p.tokenFile, "token-file", "", "read the shared token from `FILE` (default: "+control.TokenVariable+")")
	flags.Func("wait", "how long a client waits for its server, as a `TIME` (default 30s)", func(text string) (err error) {
		if p.wait, err = spec.ParseTime(text); err != nil || p.wait < 0 {
			return errors.New("use a time such as 10, 500ms or 2m")
		}
		return nil
	})
	p.system = addSysfsFlag(cmd)
	return p
}

func addPortFlag(cmd *cobra.Command) *int {
	port := defaultControlPort
	cmd.Flags().FuncP("port", "p", "control `PORT` (default 18515; a server takes any free one with 0)", func(text string) error {
		number, err := strconv.ParseUint(text, 10, 16)
		if port = int(number); err != nil {
			return errors.New("use a whole number from 0 to 65535")
		}
		return nil
	})
	return &port
}

// addCapFlags gives a server's command the bounds on what a client may ask for.
func addCapFlags(cmd *cobra.Command) *pair.Caps {
	caps := new(pair.DefaultCaps())
	cmd.Flags().Func("max-memory", "as a server, refuse tests that need more than `SIZE` (default: a quarter of the host's)", func(text string) (err error) {
		if caps.Bytes, err = spec.ParseBytes(text); err != nil || caps.Bytes == 0 {
			return errors.New("use a size such as 512M or 8G")
		}
		return nil
	})
	cmd.Flags().Func("max-qps", "as a server, refuse tests that need more than `N` QPs (default 65536)", func(text string) (err error) {
		if caps.QPs, err = strconv.Atoi(text); err != nil || caps.QPs < 1 || caps.QPs > spec.MaxQPs {
			return fmt.Errorf("use a whole number from 1 to %d", spec.MaxQPs)
		}
		return nil
	})
	return caps
}

// server is the control address that the command line names, or empty. args holds HOST, if given.
func (p *peer) server(args []string) (string, error) {
	name := p.address
	switch {
	case strings.HasPrefix(name, "-"):
		return "", badInput(errBareAddressFlag)
	case len(args) > 1 || len(args) == 1 && name != "":
		return "", badInput(fmt.Errorf("give one HOST, not %s", strings.TrimSpace(name+" "+strings.Join(args, " "))))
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
	if _, err := netip.ParseAddr(name); err != nil {
		if _, _, err := net.SplitHostPort(name); err == nil {
			return name, nil
		}
	}
	return net.JoinHostPort(strings.Trim(name, "[]"), strconv.Itoa(*p.port)), nil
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
		return nil, badInput(errors.New("give a HOST that runs stride serve, or --loopback"))
	}
	token, err := control.ClientToken(p.tokenFile)
	if err != nil {
		return nil, badInput(err)
	}
	conn, err := control.Dial(cmd.Context(), address, control.DialOptions{
		Token: token.Secret, AllowOpen: !token.Named, Wait: p.wait,
		Waiting: func() { tell(cmd, "Waiting up to %v for a server at %s", p.wait, address) },
	})
	if err != nil {
		return nil, err
	}
	client := pair.NewClient(conn, *p.system)
	client.Queued = func(ahead int) {
		tell(cmd, "%s is busy: waiting behind %s", address, report.Plural(cmp.Or(ahead, 1), "test"))
	}
	return client, nil
}
