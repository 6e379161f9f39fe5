package logs

import (
	"strings"
	"testing"
)

func TestLogsTellTheWayToTheGPU(t *testing.T) {
	plain := writeBW + bwHeader + bwRow + rule
	const direct = "through Data Direct"
	for _, c := range []struct {
		log        string
		onGPU      bool
		dataDirect string
	}{
		{writeBW + " Use ROCm memory : OFF\n" + bwHeader + bwRow + rule, false, ""},
		{writeBW + " Use ROCm memory : ON\n" + bwHeader + bwRow + rule, true, ""},
		{"Using ROCm Device with ID: 0, Name: AMD Instinct MI300X, PCI Bus ID: 0x5, GCN Arch: gfx942\n" + plain, true, ""},
		{"Got PCIe address of: 0009:06:00.0\nPicking GPU number 1\nPicking device No. 1\n" + plain, true, ""},
		{"Using data direct device at /sys/devices/pci0009:00\nallocated GPU buffer address at 0\n" + plain, true, direct},
		{"allocated 65536 bytes of GPU buffer on GPU 1 (GB300) through Data Direct\n" + plain, true, direct},
		{"$ ib_write_bw --use_cuda=0 --use_cuda_dmabuf --use_data_direct node2\n" + bwHeader + bwRow + rule, true, direct},
	} {
		runs, err := Parse("a", []byte(c.log+plain))
		if err != nil || len(runs) != 2 {
			t.Fatalf("%s: %d runs, %v", c.log, len(runs), err)
		}
		first := runs[0].Tests[0]
		if first.OnGPU() != c.onGPU || first.DataDirectUse() != c.dataDirect || runs[1].Tests[0].OnGPU() {
			t.Errorf("%s: got %+v, then %+v", c.log, first.Settings, runs[1].Tests[0].Settings)
		}
	}
}

func TestJSONTellsOfAGPU(t *testing.T) {
	const file = `{"test_info": {"test": "RDMA_Write_BW_Test", MEMORY},
"results": {"MsgSize": 65536, "n_iterations": 5000, "BW_peak": 0.00, "BW_average": 28.00, "MsgRate": 0.053408}}`
	for memory, want := range map[string]bool{
		`"Use_ROCm_memory": "OFF"`: false, `"Use_ROCm_memory": "ON"`: true, `"cuda_device": 0`: true,
	} {
		runs, err := Parse("a", []byte(strings.Replace(file, "MEMORY", memory, 1)))
		if err != nil || runs[0].Tests[0].OnGPU() != want {
			t.Errorf("%s: got %+v, %v", memory, runs, err)
		}
	}
}
