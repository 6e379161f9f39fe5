//go:build cgo

package compat

import (
	"testing"

	"stride/internal/diagnose"
	"stride/internal/doctor"
	"stride/internal/host/hosttest"
	"stride/test/calnic"
)

// baselineOutcomes counts the answers of doctor's check of the baseline on a server.
func (u *user) baselineOutcomes(server *hosttest.Server) map[diagnose.Outcome]int {
	command := u.command("doctor --format json --baseline baseline.yaml --sysfs " + server.Sys.Path)
	command.Env = append(command.Env, calnic.New(u.t).Host(server.Calnic()...).Env()...)
	output, _ := command.Output() // other checks, such as memlock, judge this machine
	counts := map[diagnose.Outcome]int{}
	for _, check := range decode[doctor.Report](output).Checks {
		if check.ID == "baseline" {
			counts[check.Outcome]++
		}
	}
	return counts
}

func TestBaseline(t *testing.T) {
	u := upgraded(t, v2)
	if got := u.baselineOutcomes(hosttest.HGXB200(t)); len(got) != 1 || got[diagnose.Pass] == 0 {
		t.Errorf("the host that was recorded has %v", got)
	}
	if got := u.baselineOutcomes(hosttest.Rails(t, 2)); got[diagnose.Fail] == 0 {
		t.Errorf("another host has %v", got)
	}
}
