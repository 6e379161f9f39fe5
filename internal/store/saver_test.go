package store

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"stride/internal/result"
)

func recorderOf(saver *Saver) *result.Recorder {
	rec := &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{saver}}
	rec.StartTest(result.Test{Name: "t"})
	return rec
}

func TestASaverCatchesUpAfterAFullDisk(t *testing.T) {
	saver := &Saver{Path: filepath.Join(t.TempDir(), "history.db")}
	rec := recorderOf(saver)
	large := result.Point{Test: strings.Repeat("x", 1<<16)}
	stored := func() int { return must(saver.db.Find(rec.Run.ID))[0].Points }
	rec.AddPoint(large)
	must(saver.db.sql.Exec(`PRAGMA max_page_count = 1`))
	rec.AddPoint(large)
	if stored() != 1 {
		t.Fatalf("a full disk took %d points", stored())
	}
	must(saver.db.sql.Exec(`PRAGMA max_page_count = 100000`))
	rec.AddPoint(large)
	if stored() != 3 {
		t.Fatalf("%d points of 3 are stored", stored())
	}
	must(saver.db.sql.Exec(`PRAGMA max_page_count = 1`))
	rec.AddPoint(large)
	err := saver.Finish(t.Context(), rec.Run)
	if err == nil || !strings.Contains(err.Error(), "point 3 of 4") || !strings.Contains(err.Error(), "disk is full") {
		t.Errorf("got %v", err)
	}
}

func TestASaverCatchesUpOnceAStuckLockGoes(t *testing.T) {
	db := created(t)
	must(db.sql.Exec(`BEGIN EXCLUSIVE`))
	saver := &Saver{Path: db.path, behind: true} // as after its one long wait
	rec := recorderOf(saver)
	rec.AddPoint(result.Point{Test: "t"})
	must(db.sql.Exec(`COMMIT`))
	saver.behind = false
	rec.AddPoint(result.Point{Test: "t"})
	if runs := must(db.List(Filter{})); len(runs) != 1 || runs[0].Points != 2 {
		t.Errorf("got %+v", runs)
	}
	if err := saver.Finish(t.Context(), rec.Run); err != nil {
		t.Error(err)
	}
}

// TestMain lets the test binary stand in for a run that saves points until it is killed.
func TestMain(m *testing.M) {
	path := os.Getenv("STORE_TEST_WRITER")
	if path == "" {
		os.Exit(m.Run())
	}
	rec := recorderOf(&Saver{Path: path})
	for repeat := 1; repeat <= 1000; repeat++ {
		rec.AddPoint(result.Point{Test: "t", Repeat: repeat})
		fmt.Println(rec.Run.ID, repeat)
	}
}

func TestEightKilledWritersLoseNoFinishedPoint(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.db")
	type outcome struct {
		id       string
		finished int
	}
	outcomes := make(chan outcome)
	for i := range 8 {
		writer := exec.Command(os.Args[0])
		writer.Env = append(os.Environ(), "STORE_TEST_WRITER="+path)
		lines := bufio.NewScanner(must(writer.StdoutPipe()))
		if err := writer.Start(); err != nil {
			t.Fatal(err)
		}
		go func() {
			var last outcome
			for lines.Scan() {
				_, _ = fmt.Sscan(lines.Text(), &last.id, &last.finished)
				if last.finished == 3 {
					time.Sleep(time.Duration(i) * 700 * time.Microsecond) // to land in different parts of a save
					_ = writer.Process.Kill()
				}
			}
			_ = writer.Wait()
			outcomes <- last
		}()
	}
	var all []outcome
	for range 8 {
		all = append(all, <-outcomes)
	}
	db := must(Open(path))
	defer db.Close()
	for _, writer := range all {
		run := must(must(db.Load(writer.id)).Run())
		if len(run.Points) < writer.finished || run.Points[len(run.Points)-1].Repeat != len(run.Points) ||
			run.Status != result.Interrupted {
			t.Errorf("%d points had finished; %d are stored, as %s", writer.finished, len(run.Points), run.Status)
		}
	}
}

func TestAnUnfinishedRunIsWholeAfterEveryPoint(t *testing.T) {
	saver := &Saver{Path: filepath.Join(t.TempDir(), "history.db")}
	rec := &result.Recorder{Run: result.New("label"), Watchers: []result.Watcher{saver}}
	check := func(want *result.Run) {
		t.Helper()
		db := must(Open(saver.Path))
		defer db.Close()
		got := must(json.Marshal(must(must(db.Load(want.ID)).Run())))
		wantJSON := must(json.Marshal(want))
		if !bytes.Equal(got, wantJSON) {
			t.Fatalf("got  %s\nwant %s", got, wantJSON)
		}
		listed := must(db.List(Filter{Test: "t0", Host: "h0", Device: "d0"}))
		whole := must(Document(must(json.Marshal(want))).Summary())
		whole.names = nil
		whole.Failure = ""
		for i := range listed {
			listed[i].seq = 0
			listed[i].stamp = ""
		}
		if len(listed) != 1 || !reflect.DeepEqual(listed[0], whole) {
			t.Fatalf("got  %+v\nwant %+v", listed, whole)
		}
	}
	for i := range 12 {
		test := result.Test{
			Name:     fmt.Sprint("t", i%4),
			Settings: []result.Setting{{Name: "turn", Value: fmt.Sprint(i)}},
		}
		rec.AddHost(result.Host{Name: fmt.Sprint("h", i%3), Devices: []result.Device{{Name: fmt.Sprint("d", i)}}})
		rec.AddHost(result.Host{
			Name: "h0", Devices: []result.Device{{Name: "d0", Ports: []result.Port{{Number: min(i, 1)}}}},
		})
		rec.StartTest(test)
		rec.AddChecks(result.Check{Repeat: i, Verdict: result.Pass})
		rec.AddFindings(result.Finding{ID: fmt.Sprint(i)})
		rec.Run.Prechecks = append(rec.Run.Prechecks, result.Precheck{Name: test.Name})
		rec.Run.Faults = append(rec.Run.Faults, result.Fault{Host: test.Name})
		switch i {
		case 2:
			rec.AddHost(result.Host{Name: "h1", TCP: &result.TCP{CongestionControl: "bbr"}})
		case 3, 8:
			rec.AddFindings(result.Finding{
				ID: fmt.Sprint("first", i), Experiments: []result.Experiment{{Change: "qps"}},
			})
		case 5:
			rec.EndTest(result.Test{Name: "t3"}, result.Failed, errors.New("gone"))
		case 6, 7:
			rec.Run.Flows = rec.Run.Flows[3*i-17:] // as thinning does, by less and then by more than a point adds
		case 9:
			if err := saver.db.Remove(t.Context(), []string{rec.Run.ID}); err != nil {
				t.Fatal(err)
			}
		}
		rec.AddFabricPoint(
			result.Point{Test: test.Name, Fabric: &result.Fabric{}},
			[]result.Flow{{From: "a"}, {From: "b"}},
		)
		soFar := rec.Run.Unfinished()
		soFar.Status = result.Running
		check(soFar)
	}
	rec.Run.Findings = []result.Finding{}
	if err := saver.Finish(t.Context(), rec.Run); err != nil {
		t.Fatal(err)
	}
	check(rec.Run)
}

func TestAPointWritesOnlyWhatIsNew(t *testing.T) {
	rec := &result.Recorder{Run: result.New("")}
	for i := range 100 {
		saved := savedWhole(rec.Run)
		name := fmt.Sprint("t", i%50)
		rec.StartTest(result.Test{Name: name})
		rec.AddChecks(result.Check{Test: name})
		rec.AddFabricPoint(result.Point{Test: name, Fabric: &result.Fabric{}}, []result.Flow{{}})
		if gained := saved.updateTo(rec.Run); len(gained.items) != 3 || len(gained.part.Points) != 1 {
			t.Fatalf("point %d writes %+v", i, gained)
		}
	}
}
