// The HSA runtime, which owns the memory.
#include "fake.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST = 256, INVALID_ALLOCATION = 0x1003 };

static struct allocation allocations[MOST];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int enter(const char *call)
{
	const char *fail = getenv("FAKEROCM_FAIL"), *log = getenv("FAKEROCM_LOG");
	size_t length = strlen(call);
	if (fail && !strncmp(fail, call, length) && fail[length] == ':')
		return strtol(fail + length + 1, NULL, 0);
	if (log) {
		int fd = open(log, O_WRONLY | O_CREAT | O_APPEND, 0600);
		dprintf(fd, "%s\n", call);
		close(fd);
	}
	return 0;
}

struct allocation *find(const void *address, size_t bytes)
{
	struct allocation *found = NULL;
	const char *at = address;
	pthread_mutex_lock(&lock);
	for (struct allocation *a = allocations; a < allocations + MOST && !found; a++)
		if (a->device && at >= a->device + INSET && at + bytes <= a->device + INSET + a->bytes)
			found = a;
	pthread_mutex_unlock(&lock);
	return found;
}

static char *map(int fd, size_t bytes, int protection)
{
	char *room = mmap(NULL, bytes + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *page = (char *)(((uintptr_t)room + PAGE) & -(uintptr_t)PAGE);
	return mmap(page, bytes, protection, MAP_SHARED | MAP_FIXED, fd, 0);
}

struct allocation *add(size_t bytes, int gpu)
{
	struct allocation made = {.bytes = bytes, .gpu = gpu, .fd = memfd_create("gpu", MFD_CLOEXEC)}, *slot = NULL;
	if (ftruncate(made.fd, INSET + bytes))
		return NULL;
	made.shadow = map(made.fd, INSET + bytes, PROT_READ | PROT_WRITE);
	made.device = map(made.fd, INSET + bytes, getenv("FAKEROCM_PEERMEM") ? PROT_READ | PROT_WRITE : PROT_NONE);
	memset(made.shadow, 0xa5, INSET + bytes);
	pthread_mutex_lock(&lock);
	for (struct allocation *a = allocations; a < allocations + MOST && !slot; a++)
		if (!a->device)
			*(slot = a) = made;
	pthread_mutex_unlock(&lock);
	return slot;
}

void drop(struct allocation *a)
{
	pthread_mutex_lock(&lock);
	munmap(a->device, INSET + a->bytes);
	munmap(a->shadow, INSET + a->bytes);
	close(a->fd);
	a->device = NULL;
	pthread_mutex_unlock(&lock);
}

#ifndef BEFORE_DMABUF
hsa_status_t hsa_amd_portable_export_dmabuf(const void *address, size_t bytes, int *fd, uint64_t *offset)
{
	ENTER();
	struct allocation *a = find(address, bytes);
	if (!a)
		return INVALID_ALLOCATION;
	*fd = a->exported = dup(a->fd);
	*offset = (const char *)address - a->device;
	return 0;
}
#endif
