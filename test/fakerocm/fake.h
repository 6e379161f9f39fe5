// A stand-in for libamdhip64 and libhsa-runtime64. It aborts where a caller breaks a rule that the real ones
// would let pass, to its cost. Its settings come from the environment:
//
//   FAKEROCM_GPUS=A,B      PCI addresses of the GPUs (default: one)
//   ROCR_VISIBLE_DEVICES   picks among those by number, and HIP_VISIBLE_DEVICES among what is left
//   FAKEROCM_PEERMEM=1     a NIC can use device addresses; otherwise touching one is a crash
//   FAKEROCM_FAIL=NAME:N   that call fails with code N
//   FAKEROCM_LOG=FILE      gets the name of each call that succeeds
#pragma once

#include <stdbool.h>

#include "amd.h"

#define PROTOTYPE(result, name, ...) result name(__VA_ARGS__);
STRIDE_HIP_CALLS(PROTOTYPE)
STRIDE_HIP_OPTIONAL_CALLS(PROTOTYPE)
STRIDE_HSA_LATE_CALLS(PROTOTYPE)

// ROCm carves small allocations out of larger blocks, and exports the whole block. So an allocation starts
// INSET bytes into its memfd, on a host's page but not on a GPU's.
enum { PAGE = 64 << 10, INSET = 2 * PAGE + 4096 };

struct allocation {
	// device is the block as the caller sees it, and shadow as the GPU does.
	char *device, *shadow;
	size_t bytes;
	int fd, gpu;
	// exported is the last descriptor that the caller got, or 0.
	int exported;
};

// enter gives the code that a call must fail with, or logs it.
int enter(const char *call);

#define ENTER() \
	for (int code = enter(__func__); code;) \
		return code

// find gives the allocation that holds a whole range, or NULL.
struct allocation *find(const void *address, size_t bytes);

struct allocation *add(size_t bytes, int gpu);
void drop(struct allocation *allocation);
