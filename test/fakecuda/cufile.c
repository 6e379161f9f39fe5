#include "fake.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NOT_OPEN = 5001, NO_DIRECT = 5020, BAD_ARGUMENT = 5022 };

static bool opened;

static bool mode_is(const char *mode) { return !strcmp(getenv("FAKECUDA_CUFILE") ?: "compat", mode); }

static CUfileError_t status(const char *call, int refusal)
{
	return (CUfileError_t){!opened ? NOT_OPEN : refusal ?: enter(call, true)};
}

CUfileError_t cuFileDriverOpen(void)
{
	int code = enter(__func__, true);
	opened = !code;
	return (CUfileError_t){code};
}

CUfileError_t cuFileDriverClose_v2(void)
{
	CUfileError_t result = status(__func__, 0);
	opened = false;
	return result;
}

CUfileError_t cuFileDriverGetProperties(CUfileDrvProps_t *properties)
{
	properties->control_flags = !mode_is("direct") << STRIDE_CUFILE_ALLOW_COMPAT_BIT;
	return status(__func__, 0);
}

CUfileError_t cuFileHandleRegister(CUfileHandle_t *handle, CUfileDescr_t *file)
{
	*handle = (CUfileHandle_t)(intptr_t)file->handle.fd;
	bool direct = fcntl(file->handle.fd, F_GETFL) & O_DIRECT;
	return status(__func__, file->type != STRIDE_CUFILE_FD || file->operations ? BAD_ARGUMENT : direct ? 0 : NO_DIRECT);
}

void cuFileHandleDeregister(CUfileHandle_t handle) { status(__func__, 0); }

CUfileError_t cuFileBufRegister(const void *buffer, size_t bytes, int flags)
{
	return status(__func__, reach((uintptr_t)buffer, bytes) ? 0 : BAD_ARGUMENT);
}

CUfileError_t cuFileBufDeregister(const void *buffer)
{
	return status(__func__, reach((uintptr_t)buffer, 1) ? 0 : BAD_ARGUMENT);
}

static ssize_t move(const char *call, CUfileHandle_t handle, const void *buffer, size_t bytes, off_t offset, bool write)
{
	int fd = (intptr_t)handle;
	char *memory = reach((uintptr_t)buffer, bytes);
	int code = status(call, memory ? 0 : BAD_ARGUMENT).code;
	if (code) {
		errno = code;
		return code > 5000 ? -code : -1;
	}
	// With FAKECUDA_CUFILE_DROP, so many bytes at the end are not moved, and the call says that they were.
	size_t dropped = strtoul(getenv("FAKECUDA_CUFILE_DROP") ?: "0", NULL, 10);
	if (mode_is("compat") || bytes <= strtoul(getenv("FAKECUDA_POSIX_MAX") ?: "0", NULL, 10))
		return write ? pwrite(fd, memory, bytes, offset) : pread(fd, memory, bytes, offset);
	// Like DMA, a mapping moves bytes without a read or write call.
	size_t skew = offset % getpagesize();
	char *file = mmap(NULL, bytes + skew, PROT_READ | (write ? PROT_WRITE : 0), MAP_SHARED, fd, offset - skew);
	if (file == MAP_FAILED)
		return -1;
	write ? memcpy(file + skew, memory, bytes - dropped) : memcpy(memory, file + skew, bytes - dropped);
	munmap(file, bytes + skew);
	return bytes;
}

ssize_t cuFileRead(CUfileHandle_t handle, void *buffer, size_t bytes, off_t offset, off_t into)
{
	return move(__func__, handle, (char *)buffer + into, bytes, offset, false);
}

ssize_t cuFileWrite(CUfileHandle_t handle, const void *buffer, size_t bytes, off_t offset, off_t from)
{
	return move(__func__, handle, (const char *)buffer + from, bytes, offset, true);
}
