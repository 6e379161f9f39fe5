//go:build cgo

#include "calls.h"

#include <dlfcn.h>
#include <stdio.h>

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
STRIDE_CUDA_CALLS(DECLARE)
STRIDE_CUDA_LATE_CALLS(DECLARE)
STRIDE_CUFILE_CALLS(DECLARE)
STRIDE_CUFILE_LATE_CALLS(DECLARE)

#define LOOK_UP(result, name, ...) name = dlsym(library, #name);
#define REQUIRE(result, name, ...) \
	if (!(name = dlsym(library, #name))) \
		return explain(problem, room);

static bool explain(char *problem, size_t room)
{
	snprintf(problem, room, "%s", dlerror());
	return false;
}

bool stride_load_cuda(char *problem, size_t room)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	if (!library)
		return explain(problem, room);
	STRIDE_CUDA_CALLS(REQUIRE)
	STRIDE_CUDA_LATE_CALLS(LOOK_UP)
	return true;
}

bool stride_load_cufile(char *problem, size_t room)
{
	void *library = dlopen("libcufile.so.0", RTLD_NOW);
	if (!library)
		return explain(problem, room);
	STRIDE_CUFILE_CALLS(REQUIRE)
	STRIDE_CUFILE_LATE_CALLS(LOOK_UP)
	if (!cuFileDriverClose_v2 && !(cuFileDriverClose_v2 = dlsym(library, "cuFileDriverClose")))
		return explain(problem, room);
	return true;
}

const char *stride_cuda_error(CUresult code)
{
	const char *name = NULL;
	return cuGetErrorName(code, &name) ? "an unknown CUDA error" : name;
}

CUresult stride_cuda_start(int *count)
{
	return cuInit(0) ?: cuDeviceGetCount(count);
}

CUresult stride_cuda_describe(int number, struct stride_gpu *gpu)
{
	CUresult code = cuDeviceGet(&gpu->device, number)
		?: cuDeviceGetName(gpu->name, sizeof gpu->name - 1, gpu->device)
		?: cuDeviceGetPCIBusId(gpu->address, sizeof gpu->address - 1, gpu->device);
	// An older driver refuses the question.
	if (code || !cuMemGetHandleForAddressRange || cuDeviceGetAttribute(&gpu->dma_buf, STRIDE_ATTRIBUTE_DMA_BUF, gpu->device))
		gpu->dma_buf = 0;
	return code;
}

CUresult stride_cuda_retain(CUdevice device, CUcontext *context)
{
	return cuDevicePrimaryCtxRetain(context, device);
}

CUresult stride_cuda_release(CUdevice device)
{
	return cuDevicePrimaryCtxRelease_v2(device);
}

CUresult stride_cuda_allocate(CUcontext context, size_t bytes, CUdeviceptr *address)
{
	CUresult code = cuCtxSetCurrent(context) ?: cuMemAlloc_v2(address, bytes);
	if (code)
		return code;
	// Without this, a copy may return before its bytes are where the NIC will read them.
	const unsigned on = 1;
	code = cuPointerSetAttribute(&on, STRIDE_POINTER_SYNC_MEMOPS, *address) ?: cuMemsetD8_v2(*address, 0, bytes) ?: cuCtxSynchronize();
	if (code)
		cuMemFree_v2(*address);
	return code;
}

CUresult stride_cuda_free(CUcontext context, CUdeviceptr address)
{
	return cuCtxSetCurrent(context) ?: cuMemFree_v2(address);
}

CUresult stride_cuda_copy(CUcontext context, CUdeviceptr address, void *host, size_t bytes, bool to_gpu)
{
	return cuCtxSetCurrent(context) ?: to_gpu ? cuMemcpyHtoD_v2(address, host, bytes) : cuMemcpyDtoH_v2(host, address, bytes);
}

CUresult stride_cuda_pin(CUcontext context, void *host, size_t bytes, bool pin)
{
	return cuCtxSetCurrent(context) ?: pin ? cuMemHostRegister_v2(host, bytes, 0) : cuMemHostUnregister(host);
}

CUresult stride_cuda_export(CUcontext context, CUdeviceptr address, size_t bytes, unsigned long long flags, int *fd)
{
	return cuCtxSetCurrent(context) ?: cuMemGetHandleForAddressRange(fd, address, bytes, STRIDE_HANDLE_DMA_BUF, flags);
}

#define ENTER(context) \
	do { \
		CUresult code = cuCtxSetCurrent(context); \
		if (code) \
			return (CUfileError_t){STRIDE_CUFILE_CUDA_ERROR, code}; \
	} while (0)

CUfileError_t stride_cufile_open(CUcontext context, bool *compat_allowed)
{
	ENTER(context);
	CUfileError_t status = cuFileDriverOpen();
	CUfileDrvProps_t properties = {0};
	*compat_allowed = status.code || cuFileDriverGetProperties(&properties).code || properties.control_flags >> STRIDE_CUFILE_ALLOW_COMPAT_BIT & 1;
	return status;
}

CUfileError_t stride_cufile_close(CUcontext context)
{
	ENTER(context);
	return cuFileDriverClose_v2();
}

CUfileError_t stride_cufile_add_file(CUcontext context, int fd, uintptr_t *handle)
{
	ENTER(context);
	CUfileDescr_t file = {.type = STRIDE_CUFILE_FD, .handle.other = NULL};
	file.handle.fd = fd;
	CUfileHandle_t registered = NULL;
	CUfileError_t status = cuFileHandleRegister(&registered, &file);
	*handle = (uintptr_t)registered;
	return status;
}

void stride_cufile_drop_file(CUcontext context, uintptr_t handle)
{
	cuCtxSetCurrent(context);
	cuFileHandleDeregister((CUfileHandle_t)handle);
}

CUfileError_t stride_cufile_add_buffer(CUcontext context, CUdeviceptr address, size_t bytes)
{
	ENTER(context);
	return cuFileBufRegister((void *)address, bytes, 0);
}

CUfileError_t stride_cufile_drop_buffer(CUcontext context, CUdeviceptr address)
{
	ENTER(context);
	return cuFileBufDeregister((void *)address);
}

ssize_t stride_cufile_move(CUcontext context, uintptr_t handle, CUdeviceptr address, size_t bytes,
			   off_t offset, off_t within, bool write)
{
	if (cuCtxSetCurrent(context))
		return -STRIDE_CUFILE_CUDA_ERROR;
	CUfileHandle_t file = (CUfileHandle_t)handle;
	return write ? cuFileWrite(file, (void *)address, bytes, offset, within) : cuFileRead(file, (void *)address, bytes, offset, within);
}
