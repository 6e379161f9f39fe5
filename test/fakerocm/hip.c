// HIP, which numbers the GPUs and moves the bytes.
#include "fake.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_GPUS = 64, INVALID_VALUE = 1, INVALID_DEVICE = 101 };
// A device's handle differs from its number, so that a mix-up shows.
enum { FIRST_HANDLE = 100 };

static char addresses[MOST_GPUS][32];
// visible holds indexes into addresses, by HIP's numbers.
static int visible[MOST_GPUS], count;

// The real one starts each thread on GPU 0, which would hide a call that forgets to choose.
static __thread int current = -1;

// pending is a write to the GPU, which lands only when its thread synchronises.
static __thread struct {
	char *to, *bytes;
	size_t length;
} pending;

static void require(bool rule, const char *broken)
{
	if (rule)
		return;
	fprintf(stderr, "fakerocm: %s\n", broken);
	abort();
}

// narrow keeps the GPUs that a variable lists, up to the first number that is none.
static void narrow(const char *list)
{
	if (!list)
		return;
	int kept[MOST_GPUS], length = 0, number, used;
	for (; length < count && sscanf(list, "%d%n", &number, &used) == 1 && number >= 0 && number < count; list += used) {
		kept[length++] = visible[number];
		used += list[used] == ',';
	}
	memcpy(visible, kept, length * sizeof *kept);
	count = length;
}

__attribute__((constructor)) static void list_gpus(void)
{
	const char *list = getenv("FAKEROCM_GPUS") ?: "0000:05:00.0";
	for (int used; count < MOST_GPUS && sscanf(list, "%31[^,]%n", addresses[count], &used) == 1; list += used) {
		visible[count] = count;
		count++;
		used += list[used] == ',';
	}
	narrow(getenv("ROCR_VISIBLE_DEVICES"));
	narrow(getenv("HIP_VISIBLE_DEVICES"));
}

// reach gives the allocation that holds a range, which must be on the thread's GPU.
static struct allocation *reach(const void *address, size_t bytes)
{
	struct allocation *a = find(address, bytes);
	require(a, "a range is not within one allocation");
	require(a->gpu == current, "a buffer is used while another GPU is current");
	return a;
}

static char *behind(const void *address, size_t bytes)
{
	struct allocation *a = reach(address, bytes);
	return a->shadow + ((const char *)address - a->device);
}

static char *write_later(void *address, size_t bytes)
{
	pending.to = behind(address, bytes);
	pending.length = bytes;
	return pending.bytes = malloc(bytes);
}

static bool is_same_file(int a, int b)
{
	struct stat first, second;
	return !fstat(a, &first) && !fstat(b, &second) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

const char *hipGetErrorName(hipError_t code)
{
	return code == STRIDE_HIP_OUT_OF_MEMORY ? "hipErrorOutOfMemory"
	     : code == STRIDE_HIP_NO_DEVICE     ? "hipErrorNoDevice"
						: "hipErrorUnknown";
}

hipError_t hipGetDeviceCount(int *gpus)
{
	ENTER();
	*gpus = count;
	return count ? 0 : STRIDE_HIP_NO_DEVICE;
}

hipError_t hipDeviceGet(hipDevice_t *device, int number)
{
	ENTER();
	*device = FIRST_HANDLE + number;
	return number >= 0 && number < count ? 0 : INVALID_DEVICE;
}

hipError_t hipDeviceGetName(char *name, int room, hipDevice_t device)
{
	ENTER();
	if (device < FIRST_HANDLE || device >= FIRST_HANDLE + count)
		return INVALID_DEVICE;
	snprintf(name, room, "AMD stand-in %d", visible[device - FIRST_HANDLE]);
	return 0;
}

hipError_t hipDeviceGetPCIBusId(char *address, int room, int number)
{
	ENTER();
	if (number < 0 || number >= count)
		return INVALID_DEVICE;
	snprintf(address, room, "%s", addresses[visible[number]]);
	return 0;
}

hipError_t hipSetDevice(int number)
{
	require(!pending.to, "a write to the GPU was not waited for");
	ENTER();
	if (number < 0 || number >= count)
		return INVALID_DEVICE;
	current = number;
	return 0;
}

hipError_t hipDeviceSynchronize(void)
{
	if (pending.to)
		memcpy(pending.to, pending.bytes, pending.length);
	free(pending.bytes);
	pending.to = pending.bytes = NULL;
	return enter(__func__);
}

hipError_t hipMalloc(void **address, size_t bytes)
{
	ENTER();
	require(current >= 0, "memory is allocated on a thread that has chosen no GPU");
	struct allocation *a = add(bytes, current);
	if (!a)
		return STRIDE_HIP_OUT_OF_MEMORY;
	*address = a->device + INSET;
	return 0;
}

hipError_t hipFree(void *address)
{
	ENTER();
	struct allocation *a = reach(address, 1);
	require(address == a->device + INSET, "an address is freed that hipMalloc did not give");
	require(!a->exported || !is_same_file(a->exported, a->fd), "a buffer is freed while its dma-buf is open");
	drop(a);
	return 0;
}

hipError_t hipMemset(void *address, int value, size_t bytes)
{
	ENTER();
	memset(write_later(address, bytes), value, bytes);
	return 0;
}

hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind kind)
{
	ENTER();
	if (kind == STRIDE_HIP_TO_DEVICE)
		memcpy(write_later(to, bytes), from, bytes);
	else if (kind == STRIDE_HIP_TO_HOST)
		memcpy(to, behind(from, bytes), bytes);
	else
		return INVALID_VALUE;
	return 0;
}

hipError_t hipHostRegister(void *host, size_t bytes, unsigned flags)
{
	return flags || find(host, 1) ? INVALID_VALUE : enter(__func__);
}

hipError_t hipHostUnregister(void *host) { return enter(__func__); }
