package endtoend

import (
	"os"
	"path/filepath"
	"testing"
)

func TestStorageNamesTheClientThatLacksTheFolder(t *testing.T) {
	here := thisHost(t)
	dir, stride := scratchUser(t)
	const token = "env STRIDE_TOKEN=0123456789abcdef0123456789abcdef "
	onThree := func(command string) outcome {
		coordinator := start(t, here, token+"%s %s --listen 127.0.0.1 --format json", stride, command)
		address := coordinator.await(`--coordinator (\S+) --rank`)[1]
		const agent = "env -C %s/%d stride fabric agent --coordinator %s --rank %[2]d --name h%[2]d"
		for rank := range 3 {
			start(t, here, token+agent, dir, rank, address)
		}
		return coordinator.wait()
	}
	mkdir := func(folders ...string) {
		for _, folder := range folders {
			if err := os.MkdirAll(filepath.Join(dir, folder), 0o700); err != nil {
				t.Fatal(err)
			}
		}
	}
	// The folder is relative, so each agent has its own.
	mkdir("0/data", "1", "2/data")
	onThree("gds bench data --file-size 1M -s 4K -n 3 --launch manual --ranks 3").
		expect(1, `1 of 3 clients failed \(h1\); h1: data: no such file`)
	mkdir("1/data")
	run := onThree("history rerun").expect(0).document()
	if len(run.Points) != 1 || run.Tests[0].Name != "gds sequential read, host, 3 clients" ||
		run.Points[0].Latency.Samples != 9 || run.Points[0].Parts[1].Name != "h1" {
		t.Errorf("got %+v and %+v", run.Tests, run.Points)
	}
}
