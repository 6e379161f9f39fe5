// The C library's functions through which libibverbs reaches /dev/infiniband/uverbsN.
// The descriptor is really /dev/zero, a character device whose mappings serve as doorbell pages.
#include "call.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { NO_DEVICE = -1 };

int writing_end[MAX_FDS];
static uint8_t ordinal_of[MAX_FDS]; // the device + 1

static bool tracked(int fd)
{
	return fd >= 0 && fd < MAX_FDS;
}

static int device_of(int fd)
{
	return tracked(fd) ? ordinal_of[fd] - 1 : NO_DEVICE;
}

static int device_at(const char *path)
{
	static const char prefix[] = "/dev/infiniband/uverbs";
	if (strncmp(path, prefix, sizeof prefix - 1) || !getenv("SYSFS_PATH"))
		return NO_DEVICE;
	const int device = atoi(path + sizeof prefix - 1);
	return device < DEVICES ? device : NO_DEVICE;
}

int open_event_file(void)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return -1;
	writing_end[ends[0] % MAX_FDS] = ends[1];
	return ends[0];
}

int stat(const char *path, struct stat *into)
{
	return fstatat(AT_FDCWD, device_at(path) == NO_DEVICE ? path : "/dev/zero", into, 0);
}

int open(const char *path, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	const int mode = va_arg(rest, int);
	va_end(rest);
	const int device = device_at(path);
	if (device == NO_DEVICE)
		return openat(AT_FDCWD, path, flags, mode);
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, join_fabric);
	const int fd = openat(AT_FDCWD, "/dev/zero", flags);
	if (tracked(fd))
		ordinal_of[fd] = device + 1;
	return fd;
}

int close(int fd)
{
	if (tracked(fd)) {
		if (writing_end[fd])
			syscall(SYS_close, writing_end[fd]);
		writing_end[fd] = 0;
		ordinal_of[fd] = 0;
	}
	return syscall(SYS_close, fd);
}

// EFA's driver owns the rings, and hands out keys to map them by. Here a key is the address.
// The provider gets a second mapping, since it unmaps a QP's rings before it destroys the QP.
void *mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t key)
{
	const int device = device_of(fd);
	if (device == DEVICE_EFA)
		return efa_map(key, bytes);
	at = (void *)syscall(SYS_mmap, at, bytes, protection, flags, fd, key);
	const bool is_doorbell_page = device != NO_DEVICE && at != MAP_FAILED && protection & PROT_WRITE;
	if (on_doorbell && is_doorbell_page)
		trap_add_page(at, bytes);
	return at;
}

static void trace(struct call *c, int error)
{
	const bool is_old_command = !c->header->object_id && !c->header->method_id;
	fprintf(stderr, "mlx5sim: object %#x method %#x command %#lx: %s\n", c->header->object_id, c->header->method_id,
		is_old_command ? value(c, UVERBS_ATTR_WRITE_CMD) : 0, strerror(error));
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list rest;
	va_start(rest, request);
	void *argument = va_arg(rest, void *);
	va_end(rest);
	if (request != RDMA_VERBS_IOCTL || device_of(fd) == NO_DEVICE)
		return syscall(SYS_ioctl, fd, request, argument);
	struct call c = {argument, device_of(fd)};
	trap_settle();
	lock();
	const int error = run_command(&c);
	unlock();
	if (getenv("MLX5SIM_TRACE"))
		trace(&c, error);
	if (!error)
		return 0;
	errno = error;
	return -1;
}
