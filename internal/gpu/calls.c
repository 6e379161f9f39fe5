//go:build cgo

#include "calls.h"

#include "symbols.h"

STRIDE_CUDA_CALLS(DECLARE)
STRIDE_CUDA_OPTIONAL_CALLS(DECLARE)
STRIDE_CUFILE_CALLS(DECLARE)
STRIDE_CUFILE_LATE_CALLS(DECLARE)

bool stride_load_cuda(char *problem, size_t room)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW);
	if (!library)
		return explain(problem, room);
	STRIDE_CUDA_CALLS(REQUIRE)
	STRIDE_CUDA_OPTIONAL_CALLS(LOOK_UP)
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
	return cuGetErrorName && !cuGetErrorName(code, &name) ? name : "an unknown CUDA error";
}

CUresult stride_cuda_start(int *count)
{
	return cuInit(0) ?: cuDeviceGetCount(count);
}

// attribute is 0 where the driver is too old for the question.
static int attribute(CUdevice_attribute which, CUdevice device)
{
	int value = 0;
	return IF_PRESENT(cuDeviceGetAttribute, &value, which, device) ? 0 : value;
}

static CUresult find_address(struct stride_gpu *gpu)
{
	if (cuDeviceGetPCIBusId)
		return cuDeviceGetPCIBusId(gpu->address, sizeof gpu->address - 1, gpu->device);
	snprintf(gpu->address, sizeof gpu->address, "%04x:%02x:%02x.0", attribute(STRIDE_ATTRIBUTE_PCI_DOMAIN, gpu->device),
		 attribute(STRIDE_ATTRIBUTE_PCI_BUS, gpu->device), attribute(STRIDE_ATTRIBUTE_PCI_DEVICE, gpu->device));
	return 0;
}

CUresult stride_cuda_describe(int number, struct stride_gpu *gpu)
{
	CUresult code = cuDeviceGet(&gpu->device, number)
		?: IF_PRESENT(cuDeviceGetName, gpu->name, sizeof gpu->name - 1, gpu->device)
		?: find_address(gpu);
	gpu->dma_buf = !code && cuMemGetHandleForAddressRange && attribute(STRIDE_ATTRIBUTE_DMA_BUF, gpu->device);
	return code;
}

CUresult stride_cuda_retain(CUdevice device, CUcontext *context)
{
	return cuDevicePrimaryCtxRetain(context, device);
}

CUresult stride_cuda_release(CUdevice device)
{
	return IF_PRESENT(cuDevicePrimaryCtxRelease_v2, device);
}

CUresult stride_cuda_allocate(CUcontext context, size_t bytes, CUdeviceptr *address)
{
	CUresult code = cuCtxSetCurrent(context) ?: cuMemAlloc_v2(address, bytes);
	if (code)
		return code;
	// Without this, a copy may return before its bytes are where the NIC will read them.
	const unsigned on = 1;
	code = IF_PRESENT(cuPointerSetAttribute, &on, STRIDE_POINTER_SYNC_MEMOPS, *address)
		?: IF_PRESENT(cuMemsetD8_v2, *address, 0, bytes)
		?: IF_PRESENT(cuCtxSynchronize);
	if (code)
		cuMemFree_v2(*address);
	return code;
}

CUresult stride_cuda_free(CUcontext context, CUdeviceptr address)
{
	return cuCtxSetCurrent(context) ?: cuMemFree_v2(address);
}

static CUresult copy(CUdeviceptr address, void *host, size_t bytes, bool to_gpu)
{
	if (cuMemcpyHtoD_v2 && cuMemcpyDtoH_v2)
		return to_gpu ? cuMemcpyHtoD_v2(address, host, bytes) : cuMemcpyDtoH_v2(host, address, bytes);
	if (cuMemcpy)
		return to_gpu ? cuMemcpy(address, (uintptr_t)host, bytes) : cuMemcpy((uintptr_t)host, address, bytes);
	return STRIDE_CUDA_NOT_SUPPORTED;
}

CUresult stride_cuda_copy(CUcontext context, CUdeviceptr address, void *host, size_t bytes, bool to_gpu)
{
	return cuCtxSetCurrent(context) ?: copy(address, host, bytes, to_gpu);
}

CUresult stride_cuda_pin(CUcontext context, void *host, size_t bytes, bool pin)
{
	return cuCtxSetCurrent(context)
		?: pin ? IF_PRESENT(cuMemHostRegister_v2, host, bytes, 0) : IF_PRESENT(cuMemHostUnregister, host);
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
	*compat_allowed = status.code || cuFileDriverGetProperties(&properties).code
		|| properties.control_flags >> STRIDE_CUFILE_ALLOW_COMPAT_BIT & 1;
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
	if (write)
		return cuFileWrite(file, (void *)address, bytes, offset, within);
	return cuFileRead(file, (void *)address, bytes, offset, within);
}
