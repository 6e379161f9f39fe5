// The parts of CUDA's driver API and of cuFile that stride calls, by the symbols that the libraries
// export. A test holds them to NVIDIA's headers.
#pragma once

#include <stddef.h>
#include <sys/types.h>

#ifndef CUDA_VERSION
typedef int CUresult, CUdevice, CUdevice_attribute, CUpointer_attribute, CUmemRangeHandleType;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef void *CUfileHandle_t;
typedef struct stride_cufile_status CUfileError_t;
typedef struct stride_cufile_file CUfileDescr_t;
typedef struct stride_cufile_properties CUfileDrvProps_t;
#endif

enum {
	STRIDE_CUDA_NOT_SUPPORTED = 801,
	STRIDE_ATTRIBUTE_PCI_BUS = 33,
	STRIDE_ATTRIBUTE_PCI_DEVICE = 34,
	STRIDE_ATTRIBUTE_PCI_DOMAIN = 50,
	STRIDE_ATTRIBUTE_DMA_BUF = 124,
	STRIDE_POINTER_SYNC_MEMOPS = 6,
	STRIDE_HANDLE_DMA_BUF = 1,
	STRIDE_MAPPING_PCIE = 1,
	STRIDE_CUFILE_FD = 1,
	STRIDE_CUFILE_ALLOW_COMPAT_BIT = 1,
	STRIDE_CUFILE_CUDA_ERROR = 5011,
};

struct stride_cufile_status {
	int code, cuda;
};

struct stride_cufile_file {
	int type;
	union {
		int fd;
		void *other;
	} handle;
	const void *operations;
};

struct stride_cufile_properties {
	unsigned major, minor;
	size_t poll_bytes, direct_bytes;
	unsigned status_flags, control_flags;
	char rest[480]; // room for what releases add
};

#define STRIDE_CUDA_CALLS(X) \
	X(CUresult, cuInit, unsigned) \
	X(CUresult, cuDeviceGetCount, int *) \
	X(CUresult, cuDeviceGet, CUdevice *, int) \
	X(CUresult, cuDevicePrimaryCtxRetain, CUcontext *, CUdevice) \
	X(CUresult, cuCtxSetCurrent, CUcontext) \
	X(CUresult, cuMemAlloc_v2, CUdeviceptr *, size_t) \
	X(CUresult, cuMemFree_v2, CUdeviceptr)

// A plain test can do without these. Drivers before CUDA 11.7 lack cuMemGetHandleForAddressRange.
#define STRIDE_CUDA_OPTIONAL_CALLS(X) \
	X(CUresult, cuGetErrorName, CUresult, const char **) \
	X(CUresult, cuDeviceGetName, char *, int, CUdevice) \
	X(CUresult, cuDeviceGetPCIBusId, char *, int, CUdevice) \
	X(CUresult, cuDeviceGetAttribute, int *, CUdevice_attribute, CUdevice) \
	X(CUresult, cuDevicePrimaryCtxRelease_v2, CUdevice) \
	X(CUresult, cuCtxSynchronize, void) \
	X(CUresult, cuMemsetD8_v2, CUdeviceptr, unsigned char, size_t) \
	X(CUresult, cuMemcpyHtoD_v2, CUdeviceptr, const void *, size_t) \
	X(CUresult, cuMemcpyDtoH_v2, void *, CUdeviceptr, size_t) \
	X(CUresult, cuMemHostRegister_v2, void *, size_t, unsigned) \
	X(CUresult, cuMemHostUnregister, void *) \
	X(CUresult, cuPointerSetAttribute, const void *, CUpointer_attribute, CUdeviceptr) \
	X(CUresult, cuMemGetHandleForAddressRange, void *, CUdeviceptr, size_t, CUmemRangeHandleType, unsigned long long) \
	X(CUresult, cuMemcpy, CUdeviceptr, CUdeviceptr, size_t)

#define STRIDE_CUFILE_CALLS(X) \
	X(CUfileError_t, cuFileDriverOpen, void) \
	X(CUfileError_t, cuFileDriverGetProperties, CUfileDrvProps_t *) \
	X(CUfileError_t, cuFileHandleRegister, CUfileHandle_t *, CUfileDescr_t *) \
	X(void, cuFileHandleDeregister, CUfileHandle_t) \
	X(CUfileError_t, cuFileBufRegister, const void *, size_t, int) \
	X(CUfileError_t, cuFileBufDeregister, const void *) \
	X(ssize_t, cuFileRead, CUfileHandle_t, void *, size_t, off_t, off_t) \
	X(ssize_t, cuFileWrite, CUfileHandle_t, const void *, size_t, off_t, off_t)

// Early releases export this without the suffix.
#define STRIDE_CUFILE_LATE_CALLS(X) X(CUfileError_t, cuFileDriverClose_v2, void)
