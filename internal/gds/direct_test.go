package gds

import (
	"fmt"
	"strings"
	"testing"

	"stride/internal/host"
)

func TestWhatTurnsTheDirectPathOffIsAnError(t *testing.T) {
	const routed = `"rdma_dev_addr_list": ["192.0.2.1"], "rdma_dynamic_routing": true, "rdma_dynamic_routing_order": `
	const masked = "2 info access-mask, 2 error access-mask"
	expect(t, nil, map[string]string{
		properties(`"force_compat_mode": true, "allow_compat_mode": true`):  "2 error compat-mode",
		properties(`"force_compat_mode": true, "force_compat_mode": false`): "2 warning duplicate-key, 2 error compat-mode",
		properties(`"force_compat_mode": false`):                            "",
		properties(`"gds_rdma_write_support": false`):                       "2 error direct-off",
		properties(`"gds_rdma_write_support": true`):                        "",
		properties(`"rdma_access_mask": "0"`):                               masked,
		properties(`"rdma_access_mask": 0`):                                 "2 error type",
		properties(`"rdma_access_mask": "0x1e"`):                            masked,
		properties(`"rdma_access_mask": "0x1d"`):                            masked,
		properties(`"rdma_access_mask": "0x1b"`):                            masked,
		properties(`"rdma_access_mask": "0x7"`):                             "2 info access-mask",
		properties(`"rdma_access_mask": "0x3f"`):                            "2 info access-mask, 2 warning access-mask",
		properties(routed + `["SYS_MEM", "GPU_MEM"]`):                       "2 error direct-off",
		properties(routed + `["GPU_MEM", "SYS_MEM"]`):                       "",
		`{"fs": {"lustre": {"posix_gds_min_kb": 16384}}}`:                   "1 error direct-off",
		`{"fs": {"lustre": {"posix_gds_min_kb": 16380}}}`:                   "1 warning direct-off",
		`{"fs": {"lustre": {"posix_gds_min_kb": 0}}}`:                       "",
		`{"fs": {"weka": {"rdma_write_support": false}}}`:                   "",
		`{"denylist": {"drivers": ["nvme"], "mounts": []}}`:                 "1 error denied-mount",
	})
}

func TestAnUnreadKeyIsAnErrorIfTheDirectPathNeedsIt(t *testing.T) {
	const list = `{"rdma_dev_addr_list": ["192.0.2.1"]}`
	expect(t, nil, map[string]string{
		properties(`"rdma_dev_adr_list": []`):        "2 error unknown-key",
		properties(`"RDMA-Dev-Addr-List": ["ib0"]`):  "2 error unknown-key",
		properties(`"rdma_devices": ["mlx5_0"]`):     "2 error unknown-key",
		properties(`"nics": ["192.0.2.1"]`):          "2 error unknown-key",
		properties(`"use_pci_p2p_dma": true`):        "2 error unknown-key",
		properties(`"use_pci_p2p_dma": false`):       "2 warning unknown-key",
		properties(`"rdma_multipath_enabled": true`): "2 warning unknown-key",
		list:                                 "1 error misplaced-key",
		`{"propertes": ` + list + `}`:        "1 error unknown-key",
		`{"propertes": {"io_batchsize": 1}}`: "1 warning unknown-key",
		`{"properties.rdma_dev_addr_list": ["ib0"]}`:                               "1 error unknown-key",
		`{"fs": {"luster": ` + list + `}}`:                                         "1 error unknown-key",
		`{"properties": ` + list + `, "properties": {}}`:                           "1 error duplicate-key",
		`{"fs": {"gpfs": {"gds_writes_support": true}}}`:                           "1 error unknown-key",
		`{"fs": {"nfs": {"mount_table": {"/a": {"rdma_dev_addr_lst": ["ib0"]}}}}}`: "1 error unknown-key",
	})
}

func TestTheDirectPathOnAHost(t *testing.T) {
	allowed := properties(`"allow_compat_mode": true`)
	h := twoNICs(t)
	expect(t, h, map[string]string{
		allowed: "2 error compat-mode",
		properties(`"allow_compat_mode": true, "use_pci_p2pdma": true`): "2 warning compat-mode",
	})
	expect(t, &Host{}, map[string]string{allowed: "2 warning compat-mode"})
	expect(t, &Host{GPUs: h.GPUs, NvidiaFS: true}, map[string]string{allowed: "2 warning compat-mode"})
	expect(t, &Host{CompatForced: true}, map[string]string{"{}": "0 error compat-mode"})

	h.Mounts = []host.Mount{{Path: "/weka", Type: "wekafs"}}
	expect(t, h, map[string]string{
		allowed: "0 error direct-off, 2 warning compat-mode",
		`{"fs": {"weka": {"rdma_dev_addr_list": ["192.0.2.1"], "rdma_write_support": false}}}`:          "1 error direct-off",
		`{"fs": {"weka": {"rdma_dev_addr_list": ["192.0.2.1"]}, "gpfs": {"gds_write_support": false}}}`: "",
		properties(`"rdma_dev_addr_list": ["192.0.2.1"]`):                                               "",
	})
}

func TestSuggestionsAreCloseAndSafe(t *testing.T) {
	for content, want := range map[string]string{
		properties(`"use_compat_mode": true`):  "unknown key; the nearest is allow_compat_mode",
		properties(`"max_batch_io_size": 1`):   "unknown key; the nearest is io_batchsize",
		properties(`"force_compat_mod": true`): "unknown key; the nearest is force_compat_mode, which turns GPUDirect off",
		`{"filesystems": {"xfs": {}}}`:         "unknown key",
		`{"revision": 3}`:                      "unknown key",
		`{"exekuton": {}}`:                     "unknown key; the nearest is execution", // 2 edits in 8 letters
		`{"exekutn": {}}`:                      "unknown key",
		properties(`"max_direct_io_sizes": 1`): "unknown key; the nearest is max_direct_io_size_kb",
		properties(`"max_direct_io_s": 1`):     "unknown key",
	} {
		if problems := configOf(t, content).Check(nil); len(problems) != 1 || problems[0].Message != want {
			t.Errorf("%s: got %+v, want %q", content, problems, want)
		}
	}
	for key, want := range map[string]string{"abcdefghijklmnopqXYZ": "abcdefghijklmnopqrst", "abcdefghijklmnopWXYZ": ""} {
		if got := closest(key, []string{"abcdefghijklmnopqrst"}); got != want {
			t.Errorf("%s is close to %q, want %q", key, got, want)
		}
	}
}

func TestANetworkTestNeedsTheListThatWasMeant(t *testing.T) {
	if _, err := configOf(t, properties(`"rdma_dev_adr_list": ["192.0.2.2"]`)).NetworkTest(twoNICs(t)); err == nil {
		t.Error("a misspelt list left the NIC to chance")
	}
	if _, err := configOf(
		t,
		properties(`"rdma_access_mask": "0", "force_compat_mode": true`),
	).NetworkTest(twoNICs(t)); err != nil {
		t.Errorf("settings that a test does not use: %v", err)
	}
}

func TestRangesOnBothSides(t *testing.T) {
	// The other values leave room for any one of these.
	const roomy = `"max_direct_io_size_kb": 16384, "max_device_cache_size_kb": 4194304, "per_buffer_cache_size_kb": 64`
	for key, c := range map[string]struct{ good, bad []int }{
		"profile.cufile_stats":                     {[]int{0, 3}, []int{-1, 4}},
		"execution.max_io_queue_depth":             {[]int{1, 256}, []int{0, 257}},
		"execution.max_io_threads":                 {[]int{0, 128}, []int{-1, 129}},
		"execution.min_io_threshold_size_kb":       {[]int{4, 5}, []int{3}},
		"execution.max_request_parallelism":        {[]int{0, 8}, []int{-1, 9}},
		"properties.max_direct_io_size_kb":         {[]int{64, 192, 16384}, []int{0, 96, 16448}},
		"properties.per_buffer_cache_size_kb":      {[]int{64, 192, 16384}, []int{0, 96, 16448}},
		"properties.io_batchsize":                  {[]int{1, 256}, []int{0, 257}},
		"properties.max_device_cache_size_kb":      {[]int{8192, 8196}, []int{8188, 8194}}, // 128 buffers of 64
		"properties.max_device_pinned_mem_size_kb": {[]int{64, 68}, []int{60, 66}},
		"properties.poll_mode_max_size_kb":         {[]int{4, 12}, []int{0, 6}},
		"properties.max_batch_io_timeout_msecs":    {[]int{1, 1000}, []int{0, 1001}},
	} {
		section, name, _ := strings.Cut(key, ".")
		passes := func(value int) bool {
			content := fmt.Sprintf(`{%q: {%q: %d}}`, section, name, value)
			if section == "properties" {
				content = properties(fmt.Sprintf(`%s, %q: %d`, roomy, name, value))
			}
			check := checker{problems: configOf(t, content).Check(nil)}
			return !check.faulted(key, keyCacheSize, keyDirectSize)
		}
		for _, value := range c.good {
			if !passes(value) {
				t.Errorf("%s refuses %d", key, value)
			}
		}
		for _, value := range c.bad {
			if passes(value) {
				t.Errorf("%s takes %d", key, value)
			}
		}
	}
	expect(t, nil, map[string]string{
		properties(`"max_direct_io_size_kb": 1024`):                                      "",
		properties(`"max_direct_io_size_kb": 960`):                                       "2 error range",
		properties(`"max_device_cache_size_kb": 131068`):                                 "2 error cache-too-small",
		properties(`"posix_pool_slab_size_kb": [4, 8], "posix_pool_slab_count": [1]`):    "2 error slabs",
		properties(`"posix_pool_slab_size_kb": [4, 8], "posix_pool_slab_count": [1, 2]`): "",
	})
}

func TestACheckThatStopsEarlyDoesNotPass(t *testing.T) {
	for keys, want := range map[int]string{999: "unknown-key", 1000: "too-many"} {
		var members []string
		for i := range keys {
			members = append(members, fmt.Sprintf(`"key%d": 1`, i))
		}
		problems := configOf(t, "{"+strings.Join(members, ",")+"}").Check(nil)
		if last := problems[len(problems)-1]; last.ID != want {
			t.Errorf("%d keys end in %+v", keys, last)
		}
	}
}
