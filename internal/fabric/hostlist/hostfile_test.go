package hostlist

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestHostFiles(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff# rack 1\r\nn1 slots=8 max_slots=8\r\n\r\nN1\r\n  n2:4 # spare\r\nm[1-2], k\r\nfd00::1": "n1 n2 m1 m2 k fd00::1",

		"n1\nMy cluster\n":                   `:2: "My cluster" has several words`,
		"# none\n":                           "names no host",
		"gpu[01:03]\nlogin1\n":               "gpu01 gpu02 gpu03 login1",
		"gpu[01:05:2]:8\n":                   "gpu01 gpu03 gpu05",
		"n1:2,n2:2\nn3 ansible_host=fd00::1": "n1 n2 n3",
		"\"n1\"\n\"n2\",\n":                  "n1 n2",
		"n1,n2\nn3,n4\n":                     "n1 n2 n3 n4",
		"client\nserver\n":                   "client server",
		"hostname,ip\nn1,192.0.2.1\n":        `:1: "hostname,ip" is a header`,
		"# mine\nHost Name\nn1\n":            `:2: "Host Name" is a header`,
		"NODELIST\nn[1-2]\n":                 `:1: "NODELIST" is a header`,
		"[gpus]\nn1\n":                       `:1: "[gpus]" is a header`,
		"Asset,Mgmt\nn1,192.0.2.1\n":         `:1: "Asset,Mgmt" looks like a row`,
		"n1,192.0.2.1\nn2,192.0.2.2\n":       `:1: "n1,192.0.2.1" looks like a row`,
		"n1,8\n":                             `:1: "8" is a number`,
		"n[1-2] spare\n":                     "several words",
		"n1:eth0\n":                          "what follows the colon",
		"n[a:f]\n":                           "not a number or a rising range",
	} {
		path := filepath.Join(t.TempDir(), "hosts")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		hosts, err := ReadFile(path)
		if err == nil && strings.Join(hosts, " ") != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v", text, hosts, err)
		}
	}
}

func TestTheLimitOfHosts(t *testing.T) {
	for list, fits := range map[string]bool{
		"n[1-16384]": true, "n[1-16385]": false, "r[1-128]n[1-128]": true, "r[1-99999]n[1-99999]x[1-99999]y[1-99999]": false,
		strings.Repeat("n[1-16384],", 16): true, strings.Repeat("n[1-16384],", 17): false,
	} {
		if _, err := Expand(list); (err == nil) != fits {
			t.Errorf("%.50s: got %v", list, err)
		}
	}
}

func checkHostFile(t *testing.T, text string) {
	hosts, err := parseFile("hosts", text)
	commented, _ := parseFile("hosts", "# n0\n"+strings.ReplaceAll(text, "\n", " # n0, spare\n\n"))
	if !slices.Equal(hosts, commented) {
		t.Fatalf("comments and blank lines turned %q into %q", hosts, commented)
	}
	if err != nil {
		return
	}
	if again, err := Expand(InOrder(hosts)); !slices.Equal(hosts, again) {
		t.Fatalf("%q came back from --hosts as %q: %v", hosts, again, err)
	}
}
