package launch

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"stride/internal/control"
)

func TestOnlyADrainedNodeThatAnswersIsWithheld(t *testing.T) {
	folder := t.TempDir()
	sinfo := "#!/bin/sh\necho 'n0 down\nn1 drained\nn2 drained*\nn3 draining\nn4 idle*'\n"
	if err := os.WriteFile(filepath.Join(folder, "sinfo"), []byte(sinfo), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder)
	t.Setenv("SLURM_JOB_NODELIST", "")
	launcher := slurm{Options{Listen: netip.AddrPortFrom(loopback, 0)}}
	job, err := launcher.Start(t.Context(), []string{"n0", "n1", "n2", "n3", "n4"})
	if err != nil {
		t.Fatal(err)
	}
	defer job.Stop(0)
	var causes []control.Cause
	for _, arrival := range <-job.Arrivals() {
		causes = append(causes, control.CauseOf(arrival.Err))
	}
	want := []control.Cause{control.HostLost, control.Withheld, control.HostLost, control.Withheld, control.HostLost}
	if !slices.Equal(causes, want) {
		t.Errorf("got %v, want %v", causes, want)
	}
}
