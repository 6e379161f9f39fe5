package gpu

// #cgo LDFLAGS: -ldl
// #include "calls.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"unsafe"
)

var cudaAdvice = map[C.CUresult]string{
	2:   "ask for a smaller size or fewer threads, or free the GPU's memory",
	34:  "libcuda is only the toolkit's stub; take its stubs folder out of LD_LIBRARY_PATH",
	46:  "another process has the GPU to itself",
	100: "check nvidia-smi and " + cudaHiddenBy,
	802: "start nvidia-fabricmanager",
	803: "the driver's library and kernel module differ; reboot, or reinstall the driver",
}

func cudaError(code C.CUresult, doing string) error {
	if code == 0 {
		return nil
	}
	advice, known := cudaAdvice[code]
	if !known {
		advice = "check nvidia-smi and dmesg"
	}
	return fmt.Errorf("CUDA cannot %s: %s (%d); %s", doing, C.GoString(C.stride_cuda_error(code)), code, advice)
}

var loadCUDA = sync.OnceValue(func() error {
	var problem [512]C.char
	if !C.stride_load_cuda(&problem[0], C.size_t(len(problem))) {
		return fmt.Errorf("no usable NVIDIA driver (%s); install one, or in a container pass the GPUs through",
			C.GoString(&problem[0]))
	}
	return nil
})

func listCUDA() ([]Device, error) {
	var count C.int
	if err := cudaError(C.stride_cuda_start(&count), "start"); err != nil {
		return nil, err
	}
	if count <= 0 {
		return nil, errors.New("CUDA shows no GPU; check nvidia-smi and " + cudaHiddenBy)
	}
	devices := make([]Device, count)
	for i := range devices {
		var gpu C.struct_stride_gpu
		if err := cudaError(C.stride_cuda_describe(C.int(i), &gpu), fmt.Sprintf("describe GPU %d", i)); err != nil {
			return nil, err
		}
		devices[i] = Device{
			Number:  i,
			Name:    cmp.Or(C.GoString(&gpu.name[0]), "NVIDIA"),
			Address: sysfsAddress(C.GoString(&gpu.address[0])),
			open: func() (context, error) {
				var handle C.CUcontext
				code := C.stride_cuda_retain(gpu.device, &handle)
				return cudaContext{gpu.device, handle, gpu.dma_buf != 0}, cudaError(code, "make a context")
			},
		}
	}
	return devices, nil
}

type cudaContext struct {
	device    C.CUdevice
	handle    C.CUcontext
	hasDMABuf bool
}

func (c cudaContext) allocate(bytes uint64) (uint64, error) {
	var address C.CUdeviceptr
	code := C.stride_cuda_allocate(c.handle, C.size_t(bytes), &address)
	return uint64(address), cudaError(code, fmt.Sprintf("allocate %d bytes", bytes))
}

func (c cudaContext) free(address uint64) error {
	return cudaError(C.stride_cuda_free(c.handle, C.CUdeviceptr(address)), "free a buffer")
}

func (c cudaContext) copy(address uint64, host []byte, toGPU bool) error {
	code := C.stride_cuda_copy(c.handle, C.CUdeviceptr(address), unsafe.Pointer(&host[0]),
		C.size_t(len(host)), C.bool(toGPU))
	return cudaError(code, "copy")
}

func (c cudaContext) pin(host []byte, pin bool) error {
	code := C.stride_cuda_pin(c.handle, unsafe.Pointer(&host[0]), C.size_t(len(host)), C.bool(pin))
	return cudaError(code, "pin or unpin host memory")
}

func (c cudaContext) exportDMABuf(address, bytes uint64, overPCIe bool) (int, uint64, error) {
	if !c.hasDMABuf {
		return 0, 0, errors.New("the GPU's driver offers no dma-buf, which needs CUDA 11.7, " +
			"the open kernel modules and a data-centre GPU")
	}
	doing := "export a dma-buf"
	var flags C.ulonglong
	if overPCIe {
		doing = "export a dma-buf over PCIe, which needs CUDA 12.8"
		flags = C.STRIDE_MAPPING_PCIE
	}
	var fd C.int
	code := C.stride_cuda_export(c.handle, C.CUdeviceptr(address), C.size_t(bytes), flags, &fd)
	return int(fd), 0, cudaError(code, doing)
}

func (c cudaContext) close() error {
	return cudaError(C.stride_cuda_release(c.device), "release a context")
}
