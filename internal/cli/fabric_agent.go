package cli

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stride/internal/agent"
	"stride/internal/control"
	"stride/internal/textfile"
)

// rankVariables are where launchers put a task's number. mpirun comes first, since it may itself run under srun.
var rankVariables = []string{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", "JOB_COMPLETION_INDEX"}

func fabricAgentCommand() *cobra.Command {
	config := agent.Config{Wait: defaultAgentWait}
	var tokenFile string
	cmd := &cobra.Command{
		Use: "agent --coordinator ADDRESS:PORT --rank N", Args: takes(0, 0),
		Short: "Serve this host's ports to a fabric command",
		Long: `Serve this host's ports to a fabric command, and end with it. The launchers start agents themselves;
start your own with --launch manual. The token comes from ` + control.TokenVariable + ` or --token-file, where -
is standard input.`,
		Example: examples("stride fabric agent --coordinator 10.0.0.1:7000 --rank 0 --token-file ./token"),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&config.Coordinator, "coordinator", nil, "`ADDRESSES` of the coordinator, with its port")
	flags.IntVar(&config.Hello.Rank, "rank", -1, "this agent's number `N`, from 0 (default: from Slurm's, MPI's or Kubernetes' environment)")
	flags.StringVar(&config.Hello.Name, "name", "", "`NAME` of this host; agents with one name are its rails (default: its host name)")
	flags.Lookup("rank").DefValue = "0" // keeps the -1 that stands for none out of the help
	addTokenFlag(cmd, &tokenFile)
	addWaitFlag(cmd, &config.Wait, time.Millisecond)
	choices, system := addOptionFlags(cmd, portOptions...), addSysfsFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		for _, variable := range rankVariables {
			if rank, err := strconv.Atoi(os.Getenv(variable)); err == nil && config.Hello.Rank < 0 {
				config.Hello.Rank = rank
			}
		}
		if config.Coordinator == nil || config.Hello.Rank < 0 {
			return badInput(errors.New("an agent needs --coordinator and --rank; --launch manual prints the command"))
		}
		if config.Token, err = agentToken(cmd, tokenFile); err != nil {
			return badInput(err)
		}
		hostname, _ := os.Hostname() // the coordinator has a name for a launched host anyway
		config.Hello.Name = cmp.Or(config.Hello.Name, os.Getenv("SLURMD_NODENAME"), hostname)
		config.Choices, config.System = *choices, *system
		return agent.Run(cmd.Context(), config)
	}
	return cmd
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
