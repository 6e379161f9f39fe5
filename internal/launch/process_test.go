package launch

import (
	"net"
	"syscall"
	"testing"
	"time"

	"stride/internal/control"
)

func TestAnExitTellsALostHostFromAWrongCommand(t *testing.T) {
	for script, want := range map[string]control.Cause{
		"echo 'execve(): /usr/bin/strde: No such file or directory'; exit 2":    control.Usage,
		"echo 'srun: error: Unable to contact slurm controller'; seq 9; exit 1": control.HostLost,
		"kill -9 $$": control.HostLost,
	} {
		job := newJob(t.Context(), 1, "")
		p := job.newProcess([]string{"sh", "-c", script})
		if err := job.start(p); err != nil {
			t.Fatal(err)
		}
		job.Stop(time.Minute)
		if err := p.exitError(); control.CauseOf(err) != want {
			t.Errorf("%s: got %v, with the cause %q", script, err, control.CauseOf(err))
		}
	}
}

func TestAServerThatIsDownIsNotTheUsersMistake(t *testing.T) {
	for err, want := range map[error]control.Cause{
		control.ErrToken:                 control.Usage,
		control.ErrVersion:               control.Usage,
		&net.DNSError{IsNotFound: true}:  control.Usage,
		&net.DNSError{IsTemporary: true}: control.HostLost,
		syscall.ECONNREFUSED:             control.HostLost,
	} {
		if got := control.CauseOf(withDialCause(err)); got != want {
			t.Errorf("%#v: got %q, want %q", err, got, want)
		}
	}
}

func TestOnlyAHostsFirstArrivalCounts(t *testing.T) {
	job := newJob(t.Context(), 3, "")
	defer job.Stop(0)
	if !job.report(Arrival{Host: 1}) || job.report(Arrival{Host: 1}, Arrival{Host: -1}, Arrival{Host: 3}) {
		t.Error("want host 1 to count once, and hosts outside the list never")
	}
	job.failRest(errNoAgent)
	<-job.Arrivals()
	if rest := <-job.Arrivals(); len(rest) != 2 || rest[0].Host != 0 || rest[1].Host != 2 {
		t.Errorf("got %+v", rest)
	}
}
