package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"stride/internal/agent"
	"stride/internal/control"
	"stride/internal/gpu"
	"stride/internal/host"
	"stride/internal/report"
	"stride/internal/serve"
	"stride/internal/spec"
)

// serveFlags is the command line of stride serve.
type serveFlags struct {
	choices   *spec.Spec
	port      *int
	listen    netip.AddrPort
	tokenFile string
	open      bool
	caps      *agent.Caps
	scratch   []string
	system    *host.System
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run whatever tests clients ask for, until stopped",
		Long: `Run whatever tests clients ask for, one at a time, until stopped. A HOST that is given to doctor,
suite run or tune must run this. Only holders of a shared token are admitted, over TLS.

The token comes from --token-file, then STRIDE_TOKEN, then the file stride/token in the user's
configuration folder (~/.config). A missing file is created. Clients look in the same places, so
hosts that share a home folder need no set-up.`,
		Example: examples(
			"stride serve # on node2",
			"stride write bw node2 --token-file ./token # on node1, with a copy of node2's token",
			"stride serve --open -d mlx5_0 --max-memory 1G # anyone may connect",
		),
		Args: takes(0, 0),
	}
	s := new(serveFlags)
	isClients := func(o *spec.Option) bool { return o.Scope != spec.Local }
	s.choices = addOptionFlags(cmd, slices.DeleteFunc(spec.Options(), isClients)...)
	s.port = addPortFlag(cmd)
	addListenFlag(cmd, &s.listen)
	addTokenFlag(cmd, &s.tokenFile)
	cmd.Flags().BoolVar(&s.open, "open", false, "admit anyone, with no token and no TLS")
	s.caps = addCapFlags(cmd)
	cmd.Flags().StringArrayVar(&s.scratch, "scratch", nil,
		"let clients with the token run gds bench on scratch files in `DIR`; may be repeated")
	s.system = addSysfsFlag(cmd)
	putFirst(cmd, "device port listen token-file open max-memory")
	cmd.RunE = s.run
	return cmd
}

func (s *serveFlags) run(cmd *cobra.Command, _ []string) error {
	options, err := s.agentOptions(cmd)
	if err != nil {
		return err
	}
	var token control.Token
	if !s.open {
		token, err = control.ServerToken(s.tokenFile)
		if err != nil {
			return badInput(err)
		}
	}
	logger := log.New(cmd.ErrOrStderr(), "", log.LstdFlags)
	server := serve.Server{Agent: options, Log: func(line string) { logger.Print(report.Clean(line)) }}
	listener, err := control.Listen(listenAddress(s.listen, *s.port), control.ListenOptions{
		Token: token.Secret, Refused: func(err error) { server.Log("turned away: " + err.Error()) },
	})
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	announceServer(cmd, nameForClients(s.listen, s.system), int(listener.Addr().Port()), token)
	return server.Run(cmd.Context(), listener)
}

// agentOptions refuses any mistake in the flags.
func (s *serveFlags) agentOptions(cmd *cobra.Command) (options agent.Options, err error) {
	options = agent.Options{Access: agent.TokenHolder, System: *s.system, Choices: *s.choices, Caps: *s.caps}
	if s.open {
		options.Access = agent.Guest
	}
	if s.open && s.tokenFile != "" {
		return options, badInput(errors.New("--open admits anyone, so it cannot be combined with --token-file; " +
			"give one of them"))
	}
	if err := gpu.Check(*s.system, *s.choices); err != nil {
		return options, err
	}
	if err := agent.Precheck(*s.system, *s.choices); isBadInput(err) {
		return options, err
	} else if err != nil {
		// Devices are looked up for each test, and a link may come up after this server does.
		tell(cmd, "Tests will fail until this is put right: %v", err)
	}
	options.ScratchFolders, err = scratchFolders(s.scratch, s.open)
	return options, badInput(err)
}

// scratchFolders checks what stride serve is given as --scratch.
func scratchFolders(named []string, open bool) (folders []string, err error) {
	if open && named != nil {
		return nil, errors.New("--open admits anyone, so it cannot be combined with --scratch; use a token")
	}
	for _, name := range named {
		if info, err := os.Stat(name); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("--scratch: %q is not a folder; name one on the storage to measure", name)
		}
		folder, err := filepath.Abs(name)
		if err != nil {
			return nil, err
		}
		folders = append(folders, folder)
	}
	return folders, nil
}

// listenAddress is where --listen and --port have a server listen.
func listenAddress(listen netip.AddrPort, port int) string {
	address := ""
	if listen.Addr().IsValid() {
		address = listen.Addr().String()
	}
	return net.JoinHostPort(address, strconv.Itoa(cmp.Or(int(listen.Port()), port)))
}

func onEveryAddress(listen netip.AddrPort) bool {
	return !listen.Addr().IsValid() || listen.Addr().IsUnspecified()
}

func reachableAt(listen netip.AddrPort) string {
	if onEveryAddress(listen) {
		return "any address of this host"
	}
	return listen.Addr().String()
}

// nameForClients is the HOST that a server's clients should give.
func nameForClients(listen netip.AddrPort, system *host.System) string {
	if onEveryAddress(listen) {
		return system.Facts().Name
	}
	return listen.Addr().String()
}

func isWorldReadable(path string) bool {
	const othersRead = 0o004
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode().Perm()&othersRead != 0
}

func announceServer(cmd *cobra.Command, name string, port int, token control.Token) {
	file := shellescape.Quote(token.Origin)
	switch {
	case token.Secret == "":
		tell(cmd, "Serving on port %d, open to anyone who can reach it.", port)
	case token.Origin == control.TokenVariable:
		tell(cmd, "Serving on port %d, to clients with the same %s.", port, control.TokenVariable)
	default:
		if token.Created {
			tell(cmd, "Created a token in %s.", file)
		} else if isWorldReadable(token.Origin) {
			tell(cmd, "Every user of this host can read the token; run: chmod 600 %s", file)
		}
		tell(cmd, "Serving on port %d, to clients with the token in %s.", port, file)
		tell(cmd, "A client with another home folder needs a copy: at ~/.config/stride/token, or with --token-file.")
	}
	tell(cmd, "On a client, run for example:")
	tell(cmd, "  %s", clientCommand(name, port, testOf(spec.Spec{}, spec.Write, spec.Bandwidth)))
}
