// A CUDA context belongs to a thread, and a goroutine may change threads between any two calls. So
// each function here makes its context current and does its work within one call from Go.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "nvidia.h"

// These two copy the reason into problem where they fail.
bool stride_load_cuda(char *problem, size_t room);
bool stride_load_cufile(char *problem, size_t room);

struct stride_gpu {
	CUdevice device;
	char name[128], address[32];
	int dma_buf;
};

const char *stride_cuda_error(CUresult code);
CUresult stride_cuda_start(int *count);
CUresult stride_cuda_describe(int number, struct stride_gpu *gpu);
CUresult stride_cuda_retain(CUdevice device, CUcontext *context);
CUresult stride_cuda_release(CUdevice device);
CUresult stride_cuda_allocate(CUcontext context, size_t bytes, CUdeviceptr *address);
CUresult stride_cuda_free(CUcontext context, CUdeviceptr address);
CUresult stride_cuda_copy(CUcontext context, CUdeviceptr address, void *host, size_t bytes, bool to_gpu);
CUresult stride_cuda_pin(CUcontext context, void *host, size_t bytes, bool pin);
CUresult stride_cuda_export(CUcontext context, CUdeviceptr address, size_t bytes, unsigned long long flags, int *fd);

// A file's handle is opaque and need not be an address, so Go must not hold it as a pointer.
CUfileError_t stride_cufile_open(CUcontext context, bool *compat_allowed);
CUfileError_t stride_cufile_close(CUcontext context);
CUfileError_t stride_cufile_add_file(CUcontext context, int fd, uintptr_t *handle);
void stride_cufile_drop_file(CUcontext context, uintptr_t handle);
CUfileError_t stride_cufile_add_buffer(CUcontext context, CUdeviceptr address, size_t bytes);
CUfileError_t stride_cufile_drop_buffer(CUcontext context, CUdeviceptr address);
ssize_t stride_cufile_move(CUcontext context, uintptr_t handle, CUdeviceptr address, size_t bytes,
			   off_t offset, off_t within, bool write);
