// Compiles only if nvidia.h agrees with NVIDIA's headers.
#include <cufile.h>

#include "nvidia.h"

#define SAME_TYPE(result, name, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name);
STRIDE_CUDA_CALLS(SAME_TYPE)
STRIDE_CUDA_OPTIONAL_CALLS(SAME_TYPE)
STRIDE_CUFILE_CALLS(SAME_TYPE)
STRIDE_CUFILE_LATE_CALLS(SAME_TYPE)

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours);
SAME(STRIDE_CUDA_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED)
SAME(STRIDE_ATTRIBUTE_PCI_BUS, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)
SAME(STRIDE_ATTRIBUTE_PCI_DEVICE, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)
SAME(STRIDE_ATTRIBUTE_PCI_DOMAIN, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)
SAME(STRIDE_ATTRIBUTE_DMA_BUF, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)
SAME(STRIDE_POINTER_SYNC_MEMOPS, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
SAME(STRIDE_HANDLE_DMA_BUF, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD)
#if CUDA_VERSION >= 12080
SAME(STRIDE_MAPPING_PCIE, CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE)
#endif
SAME(STRIDE_CUFILE_FD, CU_FILE_HANDLE_TYPE_OPAQUE_FD)
SAME(STRIDE_CUFILE_ALLOW_COMPAT_BIT, CU_FILE_ALLOW_COMPAT_MODE)
SAME(STRIDE_CUFILE_CUDA_ERROR, CU_FILE_CUDA_DRIVER_ERROR)

SAME(sizeof(int), sizeof(CUresult))
SAME(sizeof(int), sizeof(CUdevice))
SAME(sizeof(int), sizeof(CUdevice_attribute))
SAME(sizeof(int), sizeof(CUpointer_attribute))
SAME(sizeof(int), sizeof(CUmemRangeHandleType))
SAME(sizeof(unsigned long long), sizeof(CUdeviceptr))
SAME(sizeof(struct stride_cufile_status), sizeof(CUfileError_t))
SAME(offsetof(struct stride_cufile_status, cuda), offsetof(CUfileError_t, cu_err))
SAME(sizeof(struct stride_cufile_file), sizeof(CUfileDescr_t))
SAME(offsetof(struct stride_cufile_file, handle.fd), offsetof(CUfileDescr_t, handle.fd))
SAME(offsetof(struct stride_cufile_properties, control_flags), offsetof(CUfileDrvProps_t, nvfs.dcontrolflags))
SAME(sizeof(struct stride_cufile_properties) >= sizeof(CUfileDrvProps_t), 1)
