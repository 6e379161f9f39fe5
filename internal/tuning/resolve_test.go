package tuning

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func endOf(family host.Family, gbps float64) End {
	device := &host.Device{
		Name: "x", Kind: rdma.Hardware, Identity: host.Identity{Family: family, Model: string(family)}, Firmware: "1.0",
		Limits: rdma.Limits{QPs: 1024, QueueDepth: 8192, CQDepth: 1 << 20, ReadsIssued: 64, ReadsAccepted: 64},
		Ops:    map[rdma.Connection][]rdma.Op{rdma.RC: {rdma.Send, rdma.Write, rdma.Read}},
	}
	return End{
		"a",
		device,
		&host.Port{
			Port:  rdma.Port{Protocol: rdma.RoCE, MTU: 4096, MaxMessage: 1 << 30, MaxSend: 1 << 30},
			Speed: host.Speed{RateGbps: gbps},
		},
	}
}

// wantSettings takes words such as "qps=4/tuned".
func wantSettings(t *testing.T, request Request, options, wanted string) *Plan {
	t.Helper()
	request.Asked = spectest.Of(t, "verb=write measure=bw "+options)
	plan, err := Resolve(request)
	if err != nil {
		t.Fatalf("%s: %v", options, err)
	}
	got := " "
	for _, setting := range plan.Settings {
		got += setting.Name + "=" + setting.Value + "/" + string(setting.Source) + " "
	}
	for word := range strings.FieldsSeq(wanted) {
		if !strings.Contains(got, " "+word+" ") {
			t.Errorf("%s: no %s in%s", options, word, got)
		}
	}
	return plan
}

func TestFlagThenTunedThenProfileThenDefault(t *testing.T) {
	end := endOf(host.MLX5, 200)
	key := KeyOf(recordOf(end.Device), spectest.Of(t, "verb=write measure=bw threads=1 mtu=1024"), "RC", 8)
	request := Request{
		Ends:  []End{end, end},
		Saved: []Saved{{Key: key, Settings: spectest.Of(t, "qps=4 post-list=16 tx-depth=64")}},
	}
	wantSettings(t, request, "size=8", "qps=1/default post_list=64/profile inline=8/profile lock_free=true/profile")
	wantSettings(
		t,
		request,
		"size=8 no-tune=on",
		"post_list=1/default cq_mod=1/default inline=0/default lock_free=false/default",
	)
	wantSettings(
		t,
		request,
		"size=8 tuned=on qps=2",
		"qps=2/flag post_list=16/tuned tx_depth=64/tuned inline=8/profile mtu=4096/default",
	)
	wantSettings(t, request, "size=8 tuned=on tx-depth=8", "post_list=8/tuned")
	wantSettings(t, request, "size=8 tuned=on post-list=128", "post_list=128/flag tx_depth=512/profile qps=4/tuned")
	for options, warns := range map[string]bool{"size=8": false, "size=8,16": true, "size=8 bidirectional=on": true, "size=8 gpu=0": true} {
		if plan := wantSettings(t, request, "tuned=on "+options, ""); (plan.Findings != nil) != warns {
			t.Errorf("%s: %+v", options, plan.Findings)
		}
	}
	end.Device.Firmware = "2.0"
	wantSettings(t, request, "size=8 tuned=on", "qps=1/default post_list=64/profile")
}

func TestTheAdviceToTuneNamesTheSameTest(t *testing.T) {
	end := endOf(host.MLX5, 200)
	for options, want := range map[string]string{
		"size=8":               "run stride tune write bw -s 8 HOST",
		"size=8 connection=RC": "run stride tune write bw -c RC -s 8 HOST",
		"size-mix=4K,8K":       "run stride tune write bw --size-mix 4K=50,8K=50 HOST",
	} {
		plan := wantSettings(t, Request{Ends: []End{end, end}}, "tuned=on "+options, "")
		if len(plan.Findings) != 1 || plan.Findings[0].Fix != want {
			t.Errorf("%s: got %+v, want the fix %q", options, plan.Findings, want)
		}
	}
}

func TestEndsOfDifferentVendors(t *testing.T) {
	request := Request{Ends: []End{endOf(host.MLX5, 800), endOf(host.Broadcom, 400)}}
	wantSettings(t, request, "measure=lat size=64,128", "inline=64/profile")
	wantSettings(t, request, "size=16", "inline=16/profile qps=2/profile")
	wantSettings(t, request, "iterations=1000", "qps=1/default")
}

func TestOptionsThatTheTransportIgnoresAreNamed(t *testing.T) {
	for _, c := range []struct {
		protocol      rdma.Protocol
		options, want string
	}{
		{rdma.IWARP, "sl=3 retries=2 qp-timeout=14 tclass=8", "RC over iWARP has no use for --sl, --retries"},
		{rdma.InfiniBand, "ipv6=on sl=3 retries=2", "RC over InfiniBand has no use for --ipv6"},
		{rdma.InfiniBand, "ipv6=on rdma-cm=on", ""},
		{rdma.RoCE, "ipv6=on sl=3 qp-timeout=18", ""},
		{rdma.RoCE, "verb=send connection=UD qp-timeout=18", "UD over RoCE has no use for --qp-timeout"},
	} {
		end := endOf(host.MLX5, 200)
		end.Port.Protocol = c.protocol
		end.Device.Ops[rdma.UD] = []rdma.Op{rdma.Send}
		got := ""
		for _, finding := range wantSettings(t, Request{Ends: []End{end, end}}, c.options, "").Findings {
			got += finding.Message
		}
		if got != c.want {
			t.Errorf("%s on %s: got %q, want %q", c.options, c.protocol, got, c.want)
		}
	}
}

func TestEveryProfileKeepsWithinTheDevices(t *testing.T) {
	for _, family := range families() {
		if profiles[family].Name == "" {
			t.Errorf("%s has no profile", family)
		}
	}
	rapid.Check(t, func(r *rapid.T) {
		var ends []End
		for range 2 {
			end := endOf(rapid.SampledFrom(append(families(), "", "newer")).Draw(r, "family"), 800)
			limits := &end.Device.Limits
			limits.QPs = rapid.IntRange(1, 64).Draw(r, "QPs")
			limits.QueueDepth = rapid.IntRange(4, 9000).Draw(r, "depth")
			limits.ReadsAccepted = rapid.IntRange(1, 64).Draw(r, "reads")
			ends = append(ends, end)
		}
		size := rapid.Uint64Range(1, 1<<30).Draw(r, "size")
		asked := spectest.Of(
			t,
			"verb="+rapid.SampledFrom([]string{"send", "write", "read"}).
				Draw(r, "verb")+
				" measure="+rapid.SampledFrom([]string{"bw", "lat"}).
				Draw(r, "measure"),
		)
		plan, err := Resolve(Request{Asked: spec.Size.Set(asked, []uint64{size}), Ends: ends})
		if err != nil {
			r.Fatal(err)
		}
		for _, end := range ends {
			s := plan.At(size)
			limits := end.Device.Limits
			if s.Validate() != nil || spec.QPs.Of(s) > limits.QPs || spec.TxDepth.Of(s) > limits.QueueDepth ||
				spec.Reads.Of(s) > limits.ReadsAccepted {
				r.Fatalf("%v exceeds %+v", s.Args(), limits)
			}
		}
	})
}

func TestSavedTunings(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "tunings.json")
	for _, saved := range []Saved{{Key: Key{SizeBytes: 8}, Settings: spectest.Of(t, "qps=2")}, {Key: Key{SizeBytes: 9}}, {Key: Key{SizeBytes: 8}, Settings: spectest.Of(t, "qps=4")}} {
		if err := Save(path, saved); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := Load(path); err != nil || len(got) != 2 || Flags(got[1].Settings) != "--qps 4" {
		t.Errorf("got %+v, %v", got, err)
	}
	for content, wanted := range map[string]string{
		"\ufeff{\"schema\": \"stride.tunings/1\",\r\n\"later\": 1}":               "",
		`{"schema": "stride.tunings/2", "tunings": 7}`:                            `its schema is "stride.tunings/2"`,
		`{"schema": "stride.tunings/1", "tunings": [{"settings": {"qps": 0}}]}`:   "qps",
		`{"schema": "stride.tunings/1", "tunings": [{"settings": {"mtu": 256}}]}`: "may not set mtu",
		`{"schema": `: "unexpected end",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		err := Save(path, Saved{})
		kept, _ := os.ReadFile(path)
		if (err == nil) != (wanted == "") ||
			err != nil && (!strings.Contains(err.Error(), wanted) || string(kept) != content) {
			t.Errorf("%s: %v, leaving %s", content, err, kept)
		}
	}
}

func TestConnectionMethod(t *testing.T) {
	on := func(family host.Family, protocol rdma.Protocol) Request {
		end := endOf(family, 100)
		end.Port.Protocol = protocol
		return Request{Ends: []End{end, end}}
	}
	wantSettings(t, on(host.Chelsio, rdma.IWARP), "", "rdma_cm=true/profile")
	wantSettings(t, on(host.Chelsio, rdma.IWARP), "no-tune=on", "rdma_cm=true/default")
	wantSettings(t, on(host.IntelE800, rdma.IWARP), "", "rdma_cm=true/default")
	wantSettings(t, on(host.IntelE800, rdma.RoCE), "", "rdma_cm=false/default")
}

func families() []host.Family {
	return []host.Family{
		host.MLX4,
		host.MLX5,
		host.IntelE800,
		host.IntelX722,
		host.NetEffect,
		host.Broadcom,
		host.Chelsio,
		host.Marvell,
		host.EFA,
		host.Huawei,
		host.Alibaba,
		host.Microsoft,
		host.Pensando,
		host.Cornelis,
		host.SoftRoCE,
		host.SoftIWARP,
		host.BuiltinTCP,
	}
}
