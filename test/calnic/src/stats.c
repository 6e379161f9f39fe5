// The stats file: records that are updated in place, so that they outlive a killed process.
// Each QP has its own, and threads share no cache line. A reader adds them all up.
#include "calnic.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

// Appending hands each process its own part of the file.
static struct stats *map_chunk(size_t bytes)
{
	const char *path = setting(-1, 0, "STATS");
	if (!*path)
		return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int file = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	void *zeros = calloc(1, bytes);
	if (file < 0 || write(file, zeros, bytes) != (ssize_t)bytes)
		die("cannot write %s: %m", path);
	free(zeros);
	void *chunk = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, lseek(file, 0, SEEK_CUR) - bytes);
	close(file);
	return chunk;
}

struct stats *new_stats(void)
{
	static struct stats *next, *end;
	pthread_mutex_lock(&mutex);
	if (next == end) {
		size_t records = getpagesize() / 64; // a whole number of pages
		next = map_chunk(records * sizeof *next);
		if (next == MAP_FAILED)
			die("cannot map the stats: %m");
		end = next + records;
	}
	struct stats *stats = next++;
	pthread_mutex_unlock(&mutex);
	return stats;
}

// violation reports a caller's mistake that hardware would punish, and returns the error given.
int violation(int error, const char *format, ...)
{
	enum { MOST_SHOWN = 20 };
	static struct stats *_Atomic stats;
	if (!stats)
		stats = new_stats();
	if (__atomic_fetch_add(&stats->violations, 1, __ATOMIC_RELAXED) < MOST_SHOWN) {
		char text[256];
		va_list arguments;
		va_start(arguments, format);
		vsnprintf(text, sizeof text, format, arguments);
		va_end(arguments);
		fprintf(stderr, "calnic: %s\n", text);
	}
	return errno = error;
}
