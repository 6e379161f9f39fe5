// Compiles only if amd.h agrees with AMD's headers.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>

#include "amd.h"

#define SAME_TYPE(result, name, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name);
STRIDE_HIP_CALLS(SAME_TYPE)
STRIDE_HIP_OPTIONAL_CALLS(SAME_TYPE)
STRIDE_HSA_LATE_CALLS(SAME_TYPE)

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours);
SAME(STRIDE_HIP_TO_DEVICE, hipMemcpyHostToDevice)
SAME(STRIDE_HIP_TO_HOST, hipMemcpyDeviceToHost)
SAME(STRIDE_HIP_OUT_OF_MEMORY, hipErrorOutOfMemory)
SAME(STRIDE_HIP_NO_DEVICE, hipErrorNoDevice)
SAME(STRIDE_HIP_NOT_SUPPORTED, hipErrorNotSupported)

SAME(sizeof(int), sizeof(hipError_t))
SAME(sizeof(int), sizeof(hipDevice_t))
SAME(sizeof(int), sizeof(hipMemcpyKind))
SAME(sizeof(int), sizeof(hsa_status_t))
