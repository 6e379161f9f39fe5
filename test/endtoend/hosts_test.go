//go:build !race

package endtoend

import (
	"fmt"
	"slices"
	"testing"

	"stride/internal/result"
	"stride/test/need"
)

// pairsOf gives each test's hosts and how it ended.
func pairsOf(run *result.Run) []string {
	var pairs []string
	for _, test := range run.Tests {
		pairs = append(pairs, fmt.Sprint(test.Pair, ": ", test.Status))
	}
	return pairs
}

func expectPairs(t *testing.T, run *result.Run, want ...string) {
	t.Helper()
	if got := pairsOf(run); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestPairTestsRunFromALoginNode(t *testing.T) {
	for _, program := range []string{"sshd", "ssh", "mpirun", "slurmctld", "slurmd", "srun", "munged"} {
		need.Program(t, program)
	}
	c := newCluster(t, 4, "sshd", "slurm")
	for _, launch := range []string{"ssh", "slurm", "mpi --launch-arg=--allow-run-as-root"} {
		t.Run(launch, func(t *testing.T) {
			run := c.run(t, "stride write bw -n 10 --hosts n3,n1,n2 --launch %s"+onSoft0, launch).expect(0).document()
			expectPairs(t, run, "n3 to n1: ok", "n2 to n1: ok")
			// The traffic is between the hosts' own addresses.
			rail := run.Tests[0].Rails[0]
			if rail.Client.Address != "10.77.0.3" || rail.Server.Address != "10.77.0.1" ||
				run.Points[0].Messages != 10 {
				t.Errorf("%d messages over %+v", run.Points[0].Messages, rail)
			}
			c.run(t, "stride doctor -d soft0 --hosts 'n[1-3]' --launch %s", launch).
				expect(0, "Path n1 to n2", "Path n3 to n2")
			c.awaitNoAgent(t)
		})
	}
	t.Run("an allocation", func(t *testing.T) {
		const inAllocation = "salloc --quiet --nodelist=n2,n4 stride "
		expectPairs(
			t,
			c.run(t, inAllocation+"read lat -n 10 --launch slurm"+onSoft0).expect(0).document(),
			"n2 to n4: ok",
		)
	})
	t.Run("a suite, its rerun and a search", func(t *testing.T) {
		c.run(t, `echo '{iterations: 10, tests: [{test: send lat}]}' >/run/suite.yaml; printf 'n4\nn3\nn2\nn1\n' >/run/hosts
			stride suite run /run/suite.yaml --hostfile /run/hosts -d soft0 --db /run/history.db`).
			expect(0)
		rerun := c.run(t, "stride history rerun --db /run/history.db --format json").expect(0).document()
		expectPairs(t, rerun, "n4 to n3: ok", "n2 to n1: ok")
		c.run(t, "stride tune --hosts n1,n2 -d soft0 --budget 1 --no-save").expect(0, "median of")
	})
	t.Run("a host that cannot come", func(t *testing.T) {
		// No sshd listens on the login node's own address.
		const hosts = " --hosts n1,10.77.0.254,n2,n3,n4"
		ended := c.run(t, "stride write bw -n 10"+hosts+onSoft0).expect(1, "1 of 3 pairs failed", "Connection refused")
		expectPairs(t, ended.document(), "n1 to 10.77.0.254: failed", "n2 to n3: ok", "n4 to n3: ok")
		c.run(t, "stride doctor -d soft0"+hosts).
			expect(1, "Host 10.77.0.254 +fail +peer", "Path n1 to n2", "Path n3 to n4")
	})
	t.Run("one host lacks what all were asked for", func(t *testing.T) {
		c.run(t, "for i in 1 3 4; do ip -n n$i addr add 10.77.0.10$i/24 dev eth0 || exit; done").expect(0)
		ended := c.run(t, "stride write bw -n 10 --hosts n1,n2,n3 --data-addr 10.77.0.96/28"+onSoft0).expect(1)
		expectPairs(t, ended.document(), "n1 to n2: failed", "n3 to n1: ok")
		c.run(t, "stride write bw -n 10 --hosts n1,n2 --data-addr 10.77.0.96/28"+onSoft0).expect(1, "stride: n2: ")
		c.run(t, "stride write bw -n 10 --hosts n1,n2 --data-addr 10.77.0.128/28"+onSoft0).
			expect(2, "no host can do as asked")
		c.run(t, "stride write bw --hosts n1,n2 --agent-path /missing"+onSoft0).expect(2, "no agent started")
	})
	t.Run("a host dies in mid-test", func(t *testing.T) {
		running := c.start(t, "stride write bw -D 3 --rate 100Mb/s --hosts 'n[1-4]'"+onSoft0)
		c.run(t, `until pid=$(ip netns exec n3 ss -Htnp state established dst 10.77.0.4 | grep -Pom1 '"stride",pid=\K\d+')
			do sleep 0.05; done; kill -9 $pid`).
			expect(0)
		expectPairs(t, running.wait().expect(1, "n3").document(), "n1 to n2: ok", "n3 to n4: failed")
		c.awaitNoAgent(t)
	})
}
