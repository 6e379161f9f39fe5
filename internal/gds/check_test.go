package gds

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/result"
	"stride/internal/spec"
)

func configOf(t *testing.T, content string) *Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cufile.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := ReadConfig(path)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func expect(t *testing.T, h *Host, cases map[string]string) {
	t.Helper()
	for content, want := range cases {
		var got []string
		problems := configOf(t, content).Check(h)
		for _, p := range problems {
			got = append(got, fmt.Sprint(p.Line, " ", p.Severity, " ", p.ID))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s\ngot %+v\nwant %s", content, problems, want)
		}
	}
}

func properties(members string) string { return "{\"properties\": {\n" + members + "}}" }

func TestFileAlone(t *testing.T) {
	expect(t, nil, map[string]string{
		"\ufeff{ // a\r\n/* b */ \"logging\": {\"dir\": \"//x\"}} // c": "",
		"{\n\"a\" 1}": "2 error syntax",
		"[]":          "1 error type",
		properties(`"rdma_dev_addr_list": ["<IP>",` + "\n" + `"192.0.2.300", "mlx5_0", "2001:db8::1"]`): "2 error placeholder, 3 error address",
		properties(`"max_direct_io_size_kb": 32768`):                                                    "2 error range",
		properties(`"max_direct_io_size_kb": 1100`):                                                     "2 error alignment",
		properties(`"max_direct_io_size_kb": 512`):                                                      "2 error range",
		properties(`"io_batchsize": "128"`):                                                             "2 error type",
		properties(`"io_batchsize": 1e400`):                                                             "2 error range",
		properties(`"io_batchsize": 129`):                                                               "2 error cache-too-small",
		properties(`"per_buffer_cache_size_kb": 0`):                                                     "2 error range",
		properties(`"rdma_load_balancing_policy": "Fastest"`):                                           "2 error unknown-value",
		properties(`"io_priority": "High",`):                                                            "2 warning trailing-comma, 2 warning letter-case",
		properties(`"rdma_access_mask": "0x1f"`):                                                        "2 info access-mask",
		properties(`"rdma_access_mask": "0x3"`):                                                         "2 info access-mask, 2 error access-mask",
		properties(`"rdma_dynamic_routing": true`):                                                      "2 error routing-without-addresses",
		properties(`"allow_compat_mode": true`):                                                         "2 warning compat-mode",
		properties(`"io_batch_size": 1, "parallel_io": true`):                                           "2 warning unknown-key, 2 warning misplaced-key",
		properties(`"io_batchsize": 1, "io_batchsize": 2`):                                              "2 warning duplicate-key",
		properties(`"posix_pool_slab_size_kb": [8, 4]`):                                                 "2 error slabs",
		`{"properties": {"rdma_dynamic_routing": true}, "fs": {"nfs": {"mount_table": {"/a.b": {"rdma_dev_addr_list": ["192.0.2.1"]}}}}}`: "",
	})
}

// twoNICs has 192.0.2.1 on mlx5_0, beside the GPU, 192.0.2.2 on mlx5_1, and 192.0.2.3 on a port that is down.
func twoNICs(t *testing.T) *Host {
	tree := hosttest.New(t)
	tree.GPU(tree.RoCE("mlx5_0", "15b3:101b").Bridge, "0000:01:01.0", 0)
	tree.RoCE("mlx5_1", "15b3:101b")
	tree.RoCE("mlx5_2", "15b3:101b").Port.Write("state", "1: DOWN")
	tree.Write("proc/self/mountinfo", `1 0 259:1 / /my\040data rw shared:1 - ext4 /dev/nvme0n12p1 rw`)
	tree.Sys.Link("dev/block/259:1", tree.Sys.At("devices/virtual/nvme0").Write("transport", "rdma").At("nvme0n12"))
	h, err := ReadHost(tree.System())
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestFileAgainstHost(t *testing.T) {
	expect(t, twoNICs(t), map[string]string{
		properties(`"rdma_dev_addr_list": ["192.0.2.1", "mlx5_1"]`):                                                               "",
		properties(`"rdma_dev_addr_list": ["192.0.2.3", "192.0.2.9"]`):                                                            "2 error address, 2 error address",
		properties(`"rdma_dev_addr_list": ["192.0.2.2"], "rdma_dynamic_routing": false`):                                          "2 warning routing-off",
		properties(`"rdma_dev_addr_list": ["192.0.2.2"], "rdma_dynamic_routing": true`):                                           "",
		`{"fs": {"lustre": {"mount_table": {"/my data/": {"rdma_dev_addr_list": ["192.0.2.9"]}, "/gone": {}}}}}`:                  "1 error address, 1 warning not-mounted",
		`{"denylist": {"mounts": ["/my data"], "filesystems": ["ext4"], "drivers": ["nvme_rdma"], "devices": ["/dev/nvme0n12"]}}`: strings.Repeat(", 1 error denied-mount", 4)[2:],
		`{"denylist": {"mounts": ["/my"], "filesystems": ["lustre"], "drivers": ["nvme"], "devices": ["/dev/nvme0n1"]}}`:          "",
	})
}

func TestNewConfigSuitsItsHost(t *testing.T) {
	h := twoNICs(t)
	for _, routing := range []bool{false, true} {
		content, _ := NewConfig(h)
		config := configOf(t, string(content))
		problems := config.Check(h)
		if len(problems) != 1 || problems[0].ID != "access-mask" || config.root.at(keyRouting).isTrue() != routing {
			t.Errorf("%s\n%+v", content, problems)
		}
		h.Ports[0].Active = false
	}
}

func TestNetworkTest(t *testing.T) {
	test, err := configOf(
		t,
		`{"execution": {"max_io_queue_depth": 7}, "properties": {"max_direct_io_size_kb": 2048, "rdma_access_mask": "0xf"},
		"fs": {"nfs": {"rdma_dev_addr_list": ["192.0.2.2", "192.0.2.1"]}}}`,
	).NetworkTest(twoNICs(t))
	want := "--size 2M --tx-depth 7 --relaxed-ordering=false --device mlx5_1:1,mlx5_0:1"
	if got := strings.Join(test.Args(), " "); err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestAValueThatTheCheckDidNotReachIsNotComputedWith(t *testing.T) {
	sizes := `"per_buffer_cache_size_kb": 0, "max_device_cache_size_kb": -4`
	problems := configOf(t, properties(strings.Repeat(`"a.": 0,`, maxProblems)+sizes)).Check(nil)
	if last := problems[len(problems)-1]; last.ID != "too-many" {
		t.Errorf("the last problem is %+v", last)
	}
}

// Every problem lies within the file, and a file without errors gives a network test that cuFile could run.
func FuzzConfig(f *testing.F) {
	written, _ := NewConfig(&Host{})
	f.Add(string(written))
	f.Add(`{"fs": {"weka": {"mount_table": {"/w": {"rdma_dev_addr_list": ["mlx5_0",]}}}},
		"denylist": {"mounts": ["/w"]}}`)
	f.Add(`{"rdma_dev_adr_list": ["192.0.2.1"], "io_batchsize": 1e9,
		"properties": {"posix_pool_slab_size_kb": [8, 4]}}`)
	weka := &Host{Mounts: []host.Mount{{Path: "/w", Type: "wekafs"}}, Ports: []Port{{Device: "mlx5_0", Active: true}}}
	f.Fuzz(func(t *testing.T, content string) {
		config, err := parseConfig("cufile.json", []byte(content))
		if err != nil {
			return
		}
		lines := strings.Count(content, "\n") + 2 // a file that ends too soon is faulted after its last line
		problems := slices.Concat(config.Check(nil), config.Check(weka))
		for _, p := range problems {
			if p.Line < 0 || p.Line > lines || p.ID == "" || p.Message == "" {
				t.Fatalf("got %+v", p)
			}
		}
		test, err := config.NetworkTest(weka)
		if err != nil {
			if !slices.ContainsFunc(problems, func(p Problem) bool { return p.Severity == result.Error }) {
				t.Fatalf("a file that passes its check is refused: %v", err)
			}
			return
		}
		size := test.Sizes()[0]
		if depth := spec.TxDepth.Of(test); size < 64<<10 || size > 16<<20 || depth < 1 || depth > 256 {
			t.Errorf("got messages of %d bytes, %d deep", size, depth)
		}
	})
}
