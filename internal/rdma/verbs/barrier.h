// The order in which a NIC sees the CPU's stores, and the CPU the NIC's. Each function is the one of the
// same name in rdma-core's util/udma_barrier.h or util/mmio.h. No emulator shows a missing barrier.
#pragma once

#include "queue.h"

#if defined(__x86_64__)
#define STRIDE_HAS_BARRIERS true
#define STRIDE_TO_DEVICE ""
#define STRIDE_FROM_DEVICE "lfence"
#define STRIDE_FLUSH_WRITES "sfence"
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#include <arm_neon.h>
#define STRIDE_HAS_BARRIERS true
#define STRIDE_TO_DEVICE "dmb oshst"
#define STRIDE_FROM_DEVICE "dmb oshld"
#define STRIDE_FLUSH_WRITES "dsb st"
#else // no queue takes the direct path
#define STRIDE_HAS_BARRIERS false
#define STRIDE_TO_DEVICE ""
#define STRIDE_FROM_DEVICE ""
#define STRIDE_FLUSH_WRITES ""
#endif

// Earlier stores to memory reach the device before later ones.
STRIDE_INLINED void udma_to_device_barrier(void)
{
	__asm__ volatile(STRIDE_TO_DEVICE : : : "memory");
}

// Later loads see what the device wrote before the value that an earlier load saw.
STRIDE_INLINED void udma_from_device_barrier(void)
{
	__asm__ volatile(STRIDE_FROM_DEVICE : : : "memory");
}

// Stores to a write-combining register leave the CPU.
STRIDE_INLINED void mmio_flush_writes(void)
{
	__asm__ volatile(STRIDE_FLUSH_WRITES : : : "memory");
}

// Earlier stores to memory are seen before later ones to a write-combining register.
STRIDE_INLINED void mmio_wc_start(void)
{
	mmio_flush_writes();
}

STRIDE_INLINED void mmio_write64_be(void *to, __be64 value)
{
	*(volatile __be64 *)to = value;
}

// This copies one block in rising order, which memcpy would not promise.
STRIDE_INLINED void mmio_memcpy_x64(void *to, const void *from)
{
#if defined(__aarch64__) && !defined(__AARCH64EB__)
	vst4q_u64(to, vld4q_u64(from));
	__asm__ volatile("" : : : "memory"); // keeps the compiler from swapping two blocks
#else
#pragma GCC unroll 8
	for (int i = 0; i < 8; i++)
		mmio_write64_be((__be64 *)to + i, ((const __be64 *)from)[i]);
#endif
}
