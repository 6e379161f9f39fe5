package calnic_test

import (
	"context"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"stride/test/calnic"
	"stride/test/duet"
)

// runTimeout bounds a run on a loaded machine.
const runTimeout = time.Minute

// hosts is a server and a client on a fabric of their own.
type hosts struct {
	t              *testing.T
	server, client *calnic.Host
	// sysfs is both hosts' tree, if they have one.
	sysfs string
}

// newHosts takes settings separated by spaces. One that begins "server:" or "client:" is that host's alone.
func newHosts(t *testing.T, settings string) hosts {
	t.Helper()
	fabric := calnic.New(t)
	host := func(own string) *calnic.Host {
		var chosen []string
		for setting := range strings.FieldsSeq(settings) {
			setting = strings.TrimPrefix(setting, own)
			if name, _, _ := strings.Cut(setting, "="); !strings.Contains(name, ":") {
				chosen = append(chosen, setting)
			}
		}
		return fabric.Host(chosen...)
	}
	return hosts{t: t, server: host("server:"), client: host("client:")}
}

// run gives both programs a port, and the client the server's address.
func (h hosts) run(program string, args []string, env ...string) duet.Outcome {
	h.t.Helper()
	port, err := duet.FreePort()
	if err != nil {
		h.t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(h.t.Context(), runTimeout)
	defer cancel()
	command := func(host *calnic.Host, last ...string) *exec.Cmd {
		cmd := host.Command(ctx, program, args...)
		cmd.Args = append(append(cmd.Args, "-p", strconv.Itoa(port)), last...)
		cmd.Env = append(cmd.Env, env...)
		return cmd
	}
	return duet.Run(command(h.server), command(h.client, "127.0.0.1"), port)
}

func (h hosts) stats(host *calnic.Host) calnic.Stats {
	h.t.Helper()
	stats, err := host.Stats()
	if err != nil {
		h.t.Fatal(err)
	}
	return stats
}
