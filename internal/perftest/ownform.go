package perftest

import "slices"

// ownForms holds the flags that are no option of stride's as they stand. Empty means not needed.
var ownForms = map[string]string{
	"report_gbits":          "",
	"CPU-freq":              "",
	"noPeak":                "",
	"margin":                "",
	"perform_warm_up":       "",
	"cpu_util":              "",
	"report-both":           "",
	"ipv6-addr":             "",
	"rate_limit_type":       "",
	"run_infinitely":        "-D forever --interval 5",
	"out_json":              "--out FILE.json",
	"out_json_file":         "--out FILE.json",
	"output":                "--format csv --columns gbps",
	"report-histogram":      "--out FILE.html",
	"report-unsorted":       "--samples FILE.csv",
	"report-counters":       "",
	"mr_per_qp":             "--regions",
	"recv_post_list":        "--recv-post-list",
	"burst_size":            "--burst",
	"wait_destroy":          "",
	"no_lock":               "--lock-free",
	"atomic_type":           "--atomic-op compare-swap",
	"limit_bw":              "--min-bw 90Gb/s",
	"limit_msgrate":         "--min-rate 10Mmsg/s",
	"rate_limit":            "--rate 10Gb/s",
	"rate_units":            "--rate 10Gb/s",
	"disable_pcie_relaxed":  "--relaxed-ordering=off",
	"use_old_post_send":     "--post-api ibv_post_send",
	"pkey_index":            "--pkey 0x8001",
	"bind_source_ip":        "--data-addr",
	"source_ip":             "--data-addr",
	"use_cuda":              "--gpu",
	"use_cuda_bus_id":       "--gpu",
	"use_cuda_dmabuf":       "--gpu-via dma-buf",
	"use_cuda_pcie_mapping": "--gpu-via data-direct",
	"use_data_direct":       "--gpu-via data-direct",
	"use_rocm":              "--gpu",
	"use_rocm_dmabuf":       "--gpu-via dma-buf",
	"dualport":              "-d DEVICE:1,DEVICE:2",
}

// OwnForm says what stride's own commands take in place of one of perftest's flags, given by its
// long name or its letter.
func OwnForm(name string) (advice string, known bool) {
	i := slices.IndexFunc(flags, func(f flag) bool { return f.name == name || f.short != 0 && string(f.short) == name })
	if i < 0 {
		return "", false
	}
	f := flags[i]
	form, listed := ownForms[f.name]
	switch {
	case f.option != nil:
		return "here it is --" + f.option.Name, true
	case form != "":
		return "here it is " + form, true
	case listed:
		return "here it is not needed", true
	}
	return f.refusal, f.refusal != ""
}
