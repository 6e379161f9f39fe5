package perftest

import (
	"fmt"
	"strings"

	"stride/internal/spec"
)

// flag is one of perftest's options.
type flag struct {
	name     string
	short    byte
	argument bool
	help     string
	// option, if set, takes the flag's value as it stands. Other flags are read by name.
	option *spec.Option
	// refusal, if set, says why stride cannot honour the flag.
	refusal string
}

const (
	noFeature = "stride has no such feature"
	noRawWire = "stride sends no raw Ethernet"
	hasOwnWay = "stride places threads and buffers near the NIC; narrow that with taskset or numactl"
)

// flags holds every name that perftest knows, so that a prefix is unique here only if it is there.
var flags = []flag{
	{name: "ib-dev", short: 'd', argument: true, option: spec.Device.Option, help: "device (default: the first)"},
	{name: "ib-port", short: 'i', argument: true, option: spec.Port.Option, help: "port of the device (default 1)"},
	{name: "port", short: 'p', argument: true, help: "control port (default 18515)"},
	{
		name: "size", short: 's', argument: true, option: spec.Size.Option,
		help: "message size (default 65536 for bandwidth, 2 for latency)",
	},
	{name: "all", short: 'a', help: "every size from 2 to 2^23"},
	{
		name: "iters", short: 'n', argument: true, option: spec.Count.Option,
		help: "messages per QP (default 5000 for ib_write_bw, else 1000)",
	},
	{name: "duration", short: 'D', argument: true, help: "run for so many seconds"},
	{name: "margin", short: 'f', argument: true, help: "seconds left out at each end of -D (default: a quarter)"},
	{name: "qp", short: 'q', argument: true, option: spec.QPs.Option, help: "number of QPs (default 1)"},
	{
		name: "tx-depth", short: 't', argument: true, option: spec.TxDepth.Option,
		help: "sends in flight per QP (default 128)",
	},
	{
		name: "rx-depth", short: 'r', argument: true, option: spec.RxDepth.Option,
		help: "receives posted per QP (default 512)",
	},
	{
		name: "post_list", short: 'l', argument: true, option: spec.PostList.Option,
		help: "requests per post (default 1)",
	},
	{name: "recv_post_list", argument: true, help: "receives per post (default: as many as were polled)"},
	{name: "cq-mod", short: 'Q', argument: true, option: spec.CQMod.Option, help: "signal every Nth send"},
	{name: "inline_size", short: 'I', argument: true, option: spec.Inline.Option, help: "largest inline message"},
	{
		name: "mtu", short: 'm', argument: true, option: spec.MTU.Option,
		help: "path MTU (default: the smaller of the ports')",
	},
	{name: "gid-index", short: 'x', argument: true, option: spec.GIDIndex.Option, help: "GID index"},
	{
		name: "connection", short: 'c', argument: true, option: spec.Connection.Option,
		help: "RC, UC, UD, SRD, XRC or DC (default RC)",
	},
	{name: "bidirectional", short: 'b', option: spec.Bidirectional.Option, help: "both directions at once"},
	{name: "rdma_cm", short: 'R', option: spec.RDMACM.Option, help: "connect through rdma_cm"},
	{name: "tos", short: 'T', argument: true, option: spec.TrafficClass.Option, help: "type of service, with -R"},
	{name: "tclass", argument: true, option: spec.TrafficClass.Option, help: "traffic class"},
	{name: "sl", short: 'S', argument: true, option: spec.ServiceLevel.Option, help: "service level"},
	{
		name: "outs", short: 'o', argument: true, option: spec.Reads.Option,
		help: "reads or atomics in flight (default: the device's most)",
	},
	{
		name: "qp-timeout", short: 'u', argument: true, option: spec.QPTimeout.Option,
		help: "QP timeout, 4.096 usec x 2^N (default 14)",
	},
	{
		name: "retry_count", argument: true, option: spec.Retries.Option,
		help: "resends before a QP gives up (default 7)",
	},
	{name: "events", short: 'e', option: spec.Events.Option, help: "sleep on completion events"},
	{name: "CPU-freq", short: 'F', help: "accepted; stride's clock does not depend on the CPU's frequency"},
	{name: "noPeak", short: 'N', help: "show no peak"},
	{name: "report-histogram", short: 'H', help: "list the sorted latency samples"},
	{name: "report-unsorted", short: 'U', help: "list the latency samples in the order in which they were taken"},
	{
		name: "report-counters", short: 'W', argument: true,
		help: "show how far counters rose, such as counters/port_xmit_data",
	},
	{name: "atomic_type", short: 'A', argument: true, help: "CMP_AND_SWAP or FETCH_AND_ADD (default)"},
	{name: "limit_bw", short: 'w', argument: true, help: "fail below this bandwidth, in the table's unit"},
	{name: "limit_msgrate", short: 'y', argument: true, help: "fail below this many million messages a second"},
	{name: "report_gbits", help: "show Gb/s in place of MiB/s"},
	{name: "report-both", help: "with -b, also show each direction"},
	{name: "run_infinitely", help: "show a row every -D seconds (default 5) until stopped"},
	{name: "output", argument: true, help: "show only bandwidth, message_rate or latency"},
	{name: "out_json", help: "also write the result as JSON"},
	{name: "out_json_file", argument: true, help: "name of that file (default perftest_out.json)"},
	{name: "perform_warm_up", help: "send untimed messages first"},
	{name: "cpu_util", help: "with -D, show the machine's CPU use"},
	{name: "rate_limit", argument: true, help: "pace the sender, in software"},
	{name: "rate_units", argument: true, help: "g (Gb/s, default), M (MiB/s) or p (messages a second)"},
	{name: "rate_limit_type", argument: true, help: "SW"},
	{name: "burst_size", argument: true, help: "with --rate_limit, messages sent at full speed between pauses"},
	{name: "mr_per_qp", help: "register a memory region for each QP"},
	{name: "no_lock", help: "create queues without locks, in a thread domain"},
	{name: "wait_destroy", argument: true, help: "wait so many seconds before releasing QPs and memory"},
	{name: "use-srq", option: spec.SRQ.Option, help: "receive through a shared receive queue"},
	{name: "use_hugepages", option: spec.HugePages.Option, help: "put buffers on huge pages"},
	{name: "odp", option: spec.ODP.Option, help: "page the buffers on demand"},
	{name: "disable_pcie_relaxed", help: "turn relaxed ordering off"},
	{name: "use_old_post_send", help: "post through ibv_post_send"},
	{name: "reversed", option: spec.Reverse.Option, help: "the server sends"},
	{name: "write_with_imm", option: spec.Immediate.Option, help: "write with immediate data"},
	{name: "send_with_imm", option: spec.Immediate.Option, help: "send with immediate data"},
	{name: "mcg", short: 'g', option: spec.Multicast.Option, help: "send to a multicast group, with -c UD"},
	{
		name: "flow_label", argument: true, option: spec.FlowLabel.Option,
		help: "flow label; a list is dealt out over the QPs",
	},
	{name: "pkey_index", argument: true, help: "index of the partition key (default 0)"},
	{name: "ipv6", option: spec.IPv6.Option, help: "use an IPv6 GID"},
	{name: "ipv6-addr", help: "make the control connection over IPv6"},
	{name: "bind_source_ip", argument: true, help: "this end's own address"},
	{name: "source_ip", argument: true, help: "the same"},
	{name: "data_validation", option: spec.Verify.Option, help: "check every byte that arrives"},
	{name: "pin_cores", argument: true, option: spec.CPUs.Option, help: "CPUs to run on"},
	{name: "use_cuda", argument: true, help: "put the buffer on this NVIDIA GPU"},
	{name: "use_cuda_bus_id", argument: true, help: "the same, by the GPU's PCI address"},
	{name: "use_cuda_dmabuf", help: "register it only through dma-buf, never nvidia-peermem"},
	{name: "use_data_direct", help: "with --use_cuda_dmabuf, reach it through Data Direct"},
	{name: "use_cuda_pcie_mapping", help: "accepted with --use_data_direct, which implies it"},
	{name: "use_rocm", argument: true, help: "put the buffer on this AMD GPU, as peer memory"},
	{name: "use_rocm_dmabuf", help: "register it through dma-buf instead"},
	{name: "help", short: 'h', help: "show this"},
	{name: "version", short: 'V', help: "show the version of perftest that stride stands in for"},

	{name: "report-cycles", short: 'C', refusal: "stride reports time, not cycles"},
	{name: "com_rdma_cm", short: 'z', refusal: "stride's control connection is always TCP; leave it out, or use -R"},
	{name: "comm_rdma_cm", refusal: "stride's control connection is always TCP; leave it out, or use -R"},
	{name: "dualport", short: 'O', refusal: "use stride's own command with -d DEVICE:1,DEVICE:2"},
	{name: "report-per-port", refusal: "use stride's own command with -d DEVICE:1,DEVICE:2"},
	{name: "numa_node", argument: true, refusal: hasOwnWay},
	{name: "disable_numa", refusal: hasOwnWay},
	{name: "hop_limit", short: 'L', argument: true, refusal: noFeature},
	{name: "vector", short: 'X', argument: true, refusal: noFeature},
	{name: "MGID", short: 'M', argument: true, refusal: "stride picks a group of its own for each run"},
	{name: "inline_recv", argument: true, refusal: noFeature},
	{name: "typical_pkt_size", argument: true, refusal: noFeature},
	{name: "latency_gap", argument: true, refusal: "use stride's own command with --rate"},
	{name: "dlid", argument: true, refusal: noFeature},
	{name: "dont_xchg_versions", refusal: "releases before 4.5 are not supported"},
	{name: "force-link", argument: true, refusal: noFeature},
	{name: "mmap", argument: true, refusal: noFeature},
	{name: "mmap-offset", argument: true, refusal: noFeature},
	{name: "source_mac", short: 'B', argument: true, refusal: noRawWire},
	{name: "dest_mac", short: 'E', argument: true, refusal: noRawWire},
}

// misspelt is how newer releases of perftest spell report-histogram.
const misspelt = "report-histogrm"

func findLong(name string) (*flag, error) {
	if name == misspelt {
		name = "report-histogram"
	}
	var matches []*flag
	var names []string
	for i := range flags {
		f := &flags[i]
		if f.name == name {
			return f, nil
		}
		if strings.HasPrefix(f.name, name) {
			matches = append(matches, f)
			names = append(names, "--"+f.name)
		}
	}
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("stride does not support the option --%s; -h lists those that it does", name)
	case 1:
		return matches[0], nil
	}
	return nil, fmt.Errorf("the option --%s is ambiguous: it could be %s", name, strings.Join(names, ", "))
}

func findShort(letter byte) (*flag, error) {
	for i := range flags {
		if flags[i].short == letter {
			return &flags[i], nil
		}
	}
	return nil, fmt.Errorf("stride does not support the option -%c; -h lists those that it does", letter)
}

// commandLine is the flags that were given, by name, and the words that are none.
type commandLine struct {
	values map[string]string
	words  []string
	// rest is what has yet to be read.
	rest []string
}

// parseCommandLine reads arguments as getopt_long does: in any order, with prefixes for long
// names and short flags run together.
func parseCommandLine(args []string) (*commandLine, error) {
	c := &commandLine{values: map[string]string{}, rest: args}
	for len(c.rest) > 0 {
		arg := c.rest[0]
		c.rest = c.rest[1:]
		var err error
		switch {
		case arg == "--":
			c.words = append(c.words, c.rest...)
			c.rest = nil
		case strings.HasPrefix(arg, "--"):
			err = c.readLong(arg[2:])
		case len(arg) > 1 && arg[0] == '-':
			err = c.readShort(arg[1:])
		default:
			c.words = append(c.words, arg)
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *commandLine) readLong(arg string) error {
	name, value, attached := strings.Cut(arg, "=")
	f, err := findLong(name)
	if err != nil {
		return err
	}
	if attached && !f.argument {
		return fmt.Errorf("--%s takes no value", f.name)
	}
	return c.set(f, value, attached)
}

func (c *commandLine) readShort(letters string) error {
	for i := range len(letters) {
		f, err := findShort(letters[i])
		if err != nil {
			return err
		}
		if err := c.set(f, letters[i+1:], i+1 < len(letters)); err != nil || f.argument {
			return err
		}
	}
	return nil
}

func (c *commandLine) set(f *flag, value string, attached bool) error {
	switch {
	case f.refusal != "":
		return fmt.Errorf("--%s is not supported: %s", f.name, f.refusal)
	case !f.argument:
		value = "true"
	case !attached && len(c.rest) == 0:
		return fmt.Errorf("--%s needs a value", f.name)
	case !attached:
		value = c.rest[0]
		c.rest = c.rest[1:]
	}
	c.values[f.name] = value
	return nil
}

func (c *commandLine) has(name string) bool {
	_, given := c.values[name]
	return given
}

func usage(program string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage:\n  %[1]s            start a server and wait for connection\n"+
		"  %[1]s <host>     connect to server at <host>\n\n", program)
	text.WriteString("This is stride, standing in for perftest.\n\n")
	fmt.Fprintf(&text, "Examples:\n  %[1]s -d mlx5_0 -n 5000          # on node2\n"+
		"  %[1]s -d mlx5_0 -n 5000 node2    # on node1\n\nOptions:\n", program)
	for _, f := range flags {
		if f.refusal != "" {
			continue
		}
		name := "    --" + f.name
		if f.short != 0 {
			name = fmt.Sprintf("-%c, --%s", f.short, f.name)
		}
		if f.argument {
			name += "=<value>"
		}
		fmt.Fprintf(&text, "  %-32s %s\n", name, f.help)
	}
	return text.String()
}
