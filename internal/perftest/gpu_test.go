package perftest

import (
	"strings"
	"testing"

	"stride/internal/spec"
)

func TestGPUFlagsCombineAsPerftestsDo(t *testing.T) {
	for line, want := range map[string]string{
		"write bw --use_cuda=1": "cuda:1 no-data-direct",
		"write bw --use_cuda 1 --use_data_direct --use_cuda_dmabuf":               "cuda:1 data-direct",
		"write bw --use_cuda_bus_id 00000000:3B:00.0 --use_cuda 1 --use_cuda_dma": "cuda:0000:3b:00.0 dma-buf",
		"write lat --use_rocm=2":                                          "rocm:2 peer-memory",
		"write bw --use_rocm=2 --use_rocm_dmabuf":                         "rocm:2 dma-buf",
		"write bw --use_rocm=2 -d soft0":                                  "rocm:2 ",
		"write bw --use_cuda=0 --use_data_direct":                         "--use_data_direct applies only with --use_cuda_dmabuf",
		"write bw --use_rocm=0 --use_cuda_dmabuf":                         "--use_cuda_dmabuf applies only with --use_cuda or --use_cuda_bus_id",
		"write bw --use_cuda=0 --use_rocm_dmabuf":                         "--use_rocm_dmabuf applies only with --use_rocm",
		"write bw --use_cuda=0 --use_cuda_dmabuf --use_cuda_pcie_mapping": "--use_cuda_pcie_mapping applies only with --use_data_direct",
		"write bw --use_rocm=0 --use_cuda_bus_id=3b:00.0":                 "a buffer is on one GPU",
		"write bw --use_cuda_bus_id=3":                                    `--use_cuda_bus_id: "3" is not a PCI address`,
		"write bw --use_rocm=-1":                                          `--use_rocm: "-1" is not a GPU's number`,
		"write lat --use_cuda_bus_id=3b:00.0":                             "--use_cuda_bus_id applies only to write latency with --write_with_imm",
	} {
		o, err := translateLine(line)
		if err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: %v, want %s", line, err, want)
		}
		if err == nil && spec.GPU.Of(o.test)+" "+spec.GPUVia.Of(o.test) != want {
			t.Errorf("%s became %v, want %s", line, o.test.Args(), want)
		}
	}
}
