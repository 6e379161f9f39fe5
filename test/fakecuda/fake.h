// A stand-in for libcuda.so.1 and libcufile.so.0. Its settings come from the environment:
//
//   FAKECUDA_GPUS=A,B      PCI addresses of the GPUs (default: one)
//   FAKECUDA_NO_DMABUF=1   the driver has no dma-buf
//   FAKECUDA_NO_PCIE_MAPPING=1  it has no dma-buf for Data Direct, as before CUDA 12.8
//   FAKECUDA_PEERMEM=1     a NIC can use device addresses; otherwise touching one is a crash
//   FAKECUDA_CUFILE=MODE   direct, allowed (direct, with compat mode on) or compat (the default)
//   FAKECUDA_POSIX_MAX=N   I/O up to this size goes through POSIX in any mode
//   FAKECUDA_FAIL=NAME:N   that call fails with code N
//   FAKECUDA_LOG=FILE      gets the name of each call that succeeds
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "nvidia.h"

#define PROTOTYPE(result, name, ...) result name(__VA_ARGS__);
STRIDE_CUDA_CALLS(PROTOTYPE)
STRIDE_CUDA_OPTIONAL_CALLS(PROTOTYPE)
STRIDE_CUFILE_CALLS(PROTOTYPE)
STRIDE_CUFILE_LATE_CALLS(PROTOTYPE)

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201 };

// enter gives the code that a call must fail with, or logs it. A context serves only the thread that set it.
int enter(const char *call, bool needs_context);

// reach gives the bytes behind a range of device memory, or NULL.
char *reach(CUdeviceptr address, size_t bytes);
