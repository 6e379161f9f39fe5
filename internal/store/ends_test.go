package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func logOfEnd(t *testing.T, greeting string, local, remote, gbps int) string {
	return fileWith(
		t,
		fmt.Sprintf("%s\nSend BW Test\n local address: LID 1 QPN %d PSN 7\n remote address: LID 1 QPN %d PSN 7\n"+
			"#bytes #iterations BW average[Gb/sec]\n65536 1000 %d.000\n", greeting, local, remote, gbps),
	)
}

func TestTheEndsOfATestAreOneRunInAnyOrder(t *testing.T) {
	files := map[string]string{
		"client": logOfEnd(t, "", 1, 2, 90), "server": logOfEnd(t, "* Waiting for client to connect... *", 2, 1, 91),
	}
	for imports, want := range map[string]string{
		"client=a server=a": "a 90", "server=a client=a": "a 90", "server=a client= server=a": "a 90",
		"server= client=": " 90", "server=a client=b": "b 90, a 91",
	} {
		db := created(t)
		for step := range strings.FieldsSeq(imports) {
			end, label, _ := strings.Cut(step, "=")
			if _, _, err := db.Import(t.Context(), must(ReadFile(files[end], time.Unix(1e9, 0))), label); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		for _, listed := range must(db.List(Filter{})) {
			run := must(must(db.Load(listed.ID)).Run())
			got = append(got, fmt.Sprint(run.Label, " ", run.Points[0].BandwidthGbps))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %q, want %q", imports, got, want)
		}
	}
	silent := fileWith(t, "* Waiting for client to connect... *\nRDMA_Read Latency Test\n")
	documents := must(ReadFiles([]string{files["server"], silent, files["client"]}, time.Time{}))
	if len(documents) != 1 || must(documents[0].Run()).Points[0].BandwidthGbps != 90 {
		t.Errorf("read together: %s", documents)
	}
}

func TestADateIsReadOrRefusedOnItsLine(t *testing.T) {
	for _, form := range []string{
		"{\n\"schema\": \"stride.result/1\",\n\"id\": \"a\",\n\"started\": %s\n}",
		"schema: stride.result/1\nid: a\nstatus: ok\nstarted: %s\n",
	} {
		for _, date := range []string{
			"2025-03-01 14:00:00Z", "2025-03-01 15:00:00+01:00", "2025-03-01 15:00:00.000 +0100", "2025-03-01 09:00:00-05",
			"2025-03-01 14:00:00 UTC", "2025-03-01t14:00z", "2025/03/01 14:00:00Z",
		} {
			documents, err := ReadFile(fileWith(t, fmt.Sprintf(form, `"`+date+`"`)), time.Time{})
			if err != nil || stamp(must(documents[0].Summary()).Started) != "2025-03-01T14:00:00.000Z" {
				t.Errorf("%s: got %s, %v", date, documents, err)
			}
		}
		for _, value := range []string{`"2025-03-01 14:00:00"`, `"01/03/2025"`, `1740837600`, `""`, `"a"`, `"2025-02-30T14:00:00Z"`} {
			_, err := ReadFile(fileWith(t, fmt.Sprintf(form, value)), time.Time{})
			if err == nil || !strings.Contains(err.Error(), "f:4: started: "+value) ||
				!strings.Contains(err.Error(), "write it as") {
				t.Errorf("%s: got %v", value, err)
			}
		}
	}
}
