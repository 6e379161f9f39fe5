package launch

import (
	"os/exec"
	"testing"
)

func TestAnExitTellsALostHostFromAWrongCommand(t *testing.T) {
	for script, unreachable := range map[string]bool{
		"echo 'bash: /usr/bin/strde: No such file or directory'; exit 127":      false,
		"echo 'ssh: Could not resolve hostname ndoe1'; exit 255":                false,
		"echo 'ssh: connect to host n1 port 22: No route to host'; exit 255":    true,
		"echo 'srun: error: Unable to contact slurm controller'; seq 9; exit 1": true,
		"kill -9 $$": true,
	} {
		fleet := newFleet(1)
		if err := fleet.start(0, exec.Command("sh", "-c", script), nil); err != nil {
			t.Fatal(err)
		}
		if exit := <-fleet.Exits(); exit.Unreachable != unreachable {
			t.Errorf("%s: got %+v", script, exit)
		}
	}
}
