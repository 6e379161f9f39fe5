package version

import (
	"runtime/debug"
	"testing"
)

func TestTheStampOutranksGosOwn(t *testing.T) {
	const commit, unfilled = "0123456789abcdef0123456789abcdef01234567", "$Format"
	own := []debug.BuildSetting{{Key: "vcs.revision", Value: "fedcba9876543210"}, {Key: "vcs.modified", Value: "true"}}
	for _, c := range []struct {
		stamp    string
		settings []debug.BuildSetting
		want     string
	}{
		{unfilled, nil, ""},
		{unfilled, own, "+fedcba987654.dirty"},
		{commit, own, "+0123456789ab"},
		{commit + ".dirty", nil, "+0123456789ab.dirty"},
		{"abc", nil, "+abc"},
	} {
		if got := describe(c.stamp, c.settings).String(); got != Release+c.want {
			t.Errorf("stamp %q with %v gives %s, want %s", c.stamp, c.settings, got, Release+c.want)
		}
	}
}
