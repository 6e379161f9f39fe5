package spec

import (
	"math"
	"time"

	"stride/internal/rdma/transport"
)

// Limits on what a spec may ask for.
const (
	MaxMessageBytes = 2 << 30
	MaxQPs          = 65536
	MaxSizes        = 1024
	MaxDepth        = 1 << 20
	MaxPostList     = 4096
	MaxCPUs         = 8192 // the most that Linux is built for
	MaxThreads      = 1024
	// MaxCount keeps a count exact in JSON, and count x QPs within 64 bits.
	MaxCount = 1 << 46
	// Forever is the duration of a run that lasts until it is stopped.
	Forever = time.Duration(math.MaxInt64)
)

// Values of the options that choose among a few.
const (
	Send   = "send"
	Write  = "write"
	Read   = "read"
	Atomic = "atomic"

	Bandwidth = "bw"
	Latency   = "lat"

	FetchAdd    = "fetch-add"
	CompareSwap = "compare-swap"

	HalfRoundTrip = "half-round-trip"
	RoundTrip     = "round-trip"
	ToCompletion  = "completion"

	PostSend     = "ibv_post_send"
	PostExtended = "ibv_wr"
	PostDirect   = "direct"
)

// What to measure.
var (
	Verb = declare(Option{Name: "verb", Argument: "VERB", Positional: true,
		Help: "the operation to measure"}, oneOf(Send, Write, Read, Atomic), "")
	Measure = declare(Option{Name: "measure", Argument: "KIND", Positional: true,
		Help: "bandwidth or latency"}, oneOf(Bandwidth, Latency), "")
	Size = declare(Option{Name: "size", Short: "s", Argument: "SIZES",
		Help: "message size: 65535, 64K, a list, or a doubling range such as 2:8M (default 64K for bw, 2 for lat)"},
		sizes, nil)
	Count = declare(Option{Name: "iterations", Short: "n", Argument: "N",
		Help: "messages per QP at each size"}, integer(1, MaxCount), 0)
	Duration = declare(Option{Name: "duration", Short: "D", Argument: "TIME",
		Help: "time at each size: 10, 500ms, 24h or forever (default 1s)"}, runTime, time.Second)
	WarmUp = declare(Option{Name: "warm-up", Argument: "TIME",
		Help: "uncounted traffic before each measurement (default: 100ms, or up to 2s until the rate is steady)"},
		duration(0, time.Hour), 100*time.Millisecond)
	Repeat = declare(Option{Name: "repeat", Argument: "N",
		Help: "measure every size this many times"}, unswept(integer(1, 10000)), 1)
	Verify = declare(Option{Name: "verify",
		Help: "check every byte that arrives; this is slower, so the result is marked as verified"}, onOff, false)
	LatencyKind = declare(Option{Name: "lat-kind", Argument: "KIND",
		Help: "what a latency sample times: half-round-trip, round-trip, or completion (from post to completion)"},
		oneOf(HalfRoundTrip, RoundTrip, ToCompletion), "")
	AtomicOp = declare(Option{Name: "atomic-op", Argument: "OP",
		Help: "fetch-add or compare-swap (default fetch-add)"}, oneOf(FetchAdd, CompareSwap), FetchAdd)
	Immediate = declare(Option{Name: "immediate",
		Help: "send or write with immediate data"}, onOff, false)
)

// The shape of memory.
var (
	WorkingSet = declare(Option{Name: "working-set", Argument: "SIZE",
		Help: "spread messages over this much memory, such as 8G (at each end, per device and direction)"},
		workingSet, 0)
	RandomOffsets = declare(Option{Name: "random-offsets",
		Help: "go through the working set in a shuffled order, the same in every run"}, onOff, false)
	Regions = declare(Option{Name: "regions", Argument: "N",
		Help: "memory regions at each end, per device and direction; messages use them in turn"},
		integer(1, MaxRegions), 1)
	SizeMix = declare(Option{Name: "size-mix", Argument: "MIX",
		Help: "message sizes in one stream, each with its weight, such as 4K=70,64K=25,1M=5"}, sizeMix, nil)
)

// Modes.
var (
	Bidirectional = declare(Option{Name: "bidirectional", Short: "b",
		Help: "send both ways at once"}, onOff, false)
	Reverse = declare(Option{Name: "reverse",
		Help: "have the server post the requests instead of the client"}, onOff, false)
	Threads = declare(Option{Name: "threads", Argument: "N",
		Help: "threads per device; the QPs are divided among them"}, integer(1, MaxThreads), 1)
	Events = declare(Option{Name: "events", Short: "e",
		Help: "sleep on completion events instead of polling"}, onOff, false)
	Pace = declare(Option{Name: "rate", Argument: "RATE",
		Help: "pace each direction: 10Gb/s, 1GB/s, 50000msg/s or 50% of the ceiling"}, rate, Rate{})
	Burst = declare(Option{Name: "burst", Argument: "N",
		Help: "with --rate, each thread sends N messages at full speed between pauses"}, integer(1, MaxDepth), 1)
	Window = declare(Option{Name: "window", Argument: "N",
		Help: "after every N messages, wait until all have completed, as osu_bw does"}, integer(1, MaxDepth), 0)
	UnderLoad = declare(Option{Name: "under-load",
		Help: "measure latency while a stream of 64K messages loads the path; --rate paces that stream"}, onOff, false)
	LoadTrafficClass = declare(Option{Name: "load-tclass", Argument: "BYTE",
		Help: "traffic class of the --under-load stream"}, integer(0, 255), 0)
	LoadServiceLevel = declare(Option{Name: "load-sl", Argument: "N",
		Help: "service level of the --under-load stream"}, integer(0, 15), 0)
	Paths = declare(Option{Name: "paths", Argument: "N",
		Help: "try N UDP source ports in turn and report each"}, integer(1, 1024), 1)
	Interval = declare(Option{Name: "interval", Argument: "TIME",
		Help: "report bandwidth or latency this often during a measurement"},
		duration(10*time.Millisecond, 24*time.Hour), 100*time.Millisecond)
	NoExperiments = declare(Option{Name: "no-experiments",
		Help: "do not run up to 3 s of experiments to find out why a result is far below its ceiling"}, onOff, false)
	Timeout = declare(Option{Name: "timeout", Argument: "TIME",
		Help: "give up on a step, or on traffic, that makes no progress for this long"},
		duration(100*time.Millisecond, 24*time.Hour), 0)
)

// Transport.
var (
	Connection = declare(Option{Name: "connection", Short: "c", Argument: "TYPE",
		Help: "RC, UC, UD, SRD, XRC or DC (default RC, or SRD where there is no RC)"}, oneOf(transport.All()...), "RC")
	RDMACM = declare(Option{Name: "rdma-cm", Short: "R",
		Help: "connect through rdma_cm (always on iWARP)"}, onOff, false)
	IPv6 = declare(Option{Name: "ipv6",
		Help: "use the devices' IPv6 addresses"}, onOff, false)
	Multicast = declare(Option{Name: "multicast",
		Help: "send to a multicast group (UD)"}, onOff, false)
	PKey = declare(Option{Name: "pkey", Argument: "KEY",
		Help: "partition key, such as 0x8001 (the key itself, not its index in the table)"},
		hexadecimal(1, 0xffff), 0xffff)
	MTU = declare(Option{Name: "mtu", Short: "m", Argument: "BYTES",
		Help: "path MTU (default: the smaller of the two ports' MTUs)"}, mtu, 0)
	ServiceLevel = declare(Option{Name: "sl", Short: "S", Argument: "N",
		Help: "service level: the virtual lane on InfiniBand, the VLAN priority on RoCE"}, integer(0, 15), 0)
	TrafficClass = declare(Option{Name: "tclass", Argument: "BYTE",
		Help: "traffic class, DSCP x 4 + ECN"}, integer(0, 255), 0)
	DSCP = declare(Option{Name: "dscp", Argument: "LIST",
		Help: "DSCP; the QPs take the values of a list in turn"}, integers(0, 63), nil)
	FlowLabel = declare(Option{Name: "flow-label", Argument: "LIST",
		Help: "flow label; the QPs take the values of a list in turn"}, integers(0, 1<<20-1), nil)
	UDPPort = declare(Option{Name: "udp-port", Argument: "LIST",
		Help: "source port (UDP on RoCE v2, TCP on soft0); the QPs take the values of a list in turn"},
		integers(49152, 65535), nil)
	QPTimeout = declare(Option{Name: "qp-timeout", Short: "u", Argument: "N",
		Help: "acknowledgement timeout, 4.096 µs x 2^N; 0 waits forever (default 14)"}, integer(0, 31), 14)
	Retries = declare(Option{Name: "retries", Argument: "N",
		Help: "resends before a QP gives up (default 7)"}, integer(0, 7), 7)
	RNRRetries = declare(Option{Name: "rnr-retries", Argument: "N",
		Help: "resends to a receiver that is not ready; 7 means no limit (default 7)"}, integer(0, 7), 7)
	CRC = declare(Option{Name: "crc",
		Help: "on soft0, protect each iWARP frame with a CRC"}, onOff, false)
)

// Queues. Tuning fills in those that are not set.
var (
	QPs = declare(Option{Name: "qps", Short: "q", Argument: "N",
		Help: "queue pairs per device and direction"}, integer(1, MaxQPs), 1)
	TxDepth = declare(Option{Name: "tx-depth", Short: "t", Argument: "N",
		Help: "requests in flight per QP"}, integer(1, MaxDepth), 128)
	RxDepth = declare(Option{Name: "rx-depth", Short: "r", Argument: "N",
		Help: "receives posted per QP"}, integer(1, MaxDepth), 512)
	PostList = declare(Option{Name: "post-list", Short: "l", Argument: "N",
		Help: "work requests to post at once, with one doorbell"}, integer(1, MaxPostList), 1)
	RecvPostList = declare(Option{Name: "recv-post-list", Argument: "N",
		Help: "repost receives in batches of N (default: as many as have just completed)"}, integer(1, MaxPostList), 1)
	CQMod = declare(Option{Name: "cq-mod", Short: "Q", Argument: "N",
		Help: "ask for a completion every N requests"}, integer(1, MaxDepth), 1)
	Inline = declare(Option{Name: "inline", Short: "I", Argument: "BYTES",
		Help: "send messages up to this size inline"}, integer(0, 4096), 0)
	Reads = declare(Option{Name: "outstanding-reads", Short: "o", Argument: "N",
		Help: "reads or atomics in flight per QP (default: what both devices allow)"}, integer(1, 255), 1)
	SRQ = declare(Option{Name: "srq",
		Help: "receive through a shared receive queue"}, onOff, false)
	HugePages = declare(Option{Name: "huge-pages",
		Help: "put buffers on huge pages where available (default: for 2 MiB of buffers or more)"}, onOff, false)
	ODP = declare(Option{Name: "odp",
		Help: "on-demand paging: leave the buffers unpinned, for the NIC to fault in"}, onOff, false)
	RelaxedOrdering = declare(Option{Name: "relaxed-ordering",
		Help: "register memory with PCIe relaxed ordering; --relaxed-ordering=off turns it off"}, onOff, false)
	PostAPI = declare(Option{Name: "post-api", Argument: "API",
		Help: "how to post: ibv_post_send, ibv_wr, or direct to a ConnectX's queues (default: the fastest possible)"},
		oneOf(PostSend, PostExtended, PostDirect), PostSend)
	LockFree = declare(Option{Name: "lock-free",
		Help: "create queues without locks where the provider can"}, onOff, false)
	NoTune = declare(Option{Name: "no-tune",
		Help: "use plain queue settings instead of those chosen for the NIC's model"}, onOff, false)
	Tuned = declare(Option{Name: "tuned",
		Help: "use the settings that stride tune saved"}, onOff, false)
)

// Where to run.
var (
	Device = declare(Option{Name: "device", Short: "d", Argument: "NAMES", Scope: Local,
		Help: "RDMA device, a list to run at once such as mlx5_0,mlx5_1:2, or all"}, deviceNames, nil)
	Port = declare(Option{Name: "ib-port", Short: "i", Argument: "N", Scope: Local,
		Help: "port of the device (default: an active one)"}, integer(1, 255), 0)
	GIDIndex = declare(Option{Name: "gid-index", Short: "x", Argument: "N", Scope: Local,
		Help: "GID index (default: one that reaches the peer)"}, integer(0, 65535), 0)
	CPUs = declare(Option{Name: "cpus", Argument: "LIST", Scope: Local,
		Help: "CPUs for the threads, such as 2,4-7 (default: near the NIC)"}, integers(0, MaxCPUs-1), nil)
	DataAddress = declare(Option{Name: "data-addr", Argument: "WHERE", Scope: Local,
		Help: "the address, subnet or interface that carries the data (default: the device's)"}, network, Network{})
	DataPort = declare(Option{Name: "data-port", Argument: "PORT", Scope: Local,
		Help: "the server's port for rdma_cm and iWARP (default: any free one)"}, integer(1, 65535), 0)
	RemoteDevice = declare(Option{Name: "remote-device", Argument: "NAMES",
		Help: "the server's device, unless the server was started with one"}, deviceNames, nil)
	GPU = declare(Option{Name: "gpu", Argument: "N", Scope: Local,
		Help: "put this end's buffers on a GPU: its number, its PCI address, or nearest (to the NIC)"},
		severalGPUs(gpuChoice), NoGPU)
	GPUVia = declare(Option{Name: "gpu-via", Argument: "WAY", Scope: Local,
		Help: "how the NIC reaches the GPU: data-direct, no-data-direct, dma-buf or peer-memory " +
			"(default: the first that works)"},
		oneOf(DataDirect, NoDataDirect, DMABuf, PeerMemory, NVIDIAPeerMem), "")
	RemoteGPU = declare(Option{Name: "remote-gpu", Argument: "N",
		Help: "the server's GPU, unless the server was started with one: a number, a PCI address, nearest or none"},
		gpuChoice, NoGPU)
)

// Limits that a run must meet.
var (
	MinBandwidth = declare(Option{Name: "min-bw", Argument: "RATE", Scope: Judging,
		Help: "exit 3 below this bandwidth: 380Gb/s, 48GB/s or 90% of the ceiling"}, byteRate, Rate{})
	MinRate = declare(Option{Name: "min-rate", Argument: "RATE", Scope: Judging,
		Help: "exit 3 below this message rate, such as 10Mmsg/s"}, messageRate, Rate{})
	MaxP99 = declare(Option{Name: "max-p99", Argument: "TIME", Scope: Judging,
		Help: "exit 3 above this 99th percentile of latency, such as 5us"}, latencyLimit, 0)
)

// rivals are pairs of options that answer the same question.
var rivals = [][2]*Option{
	{Size.Option, SizeMix.Option},
	{Count.Option, Duration.Option},
	{Bidirectional.Option, Reverse.Option},
	{DSCP.Option, TrafficClass.Option},
	{FlowLabel.Option, UDPPort.Option},
}

// tuned are the options whose default is only a starting point for tuning.
var tuned = []*Option{
	QPs.Option, TxDepth.Option, RxDepth.Option, PostList.Option, CQMod.Option, Inline.Option, Reads.Option,
	HugePages.Option, RelaxedOrdering.Option, PostAPI.Option, LockFree.Option,
}
