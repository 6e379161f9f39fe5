package leafspine

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"stride/internal/result"
)

// Scan is what stride fabric scan said of a fabric, in the script's own names.
type Scan struct {
	Run      *result.Run
	ExitCode int
	// Blamed holds, in order, what each fault blames: node3, leaf2-spine1, spine1 or paths(leaf2).
	// Any other fault is given as stride words it.
	Blamed      []string
	FailedHosts string
	// Took leaves out the building of the fabric.
	Took time.Duration
}

// ScanArguments is the program for Command or ForTest that scans so many hosts. ReadScan runs that command.
func ScanArguments(stride, dir string, hosts int, flags ...string) []string {
	const timed = `began=$(date +%s%N); "$@"; code=$?; echo $(($(date +%s%N) - began)) >"$0/took"; exit $code`
	return append([]string{
		"sh", "-c", timed, dir, stride, "fabric", "scan", "--hosts", fmt.Sprintf("node[1-%d]", hosts), "-d", "soft0",
		"--no-save", "--format", "json", "--failed-hosts", filepath.Join(dir, "failed"),
	}, flags...)
}

// Scan builds the fabric, and scans it with no tuning flags. It keeps its files in dir.
func (f Fabric) Scan(ctx context.Context, stride, dir string, hosts int) (Scan, error) {
	command, err := f.Command(ctx, dir, ScanArguments(stride, dir, hosts)...)
	if err != nil {
		return Scan{}, err
	}
	return ReadScan(command, dir)
}

// ReadScan runs a command with ScanArguments. A scan that gives no verdict is an error.
func ReadScan(command *exec.Cmd, dir string) (Scan, error) {
	var messages bytes.Buffer
	command.Stderr = &messages
	document, err := command.Output()
	scan := Scan{Run: new(result.Run), ExitCode: command.ProcessState.ExitCode()}
	if scan.ExitCode != 0 && scan.ExitCode != 3 {
		return scan, fmt.Errorf("%w: %s", err, &messages)
	}
	if err := json.Unmarshal(document, scan.Run); err != nil {
		return scan, err
	}
	for _, fault := range scan.Run.Faults {
		scan.Blamed = append(scan.Blamed, blamed(fault, scan.Run.Scan.Topology))
	}
	slices.Sort(scan.Blamed)
	failed, err := os.ReadFile(filepath.Join(dir, "failed"))
	if err != nil {
		return scan, err
	}
	scan.FailedHosts = strings.TrimSpace(string(failed))
	took, err := os.ReadFile(filepath.Join(dir, "took"))
	if err != nil {
		return scan, err
	}
	_, err = fmt.Sscan(string(took), (*int64)(&scan.Took))
	return scan, err
}

func blamed(fault result.Fault, topology *result.Topology) string {
	name := fault.Blames.Name
	switch {
	case fault.BlamesHost():
		return fault.Host
	case strings.HasPrefix(name, "the paths out of "), strings.HasPrefix(name, "the paths into "):
		return "paths(" + switchWith(fault.Blames.Addresses) + ")"
	case topology == nil || fault.Candidates != nil:
		return name
	}
	switches := map[string]string{}
	for _, one := range topology.Switches {
		switches[one.Name] = switchWith(one.Addresses)
	}
	for _, cable := range topology.Cables {
		if cable.Name == name {
			ends := []string{switches[cable.A.Switch], switches[cable.B.Switch]}
			slices.Sort(ends)
			return strings.Join(ends, "-")
		}
	}
	if switches[name] != "" {
		return switches[name]
	}
	return name
}

// Blames gives what a monitor's fault blames, as Scan.Blamed does. It goes by the fault's own addresses.
func Blames(fault result.Fault) string {
	isOnePart := fault.Candidates == nil && !strings.HasPrefix(fault.Blames.Name, "the paths")
	if switches := switchWith(fault.Blames.Addresses); isOnePart && switches != "" && !fault.BlamesHost() {
		return strings.ReplaceAll(switches, "+", "-")
	}
	return blamed(fault, nil)
}

// switchWith names the switch that has some IPv4 addresses. If they are several switches', it names them all.
func switchWith(addresses []string) string {
	var names []string
	for _, text := range addresses {
		text, _, _ = strings.Cut(text, "/")
		address, err := netip.ParseAddr(text)
		if err != nil || !address.Is4() {
			continue
		}
		switch octets := address.As4(); {
		case octets[1] == 4:
			names = append(names, fmt.Sprint([]string{"", "leaf", "spine"}[octets[2]], octets[3]))
		case octets[1] == 2 && octets[3]%2 == 1:
			names = append(names, fmt.Sprint("spine", octets[3]/2))
		default:
			names = append(names, fmt.Sprint("leaf", octets[2]))
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), "+")
}
