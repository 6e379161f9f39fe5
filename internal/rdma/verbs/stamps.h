// Completions with the NIC's own times, which only an extended CQ gives.
#pragma once

#include "queue.h"

// stride_create_stamped_cq gives NULL where the provider has no such queue.
struct ibv_cq_ex *stride_create_stamped_cq(struct ibv_context *context, int depth, struct ibv_comp_channel *channel,
					   int vector);

// stride_poll_stamped is stride_poll for such a queue. It leaves out immediate data.
int stride_poll_stamped(struct stride_queue *queue, struct stride_completion *into, uint64_t *stamps, int room);

// stride_rearm takes the events from a channel that does not block, and asks for the next. It returns 0 or an errno.
int stride_rearm(struct stride_queue *queue);
