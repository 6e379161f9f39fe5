package launch

import (
	"context"
	"errors"
	"fmt"
	"os"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/control"
	"stride/internal/spec"
	"stride/internal/textfile"
)

// manual prints the agents' command, and waits for the user to run it. A host's name may be empty.
type manual struct{ Options }

func (manual) DefaultHosts(context.Context) ([]string, error) { return nil, nil }

// Start sets no timeout. A person takes any length of time, so --wait runs from the first agent's arrival.
func (m manual) Start(ctx context.Context, hosts []string) (*Job, error) {
	token, err := control.NamedToken(m.TokenFile)
	if err != nil {
		return nil, &spec.Error{Reason: err.Error()}
	}
	if !token.Named {
		token.Secret = control.NewSecret()
	}
	agents, err := listenForAgents(ctx, m.Options, hosts, token.Secret, byRank)
	if err != nil {
		return nil, err
	}
	if !token.Named {
		if err := m.shareToken(agents, token.Secret); err != nil {
			agents.job.Stop(0)
			return nil, err
		}
	}
	m.Notice(fmt.Sprintf("waiting for %d agents; with the token in %s or --token-file, start each as:",
		len(hosts), control.TokenVariable))
	m.Notice("  " + shellescape.QuoteCommand(m.agentCommand("--coordinator", agents.addresses, "--rank", "N")))
	return agents.job, nil
}

// shareToken writes the token to a private file, which lasts while agents may join.
func (m manual) shareToken(agents *callback, secret string) error {
	file, err := textfile.CreateTemporary(os.TempDir(), 0o600)
	if err != nil {
		return err
	}
	agents.job.workers.Go(func() {
		<-agents.accepting.Done()
		_ = errors.Join(os.Remove(file.Name()), file.Close())
	})
	if _, err := file.WriteString(secret + "\n"); err != nil {
		return err
	}
	m.Notice("this run's token is in " + file.Name())
	return nil
}
