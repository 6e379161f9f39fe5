package launch

import (
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyADrainedNodeThatAnswersIsExcused(t *testing.T) {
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
	lost := <-job.Arrivals()
	if excused := slices.Sorted(maps.Keys(job.Excuses(t.Context()))); len(lost) != 5 || !slices.Equal(excused, []int{1, 3}) {
		t.Errorf("of %v, %v are excused", lost, excused)
	}
}
