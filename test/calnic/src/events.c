// Completion channels, asynchronous events, and the thread that does what a NIC does unasked.
// It sleeps unless an event is due or a request waits to be retried.
#include "calnic.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct channel {
	struct ibv_comp_channel ibv;
	int writer;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // guards the two lists
static struct context *contexts;
static struct cq *notifying;
static atomic_bool retries_wanted;

void wake(struct process *process)
{
	process->wakeups++;
	syscall(SYS_futex, &process->wakeups, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void schedule_retries(void)
{
	if (!atomic_exchange(&retries_wanted, true))
		wake(self);
}

void raise_event(struct process *process, struct async_event event)
{
	lock(&process->lock);
	if (process->pending < MAX_EVENTS)
		process->events[process->pending++] = event;
	unlock(&process->lock);
	wake(process);
}

// A full pipe already wakes its reader, so the write may fail.
static void signal_pipe(int writer, const void *message, size_t size) { (void)!write(writer, message, size); }

static int open_pipe(int *writer)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		die("cannot make a pipe: %m");
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	*writer = ends[1];
	return ends[0];
}

void notify(struct cq *cq)
{
	lock(&cq->lock);
	bool armed = cq->armed;
	cq->armed = false;
	cq->notify_at = NEVER;
	unlock(&cq->lock);
	if (armed)
		signal_pipe(((struct channel *)cq->ibv.channel)->writer, &cq, sizeof cq);
}

static void forward_events(void)
{
	lock(&self->lock);
	for (struct async_event *event = self->events; event < self->events + self->pending; event++)
		for (struct context *context = contexts; context; context = context->next)
			if (event->context == &context->verbs.context || event->device == device_of(&context->verbs.context))
				signal_pipe(context->async_writer, &event->event, sizeof event->event);
	self->pending = 0;
	unlock(&self->lock);
}

// notify_due returns when to look again. The minimal mode tells nobody of its work, so it is polled.
static picos notify_due(picos time)
{
	picos next = NEVER;
	for (struct cq *cq = notifying; cq; cq = cq->next_notifying) {
		picos due = cq->notify_at;
		if (cq->express && cq->armed)
			due = express_has_work(cq->express) ? time : time + MILLISECOND;
		if (due <= time)
			notify(cq);
		else
			next = MIN(next, due);
	}
	return next;
}

static void *serve(void *unused)
{
	prctl(PR_SET_TIMERSLACK, 1);
	for (;;) {
		uint32_t seen = self->wakeups;
		retries_wanted = false;
		bool waiting = retry_waiting();
		if (waiting)
			retries_wanted = true;
		picos time = now();
		pthread_mutex_lock(&mutex);
		forward_events();
		picos next = notify_due(time);
		pthread_mutex_unlock(&mutex);
		if (waiting)
			next = MIN(next, time + MILLISECOND);
		uint64_t nanoseconds = (next - time) / 1000;
		struct timespec timeout = {nanoseconds / 1000000000, nanoseconds % 1000000000};
		syscall(SYS_futex, &self->wakeups, FUTEX_WAIT, seen, &timeout, NULL, 0);
	}
	return NULL;
}

static void start_thread(void)
{
	sigset_t all, before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, serve, NULL))
		die("cannot start a thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void watch_context(struct context *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_thread);
	context->verbs.context.async_fd = open_pipe(&context->async_writer);
	pthread_mutex_lock(&mutex);
	context->next = contexts;
	contexts = context;
	pthread_mutex_unlock(&mutex);
}

void forget_context(struct context *context)
{
	pthread_mutex_lock(&mutex);
	struct context **link = &contexts;
	while (*link != context)
		link = &(*link)->next;
	*link = context->next;
	pthread_mutex_unlock(&mutex);
	close(context->async_writer);
	close(context->verbs.context.async_fd);
}

void watch_cq(struct cq *cq)
{
	pthread_mutex_lock(&mutex);
	cq->next_notifying = notifying;
	notifying = cq;
	cq->ibv.channel->refcnt++;
	pthread_mutex_unlock(&mutex);
}

void forget_cq(struct cq *cq)
{
	pthread_mutex_lock(&mutex);
	struct cq **link = &notifying;
	while (*link != cq)
		link = &(*link)->next_notifying;
	*link = cq->next_notifying;
	cq->ibv.channel->refcnt--;
	pthread_mutex_unlock(&mutex);
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	return read(context->async_fd, event, sizeof *event) == sizeof *event ? 0 : -1;
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event) {}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct channel *channel = calloc(1, sizeof *channel);
	channel->ibv.context = context;
	channel->ibv.fd = open_pipe(&channel->writer);
	return &channel->ibv;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *ibv)
{
	if (ibv->refcnt)
		return violation(EBUSY, "a completion channel is destroyed before its queues");
	close(((struct channel *)ibv)->writer);
	close(ibv->fd);
	free(ibv);
	return 0;
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **ibv, void **user)
{
	struct cq *named, *cq = NULL;
	while (!cq) { // an event may outlive its queue
		if (read(channel->fd, &named, sizeof named) != sizeof named)
			return -1;
		pthread_mutex_lock(&mutex);
		for (cq = notifying; cq && cq != named; cq = cq->next_notifying)
			continue;
		pthread_mutex_unlock(&mutex);
	}
	cq->events++;
	*ibv = &cq->ibv;
	*user = cq->ibv.cq_context;
	return 0;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) { cq->comp_events_completed += count; }
