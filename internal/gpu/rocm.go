package gpu

// #include <stdlib.h>
// #include "hip.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"unsafe"
)

const noROCmGPU = "check amd-smi, " + rocmHiddenBy + ", and that this user may open /dev/kfd and /dev/dri"

var rocmAdvice = map[C.hipError_t]string{
	C.STRIDE_HIP_OUT_OF_MEMORY: "ask for a smaller size or fewer threads, or free the GPU's memory",
	C.STRIDE_HIP_NO_DEVICE:     noROCmGPU,
}

func rocmError(code C.hipError_t, doing string) error {
	if code == 0 {
		return nil
	}
	advice := cmp.Or(rocmAdvice[code], "check amd-smi and dmesg")
	return fmt.Errorf("ROCm cannot %s: %s (%d); %s", doing, C.GoString(C.stride_hip_error(code)), code, advice)
}

// hipPaths lists where HIP may be. ROCm's packages often leave its folder off the loader's path.
func hipPaths() []string {
	folders := []string{"", "/opt/rocm/lib"}
	if chosen := os.Getenv("ROCM_PATH"); chosen != "" {
		folders = append([]string{filepath.Join(chosen, "lib")}, folders...)
	}
	var paths []string
	for _, folder := range folders {
		for _, release := range []string{".7", ".6", ".5", ""} {
			paths = append(paths, filepath.Join(folder, "libamdhip64.so"+release))
		}
	}
	return paths
}

var loadROCm = sync.OnceValue(func() error {
	var broken string
	for _, path := range hipPaths() {
		problem := loadHIP(path)
		if problem == "" {
			return nil
		}
		if absent := strings.HasPrefix(problem, path+": cannot open"); !absent {
			broken = cmp.Or(broken, problem)
		}
	}
	return fmt.Errorf("no usable ROCm (%s); install its HIP runtime, or set ROCM_PATH to its folder",
		cmp.Or(broken, "libamdhip64.so was not found"))
})

// loadHIP gives the loader's complaint, if it has one.
func loadHIP(path string) string {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var problem [512]C.char
	C.stride_load_hip(name, &problem[0], C.size_t(len(problem)))
	return C.GoString(&problem[0])
}

func listROCm() ([]Device, error) {
	var count C.int
	if err := rocmError(C.stride_hip_start(&count), "start"); err != nil {
		return nil, err
	}
	if count <= 0 {
		return nil, errors.New("ROCm shows no GPU; " + noROCmGPU)
	}
	devices := make([]Device, count)
	for i := range devices {
		var gpu C.struct_stride_hip_gpu
		if err := rocmError(C.stride_hip_describe(C.int(i), &gpu), fmt.Sprintf("describe GPU %d", i)); err != nil {
			return nil, err
		}
		devices[i] = Device{
			Number: i,
			// HIP has no name for a model that is newer than the host's libdrm.
			Name:    cmp.Or(C.GoString(&gpu.name[0]), "AMD"),
			Address: sysfsAddress(C.GoString(&gpu.address[0])),
			open:    func() (context, error) { return rocmContext{C.int(i)}, nil },
		}
	}
	return devices, nil
}

type rocmContext struct{ number C.int }

func (c rocmContext) allocate(bytes uint64) (uint64, error) {
	var address C.uintptr_t
	code := C.stride_hip_allocate(c.number, C.size_t(bytes), &address)
	return uint64(address), rocmError(code, fmt.Sprintf("allocate %d bytes", bytes))
}

func (c rocmContext) free(address uint64) error {
	return rocmError(C.stride_hip_free(c.number, C.uintptr_t(address)), "free a buffer")
}

func (c rocmContext) copy(address uint64, host []byte, toGPU bool) error {
	code := C.stride_hip_copy(c.number, C.uintptr_t(address), unsafe.Pointer(&host[0]),
		C.size_t(len(host)), C.bool(toGPU))
	return rocmError(code, "copy")
}

func (c rocmContext) pin(host []byte, pin bool) error {
	code := C.stride_hip_pin(c.number, unsafe.Pointer(&host[0]), C.size_t(len(host)), C.bool(pin))
	return rocmError(code, "pin or unpin host memory")
}

// exportDMABuf exports the whole block that ROCm carved the buffer from, so the offset is seldom 0.
func (rocmContext) exportDMABuf(address, bytes uint64, _ bool) (int, uint64, error) {
	if !C.stride_hsa_can_export() {
		return 0, 0, errors.New("this release of ROCm cannot export a dma-buf; upgrade it")
	}
	var fd C.int
	var offset C.uint64_t
	if status := C.stride_hsa_export(C.uintptr_t(address), C.size_t(bytes), &fd, &offset); status != 0 {
		return 0, 0, fmt.Errorf("ROCm cannot export a dma-buf: HSA status %#x; "+
			"that needs a recent amdgpu driver, so check its version and dmesg", status)
	}
	return int(fd), uint64(offset), nil
}

func (rocmContext) openFile(int, uint64, uint64) (File, error) {
	return nil, errors.New("cuFile cannot reach AMD's GPUs")
}

func (rocmContext) close() error { return nil }
