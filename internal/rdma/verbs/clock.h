#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

static inline int64_t stride_monotonic(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}

// stride_counter reads the CPU's counter, once every earlier instruction has run.
static inline int64_t stride_counter(void)
{
#if defined(__x86_64__)
	uint32_t low, high;
	__asm__ volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
	return (uint64_t)high << 32 | low;
#elif defined(__aarch64__)
	uint64_t ticks;
	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
	return ticks;
#else
	return stride_monotonic();
#endif
}

// stride_counter_is_invariant reports whether the CPU promises a rate that its frequency does not change.
static inline bool stride_counter_is_invariant(void)
{
#ifdef __x86_64__
	unsigned a, b, c, power_features;
	return __get_cpuid(0x80000007, &a, &b, &c, &power_features) && power_features >> 8 & 1;
#else
	return true;
#endif
}

struct stride_reading {
	int64_t ticks, nanoseconds;
};

// stride_read_clocks reads both clocks at one instant, taking the least disturbed of some tries.
static inline struct stride_reading stride_read_clocks(void)
{
	struct stride_reading best = {0, 0};
	int64_t narrowest = INT64_MAX;
	for (int i = 0; i < 32; i++) {
		int64_t before = stride_counter(), nanoseconds = stride_monotonic(), width = stride_counter() - before;
		if (width < narrowest) {
			narrowest = width;
			best = (struct stride_reading){before + width / 2, nanoseconds};
		}
	}
	return best;
}
