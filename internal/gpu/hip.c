//go:build cgo

#include "hip.h"

#include "symbols.h"

STRIDE_HIP_CALLS(DECLARE)
STRIDE_HIP_OPTIONAL_CALLS(DECLARE)
STRIDE_HSA_LATE_CALLS(DECLARE)

bool stride_load_hip(const char *path, char *problem, size_t room)
{
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		return explain(problem, room);
	STRIDE_HIP_CALLS(REQUIRE)
	STRIDE_HIP_OPTIONAL_CALLS(LOOK_UP)
	// HIP has brought its own HSA runtime along, which this name finds wherever it came from.
	library = dlopen("libhsa-runtime64.so.1", RTLD_NOW) ?: library;
	STRIDE_HSA_LATE_CALLS(LOOK_UP)
	return true;
}

const char *stride_hip_error(hipError_t code)
{
	return hipGetErrorName ? hipGetErrorName(code) : "a HIP error";
}

hipError_t stride_hip_start(int *count)
{
	// HIP starts itself at its first call.
	return hipGetDeviceCount(count);
}

hipError_t stride_hip_describe(int number, struct stride_hip_gpu *gpu)
{
	hipDevice_t device = number;
	return IF_PRESENT(hipDeviceGet, &device, number)
		?: IF_PRESENT(hipDeviceGetName, gpu->name, sizeof gpu->name - 1, device)
		?: IF_PRESENT(hipDeviceGetPCIBusId, gpu->address, sizeof gpu->address - 1, number);
}

hipError_t stride_hip_allocate(int number, size_t bytes, uintptr_t *address)
{
	void *memory;
	hipError_t code = hipSetDevice(number) ?: hipMalloc(&memory, bytes);
	if (code)
		return code;
	*address = (uintptr_t)memory;
	code = IF_PRESENT(hipMemset, memory, 0, bytes) ?: IF_PRESENT(hipDeviceSynchronize);
	if (code)
		hipFree(memory);
	return code;
}

hipError_t stride_hip_free(int number, uintptr_t address)
{
	return hipSetDevice(number) ?: hipFree((void *)address);
}

hipError_t stride_hip_copy(int number, uintptr_t address, void *host, size_t bytes, bool to_gpu)
{
	if (!hipMemcpy)
		return STRIDE_HIP_NOT_SUPPORTED;
	if (!to_gpu)
		return hipSetDevice(number) ?: hipMemcpy(host, (void *)address, bytes, STRIDE_HIP_TO_HOST);
	// The copy may return before its bytes are where the NIC will read them.
	return hipSetDevice(number) ?: hipMemcpy((void *)address, host, bytes, STRIDE_HIP_TO_DEVICE)
		?: IF_PRESENT(hipDeviceSynchronize);
}

hipError_t stride_hip_pin(int number, void *host, size_t bytes, bool pin)
{
	return hipSetDevice(number)
		?: pin ? IF_PRESENT(hipHostRegister, host, bytes, 0) : IF_PRESENT(hipHostUnregister, host);
}

bool stride_hsa_can_export(void)
{
	return hsa_amd_portable_export_dmabuf;
}

hsa_status_t stride_hsa_export(uintptr_t address, size_t bytes, int *fd, uint64_t *offset)
{
	return hsa_amd_portable_export_dmabuf((void *)address, bytes, fd, offset);
}
