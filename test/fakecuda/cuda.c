#include "fake.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE = 64 << 10, SKEW = 512, MOST = 256 };

// An allocation starts SKEW bytes before a page. From that page on, its memfd backs it.
static struct allocation {
	char *device, *shadow;
	size_t bytes;
	// exported is the last descriptor that the caller got, or 0.
	int fd, exported;
} allocations[MOST];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread CUcontext current;

int enter(const char *call, bool needs_context)
{
	const char *fail = getenv("FAKECUDA_FAIL"), *log = getenv("FAKECUDA_LOG");
	size_t length = strlen(call);
	if (fail && !strncmp(fail, call, length) && fail[length] == ':')
		return atoi(fail + length + 1);
	if (needs_context && !current)
		return INVALID_CONTEXT;
	if (log) {
		int fd = open(log, O_WRONLY | O_CREAT | O_APPEND, 0600);
		dprintf(fd, "%s\n", call);
		close(fd);
	}
	return 0;
}

#define ENTER(needs_context) \
	for (int code = enter(__func__, needs_context); code;) \
		return code

static struct allocation *find(CUdeviceptr address, size_t bytes)
{
	struct allocation *found = NULL;
	pthread_mutex_lock(&lock);
	for (struct allocation *a = allocations; a < allocations + MOST && !found; a++) {
		CUdeviceptr start = (uintptr_t)a->device - SKEW;
		if (a->device && address >= start && address + bytes <= start + a->bytes)
			found = a;
	}
	pthread_mutex_unlock(&lock);
	return found;
}

char *reach(CUdeviceptr address, size_t bytes)
{
	struct allocation *a = find(address, bytes);
	return a ? a->shadow + (address - (uintptr_t)a->device) : NULL;
}

static char *map(int fd, size_t bytes, int protection)
{
	char *room = mmap(NULL, bytes + 2 * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *page = (char *)(((uintptr_t)room + 2 * PAGE) & -(uintptr_t)PAGE);
	return mmap(page, bytes, protection, MAP_SHARED | MAP_FIXED, fd, 0);
}

static const char *addresses(void) { return getenv("FAKECUDA_GPUS") ?: "00000000:3B:00.0"; }

CUresult cuInit(unsigned flags) { return enter(__func__, false); }

CUresult cuGetErrorName(CUresult code, const char **name)
{
	*name = code == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : code == 100 ? "CUDA_ERROR_NO_DEVICE" : NULL;
	return *name ? 0 : INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count)
{
	*count = *addresses() != 0;
	for (const char *c = addresses(); *c; c++)
		*count += *c == ',';
	return enter(__func__, false);
}

// A device's handle differs from its number, so that a mix-up shows.
CUresult cuDeviceGet(CUdevice *device, int number)
{
	*device = 100 + number;
	return enter(__func__, false);
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device)
{
	snprintf(name, room, "Stand-in %d", device - 100);
	return enter(__func__, false);
}

static const char *address_of(CUdevice device)
{
	const char *own = addresses();
	while (device-- > 100)
		own = strchr(own, ',') + 1;
	return own;
}

CUresult cuDeviceGetPCIBusId(char *address, int room, CUdevice device)
{
	const char *own = address_of(device);
	snprintf(address, room, "%.*s", (int)strcspn(own, ","), own);
	return enter(__func__, false);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	unsigned domain = 0, bus = 0, slot = 0;
	sscanf(address_of(device), "%x:%x:%x", &domain, &bus, &slot);
	*value = attribute == STRIDE_ATTRIBUTE_PCI_DOMAIN ? domain
	       : attribute == STRIDE_ATTRIBUTE_PCI_BUS    ? bus
	       : attribute == STRIDE_ATTRIBUTE_PCI_DEVICE ? slot
							  : attribute == STRIDE_ATTRIBUTE_DMA_BUF && !getenv("FAKECUDA_NO_DMABUF");
	return enter(__func__, false);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	*context = (CUcontext)(uintptr_t)device;
	return enter(__func__, false);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) { return enter(__func__, false); }

CUresult cuCtxSetCurrent(CUcontext context)
{
	current = context;
	return 0;
}

CUresult cuCtxSynchronize(void) { return enter(__func__, true); }

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
	ENTER(true);
	struct allocation made = {.bytes = bytes, .fd = memfd_create("gpu", MFD_CLOEXEC)};
	if (ftruncate(made.fd, bytes))
		return 2;
	made.shadow = map(made.fd, bytes, PROT_READ | PROT_WRITE);
	made.device = map(made.fd, bytes, getenv("FAKECUDA_PEERMEM") ? PROT_READ | PROT_WRITE : PROT_NONE);
	memset(made.shadow, 0xa5, bytes);
	*address = (uintptr_t)made.device - SKEW;
	pthread_mutex_lock(&lock);
	int slot = 0;
	while (slot < MOST && allocations[slot].device)
		slot++;
	if (slot < MOST)
		allocations[slot] = made;
	pthread_mutex_unlock(&lock);
	return slot < MOST ? 0 : 2;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
	ENTER(true);
	struct allocation *a = find(address, 1);
	if (!a || address != (uintptr_t)a->device - SKEW)
		return INVALID_VALUE;
	struct stat own, theirs;
	if (a->exported && !fstat(a->fd, &own) && !fstat(a->exported, &theirs) && own.st_dev == theirs.st_dev && own.st_ino == theirs.st_ino)
		return INVALID_VALUE; // the caller has leaked the dma-buf
	pthread_mutex_lock(&lock);
	munmap(a->device, a->bytes);
	munmap(a->shadow, a->bytes);
	close(a->fd);
	a->device = NULL;
	pthread_mutex_unlock(&lock);
	return 0;
}

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t bytes)
{
	ENTER(true);
	char *at = reach(address, bytes);
	return at && memset(at, value, bytes) ? 0 : INVALID_VALUE;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr address, const void *host, size_t bytes)
{
	ENTER(true);
	char *at = reach(address, bytes);
	return at && memcpy(at, host, bytes) ? 0 : INVALID_VALUE;
}

CUresult cuMemcpyDtoH_v2(void *host, CUdeviceptr address, size_t bytes)
{
	ENTER(true);
	char *at = reach(address, bytes);
	return at && memcpy(host, at, bytes) ? 0 : INVALID_VALUE;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
	return find(to, bytes) ? cuMemcpyHtoD_v2(to, (void *)from, bytes) : cuMemcpyDtoH_v2((void *)to, from, bytes);
}

CUresult cuMemHostRegister_v2(void *host, size_t bytes, unsigned flags) { return enter(__func__, true); }

CUresult cuMemHostUnregister(void *host) { return enter(__func__, true); }

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address) { return enter(__func__, true); }

CUresult cuMemGetHandleForAddressRange(void *fd, CUdeviceptr address, size_t bytes, CUmemRangeHandleType type, unsigned long long flags)
{
	ENTER(true);
	struct allocation *a = find(address, bytes);
	if (!a || address != (uintptr_t)a->device || bytes % PAGE || type != STRIDE_HANDLE_DMA_BUF || flags & ~STRIDE_MAPPING_PCIE)
		return INVALID_VALUE;
	if (flags && getenv("FAKECUDA_NO_PCIE_MAPPING"))
		return INVALID_VALUE;
	*(int *)fd = a->exported = dup(a->fd);
	// By this mark, calnic knows a mapping that Data Direct cannot use.
	fcntl(a->exported, F_SETFL, flags ? 0 : O_NONBLOCK);
	return 0;
}
