package cli

import (
	"strings"
	"testing"
)

func TestARecordedCommandKeepsNoSecret(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	t.Setenv("STRIDE_TOKEN", "0123456789abcdef\n")
	for typed, want := range map[string]string{
		"write bw node2 -s 64K --verify=false":             "write bw node2 -s 64K --verify=false",
		"--launch-arg --export=KEY=1 --hosts a":            "--launch-arg (withheld) --hosts a",
		"--launch-arg=-oProxyCommand=x --token-file abc":   "--launch-arg=(withheld) --token-file (withheld)",
		"--label x0123456789abcdef --token-file=/t":        "--label (withheld) --token-file=(withheld)",
		"/home/me --out=/home/me/a.json /home/meadow/plan": "~ --out=~/a.json /home/meadow/plan",
	} {
		if got := strings.Join(recordedCommand(strings.Fields(typed)), " "); got != "stride "+want {
			t.Errorf("%s is recorded as %s", typed, got)
		}
	}
}
