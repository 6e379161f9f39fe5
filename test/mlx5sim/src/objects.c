// The fabric: the table of objects that all of its processes share, and its log of violations.
#include "sim.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/mman.h>

enum { FIRST_SLOT = 2 }; // 0 means none, and slot 1 could give the invalid lkey, 0x100

struct fabric *fabric;
pid_t self;
uint32_t served[MAX_OBJECTS], served_count;

void lock(void)
{
	if (pthread_mutex_lock(&fabric->lock) == EOWNERDEAD)
		pthread_mutex_consistent(&fabric->lock);
}

void unlock(void)
{
	pthread_mutex_unlock(&fabric->lock);
}

static int open_in_folder(const char *name, int flags)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/%s", getenv("SYSFS_PATH"), name);
	return open(path, flags | O_CREAT | O_CLOEXEC, 0600);
}

static void start_fabric(void)
{
	pthread_mutexattr_t shared;
	pthread_mutexattr_init(&shared);
	pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&fabric->lock, &shared);
	fabric->generation = 1;
}

static void free_objects_of_the_dead(void)
{
	lock();
	for (struct object *o = fabric->objects; o < fabric->objects + MAX_OBJECTS; o++)
		if (o->pid && (o->pid == self || getpgid(o->pid) < 0))
			o->pid = 0;
	unlock();
}

void join_fabric(void)
{
	const int fd = open_in_folder("fabric", O_RDWR);
	fabric = MAP_FAILED;
	if (fd >= 0 && !flock(fd, LOCK_EX) && !ftruncate(fd, sizeof *fabric))
		fabric = mmap(NULL, sizeof *fabric, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fabric == MAP_FAILED) {
		perror("mlx5sim: the file fabric in $SYSFS_PATH");
		_exit(70);
	}
	if (!fabric->generation)
		start_fabric();
	flock(fd, LOCK_UN); // the mapping would keep the lock past close
	close(fd);
	self = getpid();
	free_objects_of_the_dead();
	nic_start();
}

// A number holds a generation, so that a stale one names nothing.
static uint32_t new_number(int device, enum kind kind, uint32_t slot)
{
	const uint8_t generation = ++fabric->generation;
	if (kind == MR)
		return slot << 8 | generation;
	if (device == DEVICE_EFA)
		return slot; // its QP numbers have 16 bits
	return (generation + 1) * MAX_OBJECTS + slot;
}

struct object *create_object(int device, enum kind kind, struct object *pd)
{
	uint32_t slot = FIRST_SLOT;
	while (slot < MAX_OBJECTS && object_at(slot)->pid)
		slot++;
	if (slot == MAX_OBJECTS)
		return NULL;
	struct object *o = object_at(slot);
	memset(o, 0, sizeof *o);
	o->pid = self;
	o->kind = kind;
	o->device = device;
	o->number = new_number(device, kind, slot);
	if (pd) {
		o->pd = slot_of(pd);
		pd->users++;
	}
	if (kind == QP || kind == CQ)
		served[served_count++] = slot;
	return o;
}

void free_object(struct object *o)
{
	if (o->pd)
		object_at(o->pd)->users--;
	for (uint32_t i = 0; i < served_count; i++)
		if (served[i] == slot_of(o))
			served[i] = served[--served_count];
	o->pid = 0;
}

struct object *own(uint64_t slot, enum kind kind)
{
	struct object *o = object_at(slot);
	return slot < MAX_OBJECTS && o->pid == self && o->kind == kind ? o : NULL;
}

struct object *numbered(uint32_t number, enum kind kind)
{
	struct object *o = object_at(kind == MR ? number >> 8 : number);
	return o->pid && o->kind == kind && o->number == number ? o : NULL;
}

int violation(const struct object *o, int outcome, const char *what)
{
	static const char *const names[] = {"object", "PD", "MR", "CQ", "SRQ", "QP", "AH", "XRC domain"};
	const int log = open_in_folder("violations", O_WRONLY | O_APPEND);
	const int outputs[] = {STDERR_FILENO, log};
	for (int i = 0; i < 2; i++)
		dprintf(outputs[i], "mlx5sim: violation on %s %#x: %s\n", names[o->kind], o->number, what);
	close(log);
	return outcome;
}
