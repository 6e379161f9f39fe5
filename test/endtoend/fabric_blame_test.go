//go:build cgo && !race

package endtoend

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"stride/test/need"
)

// scanOnCalnic scans with a --failed-hosts file that an earlier scan left, and gives what it then holds.
func scanOnCalnic(t *testing.T, flags string, settings ...string) (outcome, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "failed")
	if err := os.WriteFile(path, []byte("earlier\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	ended, _ := onCalnic(t, "scan -D 20ms --tolerance 99% --failed-hosts "+path+" "+flags, settings...)
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return ended, string(text)
}

func TestATypoBlamesNoHost(t *testing.T) {
	const two = "DEVICES=2"
	for _, typo := range []string{"-d calnic7", "-x 99", "-i 3", "--cpus 8000", "--gpu 99", "--pkey 0x1234", "-t 1000000"} {
		t.Run(typo, func(t *testing.T) {
			ended, failed := scanOnCalnic(t, typo, two, two, two)
			ended.expect(2)
			if failed != "earlier\n" {
				t.Errorf("the list of failed hosts became %q", failed)
			}
			for _, command := range []string{"check ", "run --pattern bisection -n 1 "} {
				ended, _ := onCalnic(t, command+typo, two, two)
				ended.expect(2)
			}
		})
	}
}

func TestAScanDrainsOnlyTheHostThatDiffers(t *testing.T) {
	const anyRate = " --min-bw 1Mb/s"
	for name, c := range map[string]struct {
		flags    string
		settings []string
		faults   []string
		failed   string
	}{
		"one lacks the device": {"-d calnic1" + anyRate, []string{"DEVICES=1", "DEVICES=2", "DEVICES=2"}, []string{"no-port h0"}, "h0\n"},
		"one lacks the key":    {"--pkey 0x12" + anyRate, []string{"", "PKEYS=0x8012", "PKEYS=0x8012"}, []string{"broken h0 both"}, "h0\n"},
		"all ports are down":   {"", []string{"STATE=down", "STATE=down"}, []string{"no-port all"}, ""},
		"all at 5%":            {"", fourOf("RATE=5 SPEED=100"), []string{"slow 0"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			ended, failed := scanOnCalnic(t, c.flags, c.settings...)
			if faults := faultsOf(ended.expect(3).document()); !slices.Equal(faults, c.faults) || failed != c.failed {
				t.Errorf("got %q and the list %q, want %q and %q", faults, failed, c.faults, c.failed)
			}
		})
	}
}

func TestACheckOfOneHostDoesNotPass(t *testing.T) {
	ended, _ := onCalnic(t, "check", "")
	ended.expect(3, "nothing was sent")
}

func TestLaunchersBlameNoHostForATypo(t *testing.T) {
	for _, program := range []string{"sshd", "ssh", "mpirun", "slurmctld", "slurmd", "srun", "munged"} {
		need.Program(t, program)
	}
	c := newCluster(t, 2, "sshd", "slurm")
	const scan = "echo earlier >/run/failed; stride fabric scan --no-save --failed-hosts /run/failed %s %s"
	for _, launcher := range []string{
		"--launch local", "--launch ssh --hosts n1,n2", "--launch slurm --hosts n1,n2",
		"--launch mpi --launch-arg=--allow-run-as-root --hosts n1,n2",
	} {
		t.Run(launcher, func(t *testing.T) {
			for _, typo := range []string{"-d sotf0", "-d soft0 --agent-path /usr/bin/strde", "-d soft0 --agent-path /bin/true"} {
				c.run(t, scan, launcher, typo).expect(2)
				c.run(t, "cat /run/failed").expect(0, "^earlier $")
			}
			c.run(t, "stride fabric run --pattern incast --no-save --agent-path /usr/bin/strde %s", launcher).
				expect(2, "--agent-path")
		})
	}
	t.Run("no host can be reached", func(t *testing.T) {
		c.run(t, scan, "--hosts n1,n2", "--launch-arg=-p1").expect(1, "no host can be judged.*Connection refused")
		c.run(t, "cat /run/failed").expect(0, "^earlier $")
	})
}

func TestAFabricRunNamesItsStandstill(t *testing.T) {
	t.Run("outage", func(t *testing.T) {
		const link = "RATE=100 "
		ended, _ := onCalnic(
			t,
			"run --pattern bisection -n 3000 --min-bw 1%",
			link+"STALL_AT=1000 STALL_US=1000000",
			link,
		)
		ended.expect(3, "h0/calnic0 to h1/calnic0: nothing was delivered")
	})
	t.Run("stall", func(t *testing.T) {
		ended, _ := onCalnic(
			t,
			"run --pattern bisection -n 100 --timeout 300ms",
			"RATE=100 STALL_AT=10 STALL_US=60000000",
			"RATE=100",
		)
		ended.expect(1, `\d+ outstanding, QP 0 in state RTS`)
	})
}
