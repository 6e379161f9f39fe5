package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/agent"
	"stride/internal/control"
	"stride/internal/fabric/plan"
	"stride/internal/launch"
	"stride/internal/textfile"
)

// rankVariables are where launchers put a task's number. mpirun comes first, since it may itself run under srun.
var rankVariables = []string{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", "JOB_COMPLETION_INDEX"}

// agentFlags say how an agent reaches its coordinator.
type agentFlags struct {
	coordinator []string
	hello       launch.Hello
	tokenFile   string
	wait        time.Duration
	// stdio is the launcher that holds the other end of standard input and output, or empty.
	stdio string
	// podPort is where an agent in a pod listens, or 0.
	podPort int
	// podAddress stands in for the loopback address over which control reaches such an agent.
	podAddress netip.Addr
}

func fabricAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent --coordinator ADDRESS:PORT --rank N",
		Args:  takes(0, 0),
		Short: "Serve this host's ports to a fabric command",
		Long: `Serve this host's ports to a fabric command, and end with it. The launchers start agents themselves;
start your own with --launch manual. The token comes from ` + control.TokenVariable + ` or --token-file, where -
is standard input.`,
		Example: examples("stride fabric agent --coordinator 10.0.0.1:7000 --rank 0 --token-file ./token"),
	}
	a := &agentFlags{wait: defaultAgentWait}
	flags := cmd.Flags()
	flags.StringSliceVar(&a.coordinator, "coordinator", nil, "`ADDRESSES` of the coordinator, with its port")
	flags.IntVar(&a.hello.Rank, "rank", -1,
		"this agent's number `N`, from 0 (default: from Slurm's, MPI's or Kubernetes' environment)")
	flags.Lookup("rank").DefValue = "0" // keeps the -1 that stands for none out of the help
	flags.StringVar(&a.hello.Name, "name", "",
		"`NAME` of this host; agents with one name are its rails (default: its host name)")
	flags.StringVar(&a.stdio, "stdio", "", "take control over standard input and output, as started by `LAUNCHER`")
	flags.Lookup("stdio").Hidden = true
	flags.IntVar(&a.podPort, "pod-port", 0, "wait for the coordinator on this `PORT` of a pod")
	flags.Lookup("pod-port").Hidden = true
	addTokenFlag(cmd, &a.tokenFile)
	addWaitFlag(cmd, &a.wait, time.Millisecond)
	choices := addOptionFlags(cmd, plan.Ports...)
	system := addSysfsFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hostname, _ := os.Hostname() // the coordinator has a name for a launched host anyway
		a.hello.Name = cmp.Or(a.hello.Name, os.Getenv("SLURMD_NODENAME"), hostname)
		a.hello.SlurmJob = os.Getenv("SLURM_JOB_ID")
		conn, err := a.join(cmd)
		if isBadInput(err) {
			return err
		}
		if err != nil {
			return fmt.Errorf("%s cannot join the coordinator: %w", a.hello.Name, err)
		}
		defer func() { _ = conn.Close() }()
		options := agent.Options{Access: agent.Owner, System: *system, Choices: *choices, Address: a.podAddress}
		if err := agent.Serve(cmd.Context(), conn, options); err != nil {
			return fmt.Errorf("%s lost its coordinator: %w", a.hello.Name, err)
		}
		return nil
	}
	return cmd
}

func (a *agentFlags) join(cmd *cobra.Command) (*control.Conn, error) {
	if a.stdio != "" {
		return launch.JoinOverStdio(a.stdio)
	}
	if a.hello.Rank < 0 {
		a.hello.Rank = rankFromEnvironment()
	}
	if a.podPort == 0 && (a.coordinator == nil || a.hello.Rank < 0) {
		return nil, badInput(errors.New("an agent needs --coordinator and --rank; --launch manual prints the command"))
	}
	token, err := agentToken(cmd, a.tokenFile)
	if err != nil {
		return nil, badInput(err)
	}
	if a.podPort != 0 {
		var conn *control.Conn
		conn, a.podAddress, err = launch.JoinInPod(cmd.Context(), a.podPort, token)
		return conn, err
	}
	return launch.Join(cmd.Context(), a.coordinator, control.DialOptions{Token: token, Wait: a.wait}, a.hello)
}

// rankFromEnvironment is the task number that a launcher has set, or -1.
func rankFromEnvironment() int {
	for _, variable := range rankVariables {
		if rank, err := strconv.Atoi(os.Getenv(variable)); err == nil && rank >= 0 {
			return rank
		}
	}
	return -1
}

func agentToken(cmd *cobra.Command, file string) (string, error) {
	var token control.Token
	var err error
	if file == "-" {
		var text []byte
		text, err = textfile.ReadFrom("standard input", cmd.InOrStdin(), textfile.Token)
		token.Secret = strings.TrimSpace(string(text))
	} else {
		token, err = control.NamedToken(file)
	}
	if err == nil && token.Secret == "" {
		err = errors.New("an agent needs the run's token, in " + control.TokenVariable + " or --token-file")
	}
	return token.Secret, err
}
