package spec_test

import (
	"slices"
	"strings"
	"testing"

	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func TestAMixHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"4K=70,64K=25,1M=5":          "4K=70,64K=25,1M=5",
		"1mib:5%, 4096 : 70%,64k=25": "4K=70,64K=25,1M=5",
		"4K=0.7,64K=0.25,1M=.05":     "4K=70,64K=25,1M=5",
		"8,16":                       "8=50,16=50",
		"8=20,16=40":                 "8=1,16=2",
		"8=99.9,16=0.1":              "8=999,16=1",
		"8=99999,16=1":               "8=99999,16=1",
		"8=100000,16=1":              "the limit is 100000",
		"4K":                         "one size is --size",
		"4K=1,4096=2":                "4K is listed twice",
		"4K=0,8K=1":                  "weight above 0",
		"4K=-1,8K=1":                 "weight above 0",
		"4K:64K,1M":                  "weight above 0",
		"0=1,8=1":                    "a size from 1 to 2G",
		"8=1,":                       "a size from 1 to 2G",
	} {
		s, err := spec.Spec{}.Parse(spec.SizeMix.Name, text)
		if err == nil && spec.SizeMix.Text(s) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want %q", text, spec.SizeMix.Text(s), err, want)
		}
	}
}

func TestAMixIsMeasuredAsItsMean(t *testing.T) {
	s := spectest.Of(t, "size-mix=10=1,15=2") // 40 bytes in 3 messages
	if !slices.Equal(s.Sizes(), []uint64{13}) || !slices.Equal(s.MessageSizes(), []uint64{10, 15}) {
		t.Errorf("got %v and %v", s.Sizes(), s.MessageSizes())
	}
	if over := s.Merge(spectest.Of(t, "size=8")); spec.SizeMix.In(over) {
		t.Error("a size does not displace a mix")
	}
}

func TestShapesThatMeanNothingAreRefused(t *testing.T) {
	for options, want := range map[string]string{
		"verb=write size=8 size-mix=8,16":       "--size: cannot be combined with --size-mix",
		"verb=atomic size-mix=8,16":             "--size-mix: applies only to send, write and read",
		"verb=write random-offsets=on":          "needs a --working-set",
		"verb=write threads=3 regions=2":        "use at least 3",
		"verb=write threads=3 regions=3":        "",
		"verb=write burst=4":                    "--rate",
		"verb=send rx-depth=4 recv-post-list=5": "use 1 to 4",
		"verb=send rx-depth=4 recv-post-list=4": "",
	} {
		err := spectest.Of(t, "measure=bw "+options).Validate()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
}
