//go:build !race

package endtoend

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stride/test/need"
)

// packet is what the kernel saw of a TCP segment with data.
type packet struct {
	at          time.Duration
	dscp, bytes int
}

// captured runs stride in a network namespace of its own, and gives the packets that crossed its loopback.
func captured(t *testing.T, args string) (packets []packet) {
	t.Helper()
	need.Root(t)
	ip := need.Program(t, "ip")
	thisHost(t)
	runtime.LockOSThread() // for good, so that the thread ends with the test
	if unix.Unshare(unix.CLONE_NEWNET) != nil {
		need.Missing(t, "the right to make namespaces")
	}
	ipv4 := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(ipv4))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(socket) }()
	if err := errors.Join(
		exec.Command(ip, "link", "set", "lo", "up").Run(),
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 256<<20),
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1),
	); err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(
		t.Context(),
		"sh",
		"-c",
		"exec stride fabric run --launch local -d soft0 --no-save "+args,
	)
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s%v", out, err)
	}
	header := make([]byte, 40)
	control := make([]byte, 64)
	furthest := map[uint32]uint32{}
	for {
		length, _, _, _, err := unix.Recvmsg(socket, header, control, unix.MSG_TRUNC)
		if err != nil {
			return packets
		}
		stamp := control[unix.CmsgLen(0):]
		seconds := binary.NativeEndian.Uint64(stamp)
		at := time.Duration(seconds*1e9 + binary.NativeEndian.Uint64(stamp[8:]))
		const ipHeader = 20
		// A busy machine makes TCP send again, so only the bytes past a connection's furthest count.
		ports := binary.BigEndian.Uint32(header[ipHeader:])
		sequence := binary.BigEndian.Uint32(header[ipHeader+4:])
		end := sequence + uint32(length-ipHeader-4*int(header[ipHeader+12]>>4))
		if _, known := furthest[ports]; !known {
			furthest[ports] = sequence
		}
		if fresh := int32(end - furthest[ports]); fresh > 0 {
			furthest[ports] = end
			packets = append(packets, packet{at: at, dscp: int(header[1] >> 2), bytes: int(fresh)})
		}
	}
}

const (
	wireSize   = 512 << 10
	wirePasses = 2
	// wireSlack is more than framing adds to a pass.
	wireSlack = wireSize / 16
)

// passTimes holds a time for each class and pass.
type passTimes [64][wirePasses]time.Duration

// passesOf finds each class's passes, and the end of the warm-up. A pass lasts from the packet that is surely
// past the last pass, to that with its last payload. Framing can only make it seem to end sooner.
func passesOf(packets []packet, warmUp int) (began, ended passTimes, total [64]int, warmed time.Duration) {
	for _, p := range packets {
		if p.dscp != 0 && total[p.dscp] < warmUp {
			warmed = p.at
		}
		total[p.dscp] += p.bytes
		for pass := range wirePasses {
			if began[p.dscp][pass] == 0 && total[p.dscp] > warmUp+pass*wireSize+(pass+1)*wireSlack {
				began[p.dscp][pass] = p.at
			}
			if ended[p.dscp][pass] == 0 && total[p.dscp] >= warmUp+(pass+1)*wireSize {
				ended[p.dscp][pass] = p.at
			}
		}
	}
	return began, ended, total, warmed
}

// Each flow has a class of its own, by which its packets are known.
func TestClassesWaitsAndStartTimesHoldOnTheWire(t *testing.T) {
	const size, message, passes, slack = wireSize, 4096, wirePasses, wireSlack
	list := savedAs(t, "flows.csv", `id,from,to,bytes,class,start,after,pause
others,2,3,512K,13,,late,
late,0,1,512K,10,150ms,,
received,1,2,512K,11,,late,
sent,0,3,512K,12,,late,
all,3,1,512K,14,,others received sent,50ms
free,2,3,512K,15,,,
`)
	const late, received, sent, others, all, free = 10, 11, 12, 13, 14, 15
	for _, options := range []string{"", "--verify", "-q 3"} {
		t.Run(options, func(t *testing.T) {
			warmUp := message
			if strings.Contains(options, "-q") {
				warmUp *= 3
			}
			packets := captured(t, fmt.Sprintf("%s --message-size %d -n %d %s", list, message, passes, options))
			began, ended, total, warmed := passesOf(packets, warmUp)
			for dscp := late; dscp <= free; dscp++ {
				if total[dscp] < passes*size || total[dscp] > warmUp+passes*(size+slack) {
					t.Fatalf("the class %d carried %d bytes", dscp, total[dscp])
				}
			}
			for pass := range passes {
				for _, wait := range [][2]int{{others, late}, {received, late}, {sent, late}, {all, others}, {all, received}, {all, sent}} {
					if began[wait[0]][pass] <= ended[wait[1]][pass] {
						t.Errorf("pass %d: the class %d began before %d had ended", pass, wait[0], wait[1])
					}
				}
				if paused := began[all][pass] - ended[others][pass]; paused < 50*time.Millisecond {
					t.Errorf("pass %d: the pause lasted %v", pass, paused)
				}
			}
			if began[late][0]-warmed < 150*time.Millisecond || began[late][1]-ended[all][0] < 150*time.Millisecond {
				t.Errorf(
					"the late flow began at %v, after the warm-up at %v and a pass until %v",
					began[late],
					warmed,
					ended[all][0],
				)
			}
			if began[free][1] <= ended[all][0] {
				t.Error("a pass began before the last had ended")
			}
		})
	}
}

// savedAs gives the path of a new file in a folder of its own.
func savedAs(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
