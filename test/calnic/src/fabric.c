// The shared segment, with its allocator, locks and clock.
#include "calnic.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <time.h>
#include <unistd.h>

// Clear of the heaps of C and Go, and of the race detector's shadow.
#define ADDRESS ((void *)0x600000000000)
#define SEGMENT_BYTES (16ull << 30)

struct fabric *fabric;
struct process *self;

static uint64_t nanoseconds(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

picos now(void) { return (nanoseconds() - fabric->epoch) * 1000; }

void spin_until(picos time)
{
	while (now() < time)
		continue;
}

// The rendezvous file holds only this. The segment is marked for removal from the start, so the
// kernel frees it with its last process, however that ends.
struct ticket {
	int64_t segment;
	uint64_t cookie;
};

static bool attach(struct ticket ticket)
{
	struct shmid_ds about;
	if (shmctl(ticket.segment, IPC_STAT, &about) || about.shm_segsz != SEGMENT_BYTES)
		return false;
	if (shmat(ticket.segment, ADDRESS, 0) != ADDRESS)
		return false;
	if (fabric->cookie == ticket.cookie)
		return true;
	shmdt(ADDRESS);
	return false;
}

static struct ticket create(void)
{
	int segment = shmget(IPC_PRIVATE, SEGMENT_BYTES, IPC_CREAT | SHM_NORESERVE | 0600);
	if (segment < 0)
		die("cannot create shared memory: %m");
	void *address = shmat(segment, ADDRESS, 0);
	shmctl(segment, IPC_RMID, NULL);
	if (address != ADDRESS)
		die("cannot attach shared memory: %m");
	fabric->epoch = nanoseconds();
	fabric->cookie = fabric->epoch ^ (uint64_t)getpid() << 40;
	fabric->used = sizeof *fabric;
	fabric->qp_count = 2; // QPs 0 and 1 belong to management
	fabric->region_count = 1;
	return (struct ticket){segment, fabric->cookie};
}

void join_fabric(void)
{
	fabric = ADDRESS;
	char usual[64];
	snprintf(usual, sizeof usual, "/tmp/calnic-%d.fabric", getuid());
	const char *path = *setting(-1, 0, "FABRIC") ? setting(-1, 0, "FABRIC") : usual;
	int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (file < 0)
		die("cannot open %s: %m", path);
	while (flock(file, LOCK_EX) && errno == EINTR)
		continue;
	struct ticket ticket;
	if (pread(file, &ticket, sizeof ticket, 0) != sizeof ticket || !attach(ticket)) {
		ticket = create();
		if (pwrite(file, &ticket, sizeof ticket, 0) != sizeof ticket)
			die("cannot write %s: %m", path);
	}
	flock(file, LOCK_UN);
	close(file);

	// Peers reach registered memory with process_vm_writev, which Yama allows only on request.
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	self = memset(shared_alloc(sizeof *self), 0, sizeof *self);
	self->pid = getpid();
}

static int size_class(size_t bytes) { return bytes <= 64 ? 6 : 64 - __builtin_clzll(bytes - 1); }

// The block is not zeroed, so that a deep ring costs only the pages that get used.
void *shared_alloc(size_t bytes)
{
	int class = size_class(bytes);
	lock(&fabric->lock);
	void **block = fabric->free_blocks[class];
	if (block) {
		fabric->free_blocks[class] = *block;
	} else {
		block = (void **)((char *)fabric + fabric->used);
		// The spare line keeps equal rings from competing for the same cache sets.
		fabric->used += (1ull << class) + 64;
		if (fabric->used > SEGMENT_BYTES)
			die("the shared segment is full");
	}
	unlock(&fabric->lock);
	return block;
}

void shared_free(void *block, size_t bytes)
{
	int class = size_class(bytes);
	lock(&fabric->lock);
	*(void **)block = fabric->free_blocks[class];
	fabric->free_blocks[class] = block;
	unlock(&fabric->lock);
}

// back_off waits a little longer on each call, and returns false after some two seconds.
bool back_off(unsigned *tries)
{
	enum { SPINS = 2000, YIELDS = 2000, SLEEPS = 2000 };
	if (++*tries > SPINS + YIELDS)
		nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
	else if (*tries > SPINS)
		sched_yield();
	return *tries < SPINS + YIELDS + SLEEPS;
}

// A holder that was killed or frozen loses the lock: no process can hang a real NIC.
void lock(struct lock *lock)
{
	unsigned tries = 0;
	while (!try_lock(lock))
		while (lock->held)
			if (!back_off(&tries))
				return;
}
