//go:build cgo

package perftest_test

import (
	"strings"
	"testing"

	"stride/test/calnic"
)

func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }

// Stock perftest is held to the same words, wherever calnic can run it.
func TestMTUAndReadsAreClamped(t *testing.T) {
	const lowered, tooMany = "Requested mtu is higher than active mtu Changing to active mtu - 3", "above max = 16 Changing to that max value"
	for _, c := range []struct{ flags, stdout, stderr, banner string }{
		{"-m 4096", lowered, "", "Mtu : 1024[B]"},
		{"-m 1024", "", "", "Mtu : 1024[B]"},
		{"-m 512", "", "", "Mtu : 512[B]"},
		{"-m 9000", "", "Invalid MTU - 9000", "Mtu : 1024[B]"},
		{"-o 17", "", tooMany, "Outstand reads : 16"},
		{"-o 1000", "", tooMany, "Outstand reads : 16"},
		{"-o 16", "", "", "Outstand reads : 16"},
		{"-o 0", "", "", "Outstand reads : 16"},
		{"-o 4", "", "", "Outstand reads : 4"},
		{"-R -d calnic0 -m 4096 -o 64", lowered, tooMany, "Outstand reads : 16"},
	} {
		for _, client := range []tool{stride, stock} {
			if client == stock && strings.Contains(c.flags, "-R") {
				continue
			}
			t.Run(c.flags+" by "+string(client), func(t *testing.T) {
				t.Parallel()
				outcome, _ := between(t, stride, client, "ib_read_bw -F -n 5 "+c.flags, "MTU=1024")
				if err := outcome.Err(); err != nil {
					t.Fatal(err)
				}
				stdout := squeezed(outcome.Client.Stdout)
				stderr := squeezed(outcome.Client.Stderr)
				saysTooMuch := c.stdout == "" && strings.Contains(stdout, "Changing") ||
					c.stderr == "" && strings.Contains(stderr, "Changing")
				if !strings.Contains(stdout, c.stdout) || !strings.Contains(stderr, c.stderr) ||
					!strings.Contains(stdout, c.banner) ||
					saysTooMuch {
					t.Errorf("want %+v:\n%s%s", c, outcome.Client.Stdout, outcome.Client.Stderr)
				}
			})
		}
	}
}

// overCalnic runs a line with stride at both ends, which have settings of their own.
func overCalnic(t *testing.T, line, server, client string) (serverSaid, clientSaid string) {
	t.Helper()
	fabric := calnic.New(t)
	at := func(settings string) end { return end{stride, line, fabric.Host(strings.Fields(settings)...).Env()} }
	outcome, _ := run(t, at(server), at(client))
	if err := outcome.Err(); err != nil {
		t.Fatal(err)
	}
	return squeezed(outcome.Server.Stdout), squeezed(outcome.Client.Stdout)
}

func TestThePeersLimitsClampToo(t *testing.T) {
	t.Parallel()
	_, said := overCalnic(t, "ib_read_bw -R -n 5 -m 4096 -o 16", "MTU=2048 MAX_READS=8", "")
	if !strings.Contains(said, "Mtu : 2048[B]") || !strings.Contains(said, "Outstand reads : 8") {
		t.Errorf("the client said: %s", said)
	}
	overCalnic(t, "ib_write_bw -n 5 -m 4096", "POSE=chelsio", "POSE=chelsio")
}

func TestRDMACMWithoutADeviceGoesByAddress(t *testing.T) {
	t.Parallel()
	// The ends meet at 127.0.0.1, which only the slowest device has. The first is down.
	const devices = "DEVICES=3 0_STATE=down 2_SPEED=25 2_GIDS=198.18.8.9,127.0.0.1"
	for line, want := range map[string]string{"ib_write_bw -R -n 5": "calnic2", "ib_write_bw -R -n 5 -d calnic1": "calnic1"} {
		server, client := overCalnic(t, line, devices, devices)
		for _, said := range []string{server, client} {
			if !strings.Contains(said, "Device : "+want) {
				t.Errorf("%s did not use %s: %s", line, want, said)
			}
		}
	}
	_, said := overCalnic(t, "ib_write_bw -R -n 5", "DEVICES=2 0_STATE=down", "DEVICES=2 0_STATE=down")
	if !strings.Contains(said, "Device : calnic1") {
		t.Errorf("where no device has the address: %s", said)
	}
}
