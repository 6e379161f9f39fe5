//go:build cgo

package compat

import (
	"fmt"
	"slices"
	"testing"

	"stride/internal/result"
	"stride/test/calnic"
)

func TestSavedTuning(t *testing.T) {
	fromEachRelease(t, func(t *testing.T, u *user) {
		u.env = append(u.env, calnic.New(t).Host("POSE=connectx6", "FIRMWARE=20.39.1002").Env()...)
		saved := decode[struct {
			Tunings []struct{ Settings map[string]any }
		}](u.read("tunings.json")).Tunings[0].Settings
		used := decode[result.Run](u.stride("write bw --loopback -s 64 -n 1000 --warm-up 0 --tuned --format json")).Tests[0].Settings
		for name, value := range saved {
			if !slices.ContainsFunc(used, func(s result.Setting) bool {
				return s.Name == name && s.Value == fmt.Sprint(value) && s.Source == result.FromTuned
			}) {
				t.Errorf("%s %v was saved, and the test used %+v", name, value, used)
			}
		}
	})
}
