package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/pattern"
	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

// twoRails is hosts n1 to n4, with two ports each.
func twoRails() (ranks []Rank) {
	for i := range 8 {
		device := spec.DeviceName{Name: fmt.Sprint("mlx5_", i%2)}
		ranks = append(ranks, Rank{Host: fmt.Sprint("n", i/2+1), Device: device, Rail: i % 2})
	}
	return ranks
}

func readFile(path string) (*Plan, error) {
	root, err := tree.Read(path, textfile.Suite)
	if err != nil {
		return nil, err
	}
	return Reader{Files: flowlist.Files{}}.Read(root, spec.Spec{})
}

// layOut reads a file of testdata after replacing old texts with new ones.
func layOut(t *testing.T, file string, tests []string, replacements ...string) (*Plan, []Case, error) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", file))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "plan.yml")
	err = os.WriteFile(path, []byte(strings.NewReplacer(replacements...).Replace(string(text))), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := readFile(path)
	if err == nil {
		err = plan.Select(tests)
	}
	if err != nil {
		return nil, nil, err
	}
	cases, err := plan.Lay(twoRails(), []int{0, 2, 4})
	return plan, cases, err
}

func pointsOf(w Workload) (words []string) {
	for _, p := range w.Points {
		words = append(
			words,
			spec.FormatBytes(p.Size)+"/"+spec.FormatBytes(p.Shape.Size)+"/"+spec.FormatBytes(p.MessageBytes),
		)
	}
	return words
}

func TestKeysightLists(t *testing.T) {
	plan, cases, err := layOut(t, "keysight.yml", nil)
	if err != nil || len(cases) != 1 {
		t.Fatal(cases, err)
	}
	w := cases[0][0]
	if want := []string{"3M/1M/1M", "12M/4M/4M"}; !slices.Equal(pointsOf(w), want) || w.MTU != 1024 {
		t.Errorf("size/share/message %v at MTU %d, want %v at 1024", pointsOf(w), w.MTU, want)
	}
	// 1000 and 17384 both fall on 50152, which the plan asks for itself. The default tos is DSCP 56 with ECN bits 01.
	want := map[pattern.Flow][]QP{
		{From: 0, To: 1}: {{11, 1000, 50153, 26<<2 | 1}, {12, 50152, 50152, 10<<2 | 1}},
		{From: 0, To: 2}: {{13, 17384, 50154, 225}, {14, 17384, 50154, 225}},
		{From: 1, To: 0}: {{TrafficClass: 46<<2 | 1}},
		{From: 2, To: 0}: {{TrafficClass: 225}},
	}
	if !reflect.DeepEqual(w.QPs, want) {
		t.Errorf("got %v, want %v", w.QPs, want)
	}
	if k := plan.Keysight; k.Checks != (Prechecks{PingMesh: true}) || k.Hosts[2].LinkGbps != 100 ||
		k.Hosts[2].PFCPriority != 2 ||
		!strings.HasPrefix(k.Notes[len(k.Notes)-1].Text, "chassis, license_check not applied") {
		t.Errorf("got %+v", k)
	}
}

func TestKeysightQPsPerFlow(t *testing.T) {
	// Three to six digits are KiB and more are MiB. A QP's share is 256M, and a message at most 128M.
	for buffer, message := range map[string]string{"4096": "4M", "99": "99", "100": "100K", "131072": "128M", "1000000": "128M", "64K": "64K", "4.096e3": "4M"} {
		_, cases, err := layOut(t, "keysight.yml", []string{"STRIPED"}, "bufferSize: 4096", "bufferSize: "+buffer)
		if err != nil {
			t.Fatal(err)
		}
		w := cases[0][0]
		if got := pointsOf(w)[0]; got != "3G/1G/"+message {
			t.Errorf("bufferSize %s gives %s, want messages of %s", buffer, got, message)
		}
		// Lists no longer apply, and scalars do.
		if out, back := w.QPs[pattern.Flow{From: 0, To: 1}], w.QPs[pattern.Flow{From: 1, To: 0}]; len(w.QPs) != 2 ||
			len(out) != 4 ||
			out[0] != (QP{Number: 101, TrafficClass: 106}) ||
			back[3] != (QP{Number: 108, TrafficClass: 46<<2 | 2}) {
			t.Errorf("got %v", w.QPs)
		}
		if w.MTU != 4096 || w.Pacing[0].Gap != 5*time.Microsecond || w.Pacing[1].Delay != 20*time.Millisecond {
			t.Errorf("MTU %d, pacing %v", w.MTU, w.Pacing)
		}
	}
}

func TestUnknownKeysightKeyIsNoted(t *testing.T) {
	plan, _, err := layOut(t, "keysight.yml", nil, "tos:", "toss:")
	if err != nil || !plan.Keysight.Notes[0].Suspect ||
		!strings.Contains(plan.Keysight.Notes[0].Text, `:44: toss: unknown key; the nearest is "tos"`) {
		t.Errorf("got %+v, %v", plan.Keysight.Notes, err)
	}
}

func TestPlacing(t *testing.T) {
	plan, _, _ := layOut(t, "keysight.yml", nil)
	for _, c := range []struct {
		ranks          int
		mappings, want string
	}{
		{8, "", "[0 2 4]"},
		{4, "", "[0 2 1]"},
		{8, "c=N1/mlx5_1 A=n4", "[6 2 1]"},
		{8, "A=n1/mlx5_7", "no active port"},
		{8, "A=n9", `no launched host; the nearest is "n1"`},
		{8, "D=n1", "no host of the plan"},
		{2, "", "plan.yml:6: hosts: the plan has 3 hosts, and the run only 2 ports"},
	} {
		places, err := plan.Keysight.Place(twoRails()[:c.ranks], strings.Fields(c.mappings))
		if got := fmt.Sprint(places, err); !strings.Contains(got, c.want) {
			t.Errorf("%d ranks, %q: got %s, want %s", c.ranks, c.mappings, got, c.want)
		}
	}
}

func TestNativePlan(t *testing.T) {
	for _, replacements := range [][]string{nil, {"\n", "\r\n", "version", "\ufeffVersion", "on_ranks", "On-Ranks", "8G", "'8 GiB'", "2x2x1", "[2, 2, 1]"}} {
		_, cases, err := layOut(t, "native.yml", nil, replacements...)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, workloads := range cases {
			var jobs []string
			for _, w := range workloads {
				jobs = append(jobs, fmt.Sprint(w.Name, w.Ranks, pointsOf(w), spec.QPs.Of(w.Spec), spec.DSCP.Of(w.Spec)))
			}
			got = append(got, strings.Join(jobs, " + "))
		}
		want := []string{
			"all-to-all qps=1[0 2 4 6 1 3 5 7] [1M/1M/256K 8G/8G/1M] 1 [26]",
			"all-to-all qps=4[0 2 4 6 1 3 5 7] [1M/1M/256K 8G/8G/1M] 4 [26]",
			"incast senders=1 streams=2[0 2] [1M/1M/1M] 2 [26]",
			"incast senders=3 streams=2[0 2 3 4] [1M/1M/1M] 2 [26]",
			"protected halo3d[0 1 2 3] [6400/6400/6400] 1 [26] + protected fft3d[4 5 6 7] [1M/1M/1M] 1 [8]",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for _, c := range [][4]string{
		{"keysight.yml", "remoteEndpoint: B", "remoteEndpoint: Bb", `:11: remoteEndpoint: there is no host "Bb"; the nearest is "B"`},
		{"keysight.yml", "[26, 10]", "[26]", ":14: dscp: uneven lists: 1 values for 2 QPs"},
		{"keysight.yml", "[13, 14]", "[13]", ":16: queuePairValues: uneven lists: 1 QPs here, and 2 on line 12"},
		{"keysight.yml", "step: 4", "step: 1", ":37: step: it multiplies the size, so 1 would never reach the end"},
		{"keysight.yml", "[B, C]", "[B, Z]", `:40: skip_flows: there is no host "Z"`},
		{"keysight.yml", "profile_name: sweep", "profile_name: swep", `:55: profile_name: there is no test profile "swep"; the nearest is "sweep"`},
		{"keysight.yml", "dscp: 46", "dscp: 64", `:23: dscp: "64" is not a whole number from 0 to 63`},
		{"keysight.yml", "- name: C", "- name: a", `:25: name: a second host is called "a"`},
		{"keysight.yml", "end: 50000000", "end: 5", ":34: test_profiles: start (3145728) is above end (5)"},
		{"keysight.yml", "ethernet_mtu: 1500", "ethernet_mtu: 9", ":38: ethernet_mtu:"},
		{"keysight.yml", "milliseconds", "weeks", ":51: delayUnit:"},
		{"native.yml", "2x2x1", "2x2x2", ":17: grid: 2x2x2 holds 8 ranks, and the job has 4"},
		{"native.yml", "n[1-2]", "n[4-5]", ":16: hosts: n5 is not among the launched hosts"},
		{"native.yml", "[1, 3]", "[8]", ":11: senders: 8 senders and a receiver need 9 ranks"},
		{"native.yml", "streams", "stremas", `:12: stremas: unknown key; the nearest is "streams"`},
		{"native.yml", "streams", "window", ":12: window: does not apply to a fabric test"},
		{"native.yml", "[1M, 8G]", "63", ":7: size: 63 bytes cannot be shared among 8 ranks"},
		{"native.yml", "- pattern: incast", "- name: incast", ":10: tests: pattern is needed"},
	} {
		if _, _, err := layOut(t, c[0], nil, c[1], c[2]); err == nil || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%s: got %v, want %q", c[2], err, c[3])
		}
	}
}

func TestAMatrixReadsAsInASuite(t *testing.T) {
	_, cases, err := layOut(t, "native.yml", nil, "qps: [1, 4]", "qps: [1, 4]\n      dscp: [default, 8]")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, workloads := range cases[:4] {
		got = append(got, fmt.Sprint(workloads[0].Name, spec.DSCP.Of(workloads[0].Spec)))
	}
	want := []string{
		"all-to-all qps=1 dscp=default[]",
		"all-to-all qps=1 dscp=8[8]",
		"all-to-all qps=4 dscp=default[]",
		"all-to-all qps=4 dscp=8[8]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	_, _, err = layOut(t, "native.yml", nil, "[1, 4]", "[4, 4]")
	if err == nil || !strings.Contains(err.Error(), "qps: 4 is listed twice") {
		t.Errorf("got %v", err)
	}
}
