package hostlist

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/test/need"
)

var lists = map[string]string{
	"gpu[008-011,20]":       "gpu008 gpu009 gpu010 gpu011 gpu20",
	"a,n[9-11],login":       "a n9 n10 n11 login",
	"r[1-2]n[01-02]":        "r1n01 r1n02 r2n01 r2n02",
	"10.0.0.[1-2],n,n1,n01": "10.0.0.1 10.0.0.2 n n1 n01",
}

func TestExpandAndCompress(t *testing.T) {
	for list, want := range lists {
		hosts, err := Expand(list)
		if got := strings.Join(hosts, " "); got != want || err != nil {
			t.Errorf("%s: got %q, %v", list, got, err)
		}
		again, _ := Expand(Compress(hosts))
		slices.Sort(hosts)
		if !slices.Equal(hosts, slices.Sorted(slices.Values(again))) {
			t.Errorf("%s came back from %s as %v", list, Compress(hosts), again)
		}
	}
	if got := Compress([]string{"n10", "n9", "gpu003", "n9", "n7"}); got != "gpu003,n[7,9-10]" {
		t.Errorf("got %s", got)
	}
}

func TestSlurmReadsWhatCompressWrites(t *testing.T) {
	need.Program(t, "scontrol")
	config := filepath.Join(t.TempDir(), "slurm.conf")
	if err := os.WriteFile(config, []byte("ClusterName=c\nSlurmctldHost=localhost\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SLURM_CONF", config)
	for _, names := range lists {
		hosts := strings.Fields(names)
		out, err := exec.Command("scontrol", "show", "hostnames", Compress(hosts)).Output()
		got := slices.Sorted(strings.FieldsSeq(string(out)))
		if err != nil || !slices.Equal(got, slices.Sorted(slices.Values(hosts))) {
			t.Errorf("Slurm read %s as %v, %v", Compress(hosts), got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for list, want := range map[string]string{
		"n[1-4000000000]":   "limit of 16384",
		"n[5-1]":            "rising range",
		"n[1-2":             "closing bracket",
		"-oProxyCommand=id": "not a host name",
		"a;b":               "not a host name",
		",,":                "names no host",
	} {
		if _, err := Expand(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", list, err, want)
		}
	}
}

// Messages and results name hosts by Compress, and a rerun reads them back.
func FuzzHosts(f *testing.F) {
	for list := range lists {
		f.Add(list)
	}
	f.Add("me@n[08:12:2]-ib fd00::[9-10]")
	f.Add("# rack 1\nn1 slots=8\n\n\"n2\":4,\ngpu[01:05:2]:8, gpu9\nfd00::1")
	f.Add("n1,192.0.2.1\nn2,192.0.2.2\n")
	f.Fuzz(func(t *testing.T, list string) {
		checkHostFile(t, list)
		hosts, err := Expand(list)
		if err != nil {
			return
		}
		again, err := Expand(Compress(hosts))
		slices.Sort(hosts)
		slices.Sort(again)
		if !slices.Equal(hosts, again) {
			t.Fatalf("%q came back from %q as %q: %v", hosts, Compress(hosts), again, err)
		}
		if i := slices.IndexFunc(hosts, func(host string) bool { return host[0] == '-' }); i >= 0 {
			t.Fatalf("a launcher would take %q for an option", hosts[i])
		}
	})
}
