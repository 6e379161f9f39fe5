package spec

import "testing"

func TestSpellingsOfAGPU(t *testing.T) {
	for text, want := range map[string]string{
		"3": "3", "1023": "1023", "Nearest": "nearest", "NONE": "none", "CUDA:1": "cuda:1", "rocm:nearest": "rocm:nearest",
		"0000:3b:00.0": "0000:3b:00.0", "00000000:3B:00.0": "0000:3b:00.0", "3b:00.0": "0000:3b:00.0",
		"3B:00": "0000:3b:00.0", "0:3b:00.0": "0000:3b:00.0", "0009:06:1f": "0009:06:1f.0", "10000:01:00.7": "10000:01:00.7",
		"pci@0000:18:00.0": "0000:18:00.0", "PCI:0000:18:00": "0000:18:00.0", "pci-0000:18:00.0": "0000:18:00.0",
		"rocm:05:00.1": "rocm:0000:05:00.1",
		// These are refused.
		"1024": "", "0:3": "", "3b:20.0": "", "3b:00.8": "", "3b": "", "cuda:": "", "cuda:none": "", "intel:0": "",
	} {
		parsed, err := Spec{}.Parse(RemoteGPU.Name, text)
		if (err != nil) != (want == "") || err == nil && RemoteGPU.Of(parsed) != want {
			t.Errorf("%q gives %q (%v), want %q", text, RemoteGPU.Of(parsed), err, want)
		}
	}
}
