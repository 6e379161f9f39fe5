// The parts of ROCm that stride calls, which are the same in ROCm 5, 6 and 7. A test holds them to AMD's headers.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef HIP_INCLUDE_HIP_HIP_RUNTIME_API_H
typedef int hipError_t, hipDevice_t, hipMemcpyKind, hsa_status_t;
#endif

enum {
	STRIDE_HIP_TO_DEVICE = 1,
	STRIDE_HIP_TO_HOST = 2,
	STRIDE_HIP_OUT_OF_MEMORY = 2,
	STRIDE_HIP_NO_DEVICE = 100,
	STRIDE_HIP_NOT_SUPPORTED = 801,
};

#define STRIDE_HIP_CALLS(X) \
	X(hipError_t, hipGetDeviceCount, int *) \
	X(hipError_t, hipSetDevice, int) \
	X(hipError_t, hipMalloc, void **, size_t) \
	X(hipError_t, hipFree, void *)

// A plain test can do without these.
#define STRIDE_HIP_OPTIONAL_CALLS(X) \
	X(const char *, hipGetErrorName, hipError_t) \
	X(hipError_t, hipDeviceGet, hipDevice_t *, int) \
	X(hipError_t, hipDeviceGetName, char *, int, hipDevice_t) \
	X(hipError_t, hipDeviceGetPCIBusId, char *, int, int) \
	X(hipError_t, hipDeviceSynchronize, void) \
	X(hipError_t, hipMemset, void *, int, size_t) \
	X(hipError_t, hipMemcpy, void *, const void *, size_t, hipMemcpyKind) \
	X(hipError_t, hipHostRegister, void *, size_t, unsigned) \
	X(hipError_t, hipHostUnregister, void *)

// This is in the HSA runtime, on which HIP runs. Early releases of ROCm 5 lack it.
#define STRIDE_HSA_LATE_CALLS(X) X(hsa_status_t, hsa_amd_portable_export_dmabuf, const void *, size_t, int *, uint64_t *)
