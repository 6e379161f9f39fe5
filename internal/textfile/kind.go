package textfile

import "fmt"

// Kind is a kind of input file, with limits that fit it. docs/commands.md lists them.
type Kind struct {
	// Name completes "the limit for".
	Name     string
	MaxBytes int
	// MaxItems bounds the keys and list items of a YAML or JSON file, and with them the memory for its tree.
	MaxItems int
}

// The kinds.
var (
	Token    = Kind{Name: "a token file", MaxBytes: 16 << 10}
	Template = Kind{Name: "a template", MaxBytes: 1 << 20}
	CUFile   = Kind{Name: "a cufile.json", MaxBytes: 1 << 20}
	Baseline = Kind{Name: "a baseline", MaxBytes: 256 << 10, MaxItems: 20_000}
	HostFile = Kind{Name: "a host file", MaxBytes: 4 << 20}
	Tunings  = Kind{Name: "a file of tunings", MaxBytes: 4 << 20, MaxItems: 200_000}
	// Every pod of a run holds a copy.
	PodTemplate = Kind{Name: "a pod template", MaxBytes: 64 << 10, MaxItems: 10_000}
	// A suite may spell out lists of 65,536 flow labels, at 400 KiB each.
	Suite    = Kind{Name: "a suite or plan", MaxBytes: 16 << 20, MaxItems: 350_000}
	FlowList = Kind{Name: "a flow list", MaxBytes: 256 << 20}
	Log      = Kind{Name: "a log", MaxBytes: 32 << 20}
	Result   = Kind{Name: "a file of results", MaxBytes: 64 << 20, MaxItems: 4 << 20}
	// The forwarding tables of 4,096 hosts take about 100 MiB as dump_fts prints them.
	Topology = Kind{Name: "a topology file", MaxBytes: 256 << 20}
	Cabling  = Kind{Name: "a Slurm or Graphviz topology", MaxBytes: 16 << 20, MaxItems: 350_000}
)

// CheckSize refuses a file of that many bytes if it is past the limit. The error calls it name.
func (k Kind) CheckSize(name string, bytes int64) error {
	if bytes <= int64(k.MaxBytes) {
		return nil
	}
	limit := fmt.Sprintf("%d MiB", k.MaxBytes>>20)
	if k.MaxBytes < 1<<20 {
		limit = fmt.Sprintf("%d KiB", k.MaxBytes>>10)
	}
	return &Error{File: name, Err: fmt.Errorf("larger than the limit of %s for %s", limit, k.Name)}
}
