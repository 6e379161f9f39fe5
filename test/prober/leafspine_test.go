package prober_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"stride/internal/fabric"
	"stride/internal/flow"
	"stride/internal/launch"
	"stride/test/leafspine"
)

// twoLeaves has node1 and node2 on a leaf each, with two spines between them.
var twoLeaves = leafspine.Fabric{Shape: "LEAVES=2 PER_LEAF=1 RATE=100 UPLINK=200"}

func startOnFabric(t *testing.T, options string) *fabric.Prober {
	t.Helper()
	return start(t, launch.SSH, []string{"node1", "node2"}, "device=soft0 "+options, 100*time.Millisecond)
}

func run(t *testing.T, words ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), words[0], words[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", words, err, output)
	}
	return string(output)
}

// spineOf asks a leaf's kernel where it sends a header.
func spineOf(t *testing.T, leaf int, h flow.Header) string {
	t.Helper()
	const query = "ip -n leaf%d route get %s from %s iif br0 ipproto tcp sport %d dport %d"
	answer := run(t, strings.Fields(fmt.Sprintf(query,
		leaf, h.Destination.Addr(), h.Source.Addr(), h.Source.Port(), h.Destination.Port()))...)
	_, rest, _ := strings.Cut(answer, " dev ")
	return strings.Fields(rest)[0]
}

// keyOver finds a key from node1 to node2 that goes there and comes back over a spine.
func keyOver(t *testing.T, p interface{ Header(flow.Key) flow.Header }, spine string) flow.Key {
	t.Helper()
	for _, key := range variants(0, 1, 200) {
		if h := p.Header(key); spineOf(t, 1, h) == spine && spineOf(t, 2, h.Back()) == spine {
			return key
		}
	}
	t.Fatalf("no key goes both ways over %s", spine)
	return flow.Key{}
}

// bytesTo counts what leaf1 has sent to a spine.
func bytesTo(t *testing.T, spine string) int {
	t.Helper()
	var links []struct {
		Stats64 struct{ TX struct{ Bytes int } }
	}
	if err := json.Unmarshal(
		[]byte(run(t, "ip", "-n", "leaf1", "-j", "-s", "link", "show", spine)),
		&links,
	); err != nil {
		t.Fatal(err)
	}
	return links[0].Stats64.TX.Bytes
}

func TestARetestAndAReplayCrossTheSameUplink(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a fabric")
	}
	if !twoLeaves.Inside(t) {
		return
	}
	self, _ := os.Executable()
	bin := t.TempDir()
	if err := os.Symlink(self, filepath.Join(bin, "stride")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	crosses := func(spine, other string, do func()) {
		t.Helper()
		onSpine := bytesTo(t, spine)
		onOther := bytesTo(t, other)
		do()
		onSpine = bytesTo(t, spine) - onSpine
		onOther = bytesTo(t, other) - onOther
		if onSpine < 64<<10 || onOther > 8<<10 {
			t.Errorf("%d bytes crossed %s, and %d crossed %s", onSpine, spine, onOther, other)
		}
	}
	p := startOnFabric(t, "timeout=20s")
	others := map[string]string{"spine1": "spine2", "spine2": "spine1"}
	replays := map[string]string{}
	for spine, other := range others {
		key := keyOver(t, p, spine)
		replays[spine] = p.Replay(key)
		for range 3 {
			crosses(spine, other, func() { measure(t, p, flow.Stream, key) })
		}
	}
	p.Cluster.Close()
	for spine, other := range others {
		for range 3 {
			crosses(spine, other, func() { run(t, "sh", "-c", replays[spine]+" -n 4 --warm-up 0 --no-save") })
		}
	}
}

func TestLossAndDeadPathsShowOnTheirOwnKeys(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a fabric")
	}
	if !twoLeaves.Inside(t) {
		return
	}
	p := startOnFabric(t, "timeout=20s")
	over := keyOver(t, p, "spine1")
	beside := keyOver(t, p, "spine2")

	run(t, "leafspine", "set", "loss:leaf1-spine1:5")
	var lossy flow.Loss
	for lossy.Packets < 500 {
		loss := measure(t, p, flow.Stream, over)[0].Loss
		lossy.Packets += loss.Packets
		lossy.Resends += loss.Resends
	}
	clean := measure(t, p, flow.Stream, beside)[0].Loss
	if lossy.Share() < 0.01 || lossy.Share() > 0.15 || clean.Resends > 0 {
		t.Errorf("a loss of 5%% shows as %+v, and none as %+v", lossy, clean)
	}

	p.Cluster.Close()
	p = startOnFabric(t, "timeout=2s")
	run(t, "leafspine", "set", "loss:leaf1-spine1:100")
	samples := probe(t, p, flow.Stream, over, beside)
	if dead := samples[0]; dead.Err == nil || dead.Err.Cause != flow.Unreachable || dead.Header != p.Header(over) {
		t.Errorf("a dead path gave %+v", dead)
	}
	if samples[1].Err != nil {
		t.Errorf("the path beside it failed: %v", samples[1].Err)
	}
	run(t, "leafspine", "set")
	measure(t, p, flow.Quick, over)
}
