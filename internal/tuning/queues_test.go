package tuning

import (
	"fmt"
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// wantValues takes words such as "qps=4", or "refused".
func wantValues(t *testing.T, request Request, options, wanted string) {
	t.Helper()
	request.Asked = spectest.Of(t, "verb=write measure=bw size=8 "+options)
	plan, err := Resolve(request)
	if (err != nil) != (wanted == "refused") {
		t.Errorf("%s: got %v, want %s", options, err, wanted)
	}
	if err != nil || wanted == "refused" {
		return
	}
	got := plan.At(plan.Spec.Sizes()[0])
	want := spectest.Of(t, wanted)
	for _, option := range want.Options() {
		if option.Text(got) != option.Text(want) {
			t.Errorf("%s: %s is %s, want %s", options, option.Name, option.Text(got), option.Text(want))
		}
	}
}

func between(family host.Family, gbps float64) Request {
	end := endOf(family, gbps)
	end.Device.Ops[rdma.UD] = []rdma.Op{rdma.Send}
	return Request{Ends: []End{end, end}}
}

func TestQueuesWorkedByHand(t *testing.T) {
	for options, want := range map[string]string{
		// 64 requests or 64K to a doorbell, 64 or 256K to a completion, 512 or 32M in flight
		"":                     "post-list=64 cq-mod=64 tx-depth=512",
		"size=1024":            "post-list=64",
		"size=1025":            "post-list=32",
		"size=4096":            "post-list=16 cq-mod=64",
		"size=4097":            "post-list=8 cq-mod=32",
		"size=65536":           "post-list=1 cq-mod=4 tx-depth=512",
		"size=65537":           "cq-mod=2 tx-depth=256",
		"size=1M qps=4":        "tx-depth=8",
		"size=64M":             "tx-depth=4",
		"tx-depth=16":          "post-list=8 cq-mod=8",
		"post-list=512":        "tx-depth=1024 cq-mod=512",
		"cq-mod=512":           "tx-depth=1024",
		"window=24":            "tx-depth=24 cq-mod=24 post-list=1",
		"size=28":              "inline=28",
		"size=29":              "inline=0",
		"verb=read":            "outstanding-reads=64",
		"no-tune=on verb=send": "tx-depth=128 rx-depth=512 post-list=1 cq-mod=1",

		// 8,192 requests and twice as many receives over all QPs, and 128 at least on each
		"verb=send qps=16":               "tx-depth=512 rx-depth=1024",
		"verb=send qps=17":               "tx-depth=256 rx-depth=512",
		"verb=send qps=512":              "tx-depth=128 rx-depth=128",
		"verb=send connection=UD qps=5":  "rx-depth=1638",
		"verb=send connection=UD qps=99": "rx-depth=128",

		// 64M of verified messages, from 2 to 128 of them
		"verify=on":               "tx-depth=128 rx-depth=128",
		"verify=on size=1M qps=4": "tx-depth=16 rx-depth=16",
		"verify=on size=1025K":    "tx-depth=32",
		"verify=on size=64M":      "tx-depth=2",

		"verb=send measure=lat": "tx-depth=32 rx-depth=32 cq-mod=16 post-list=1",
		"verb=read measure=lat": "cq-mod=1",

		// A burst is 20 µs of a thread's messages.
		"rate=810000msg/s":           "post-list=16 cq-mod=16",
		"rate=790000msg/s":           "post-list=8",
		"rate=810000msg/s threads=2": "post-list=8 qps=2",
		// One an hour is 0.000278 a second.
		"rate=0.00028msg/s": "post-list=1",
		"rate=0.00027msg/s": "refused",
		"rate=50%":          "refused",

		// The device has 1,024 QPs.
		"qps=1024":                 "",
		"qps=1025":                 "refused",
		"qps=512 bidirectional=on": "",
		"qps=513 bidirectional=on": "refused",
		"qps=256 paths=4":          "",
		"qps=257 paths=4":          "refused",

		"size=1G":                           "",
		"size=1073741825":                   "refused",
		"verb=send connection=UD size=4096": "",
		"verb=send connection=UD size=4097": "refused",
	} {
		wantValues(t, between(host.MLX5, 200), options, want)
	}
}

func TestQueuesFitASmallDevice(t *testing.T) {
	request := between(host.MLX5, 200)
	limits := &request.Ends[0].Device.Limits
	limits.QueueDepth = 100
	limits.CQDepth = 600
	limits.SRQDepth = 90
	wantValues(t, request, "verb=send", "tx-depth=100 rx-depth=100")
	wantValues(t, request, "verify=on", "tx-depth=50")
	// 7 QPs on 2 threads put 4 on a queue: 600 / 4 / 2
	wantValues(t, request, "verb=send qps=7 threads=2", "tx-depth=75 rx-depth=75")
	wantValues(t, request, "verb=send qps=3 srq=on", "rx-depth=30")
	wantValues(t, request, "window=100", "tx-depth=100")
	wantValues(t, request, "window=101", "refused")
	limits.ReceiveDepth = 200
	wantValues(t, request, "verb=send", "tx-depth=100 rx-depth=200")
	request.Ends[0].Port.Protocol = rdma.IWARP // whose closing Read takes a slot
	wantValues(t, request, "window=99", "tx-depth=99")
	wantValues(t, request, "window=100", "refused")

	request = between(host.MLX5, 200)
	request.Ends[0].Device.Limits.QPs = 1 << 20
	request.Rails = 2
	wantValues(t, request, "qps=32768", "")
	wantValues(t, request, "qps=32769", "refused")
}

func TestAShareOfTheCeilingInMessages(t *testing.T) {
	request := between(host.MLX5, 200)
	request.Asked = spectest.Of(t, "verb=write measure=bw size=1000 rate=25%")
	request.Ceiling = func(spec.Spec, uint64) float64 { return 160 }
	plan, err := Resolve(request)
	if err != nil {
		t.Fatal(err)
	}
	// 40 Gb/s in messages of 8,000 bits
	if got := plan.Task(1000).Rate; got != 5e6 {
		t.Errorf("got %v", got)
	}
}

func TestQPsThatFillALink(t *testing.T) {
	for family, each := range map[host.Family]float64{
		host.MLX5: 400, host.Broadcom: 200, host.Pensando: 200, host.EFA: 100, host.Cornelis: 50,
	} {
		for gbps, want := range map[float64]int{each: 1, each + 1: 2, 3 * each: 3, 17 * each: 16} {
			if got := qpsToFill([]End{endOf(family, gbps), endOf(family, 1e6)}); got != want {
				t.Errorf("%s at %v Gb/s: got %d, want %d", family, gbps, got, want)
			}
		}
	}
}

func TestProfilesOfEachFamily(t *testing.T) {
	for family, inline := range map[host.Family]int{
		"": 64, host.MLX4: 220, host.MLX5: 220, host.IntelE800: 101, host.IntelX722: 48, host.NetEffect: 64, host.Broadcom: 96,
		host.Chelsio: 128, host.Marvell: 128, host.EFA: 32, host.Huawei: 32, host.Alibaba: 96, host.Pensando: 64,
		host.SoftRoCE: 512, host.SoftIWARP: 80,
	} {
		options := fmt.Sprintf("verb=send measure=lat size=%d,%d", inline, inline+1)
		wantValues(t, between(family, 10), options, fmt.Sprint("inline=", inline))
	}
	wantValues(t, between(host.MLX4, 10), "verb=read", "post-list=16 outstanding-reads=16")
	wantValues(t, between(host.EFA, 10), "", "post-list=64")
	wantValues(t, between(host.IntelX722, 10), "", "tx-depth=256")
	wantValues(t, between(host.SoftRoCE, 10), "verb=send", "tx-depth=128 rx-depth=512")
	wantValues(t, between(host.SoftIWARP, 10), "size=1M", "tx-depth=4")
	wantValues(t, between(host.BuiltinTCP, 10), "size=64K", "post-list=4 tx-depth=64")
}
