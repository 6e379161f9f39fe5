// HIP's current device belongs to a thread, and a goroutine may change threads between any two calls. So
// each function here makes its GPU current and does its work within one call from Go.
#pragma once

#include <stdbool.h>

#include "amd.h"

// This copies the reason into problem where it fails.
bool stride_load_hip(const char *path, char *problem, size_t room);

struct stride_hip_gpu {
	char name[256], address[32];
};

const char *stride_hip_error(hipError_t code);
hipError_t stride_hip_start(int *count);
hipError_t stride_hip_describe(int number, struct stride_hip_gpu *gpu);
hipError_t stride_hip_allocate(int number, size_t bytes, uintptr_t *address);
hipError_t stride_hip_free(int number, uintptr_t address);
hipError_t stride_hip_copy(int number, uintptr_t address, void *host, size_t bytes, bool to_gpu);
hipError_t stride_hip_pin(int number, void *host, size_t bytes, bool pin);

bool stride_hsa_can_export(void);
hsa_status_t stride_hsa_export(uintptr_t address, size_t bytes, int *fd, uint64_t *offset);
