package spec

import (
	"encoding/json"
	"slices"
	"testing"
)

func FuzzPathsSurviveAMessage(f *testing.F) {
	for _, path := range []string{"/mnt/a,b", " edges ", `back\x2cslash`, "not\xffutf-8", "wide\u00a0", "line\nend"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		_, _ = Spec{}.Parse(Dir.Name, path)
		want := []string{path, path}
		text, _ := json.Marshal(Dir.Set(Spec{}, want))
		var read Spec
		if err := json.Unmarshal(text, &read); path != "" && (err != nil || !slices.Equal(Dir.Of(read), want)) {
			t.Errorf("%q came back as %q, %v", path, Dir.Of(read), err)
		}
	})
}

func TestListsOfGPUs(t *testing.T) {
	for text, want := range map[string]string{"2": "2", "0-2, 5": "0,1,2,5", "2-1": "", "0,": "", "0-64": ""} {
		s, err := Spec{}.Parse(GPU.Name, text)
		if (err != nil) != (want == "") ||
			err == nil && (GPU.Of(s) != want || (CheckOneGPU(s) == nil) != (text == "2")) {
			t.Errorf("%s: got %q, %v", text, GPU.Of(s), err)
		}
	}
}
