//go:build !race

package endtoend

import (
	"slices"
	"testing"

	"stride/test/need"
)

const onSoft0 = " -d soft0 --no-save --format json"

// sshdAt is a script that starts another sshd on n1, at a port and with options, and waits for it.
const sshdAt = `nsenter --net=/run/netns/n1 $(command -v sshd) -f /dev/null -h /run/cluster/key -E /run/sshd%[1]d.log \
		-o AuthorizedKeysFile=/run/cluster/key.pub -o StrictModes=no -o PidFile=none -p %[1]d %[2]s
	until ip netns exec n1 ss -Hltn sport = %[1]d | grep -q .; do sleep 0.05; done`

func TestSSHNeedsNothingButItsLogins(t *testing.T) {
	for _, program := range []string{"sshd", "ssh", "nft"} {
		need.Program(t, program)
	}
	c := newCluster(t, 6, "sshd")
	// The rule is in the cluster's own namespace.
	c.run(t, `nft 'add table inet login; add chain inet login in { type filter hook input priority 0; }
		add rule inet login in tcp flags == syn reject with tcp reset'`).expect(0)
	const run = "stride fabric run --pattern one-to-many -s 4K -n 10" + onSoft0

	t.Run("the login node refuses inbound TCP", func(t *testing.T) {
		c.run(t, `stride fabric run --pattern incast --launch manual --ranks 2 --listen :7000 -d soft0 --no-save &
			until ss -Hltn sport = 7000 | grep -q .; do sleep 0.05; done
			ip netns exec n1 bash -c ': </dev/tcp/10.77.0.254/7000'; kill $!`).expect(0, "Connection refused")
		ran := c.run(t, run+" --hosts 'n[1-3]'").expect(0, `10\.77\.0\.1/24 on eth0`).document()
		if hostsOf(ran) != "n1 n2 n3" || ran.Flows[1].Bytes != 40960 {
			t.Errorf("hosts %q, flows %+v", hostsOf(ran), ran.Flows)
		}
		c.awaitNoAgent(t)
	})
	t.Run("a login script prints", func(t *testing.T) {
		c.run(t, sshdAt, 2201, `-o 'ForceCommand=seq 5000; printf "quota: "; eval "$SSH_ORIGINAL_COMMAND"'`).expect(0)
		c.run(t, `printf 'Host n1\nPort 2201\nHost *\nInclude /etc/ssh/ssh_config\n' >/run/chatty`).expect(0)
		c.run(t, "ssh -F /run/chatty n1 true").expect(0, "5000 quota")
		c.run(t, run+" --hosts n1,n2 --launch-arg=-F/run/chatty").expect(0)
	})
	t.Run("a jump host admits one login at a time", func(t *testing.T) {
		c.run(t, sshdAt, 2202, "-o MaxStartups=1").expect(0)
		ran := c.run(t, run+" --hosts 'n[2-6]' --launch-arg=-Jn1:2202").expect(0).document()
		if hostsOf(ran) != "n2 n3 n4 n5 n6" {
			t.Errorf("got the hosts %q", hostsOf(ran))
		}
		c.run(t, "cat /run/sshd2202.log").expect(0, "past MaxStartups")
		c.awaitNoAgent(t)
	})
	t.Run("a wrong key is offered once", func(t *testing.T) {
		c.run(t, sshdAt, 2203, "-o DenyUsers=root").expect(0)
		c.run(t, run+" --launch-arg=-p2203 --hosts n1,10.77.0.1").expect(2, "Permission denied")
		c.run(t, "grep -c DenyUsers /run/sshd2203.log").expect(0, "^2 $")
	})
	t.Run("a killed agent spares the rest", func(t *testing.T) {
		scanning := c.start(t, "stride fabric scan -D 600ms -s 4K -t 1 --tolerance 99%% --hosts 'n[1-3]'"+onSoft0)
		c.run(t, `until pid=$(ip netns exec n2 ss -Htnp state established | grep -Pom1 '"stride",pid=\K\d+'); do
				sleep 0.05
			done
			kill -9 $pid`).expect(0)
		if faults := faultsOf(scanning.wait().expect(3).document()); !slices.Equal(faults, []string{"unreachable n2"}) {
			t.Errorf("got %q", faults)
		}
		c.awaitNoAgent(t)
	})
	t.Run("the coordinator is killed", func(t *testing.T) {
		running := c.start(t, "stride fabric run --pattern incast -D 60 --rate 10Mb/s --hosts n1,n2"+onSoft0)
		running.await("progress")
		c.run(t, "kill -9 $(pgrep -f '^stride fabric run')").expect(0)
		c.awaitNoAgent(t)
	})
}
