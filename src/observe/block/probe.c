/* Each request's latency and size, and the depth of its device's queue, from issue to completion. */

#include "../probe/probe.h"

struct gendisk { char disk_name[32]; } KERNEL;
struct request_queue { struct gendisk *disk; } KERNEL;
struct request { struct request_queue *q; u32 cmd_flags, __data_len; enum mq_rq_state { IDLE } state; } KERNEL;

enum { LATENCY, SIZE, DEPTH };
/* The kernel numbers read, write, flush and discard from zero. */
enum { OPERATION_MASK = 0xff, OTHER = 4 };

struct issued { u64 at, disk; u32 bytes, depth; };
MAP(in_flight, HASH, u64, struct issued, 65536, 0);
struct queue { s64 depth; u64 last; };
MAP(queues, HASH, u64, struct queue, 4096, 0);

/* A request is marked as in flight a moment after it is traced. */
enum { MOMENT = 10000 };

INLINE struct queue *queue_of(u64 disk)
{
	struct queue *queue = lookup(&queues, &disk), none = {};
	if (queue)
		return queue;
	update(&queues, &disk, &none, IF_NEW);
	return lookup(&queues, &disk);
}

/* Says whether it was this call that took the request off its queue. */
INLINE int retire(u64 id, u64 disk)
{
	struct queue *queue = queue_of(disk);
	if (!queue || erase(&in_flight, &id))
		return 0;
	__sync_fetch_and_add(&queue->depth, -1);
	return 1;
}

HOOK(block_rq_issue)
{
	struct request *request = (void *)arguments[0];
	u64 id = arguments[0];
	struct issued own = { now(), (u64)request->q->disk, request->__data_len }, *before = lookup(&in_flight, &id);
	struct queue *queue = own.disk ? queue_of(own.disk) : 0;
	if (!queue)
		return 0;
	/* The request was requeued, or its last completion was missed. */
	if (before)
		retire(id, before->disk);
	/* A shallow queue may not use that request again for long, and would look deeper until it did. */
	u64 last = queue->last;
	before = queue->depth ? lookup(&in_flight, &last) : 0;
	if (before && before->at + MOMENT < own.at && READ(((struct request *)last)->state) == IDLE && retire(last, own.disk))
		lose(1);

	queue->last = id;
	own.depth = queue->depth + 1;
	if (update(&in_flight, &id, &own, ANYWAY))
		lose(1);
	else
		__sync_fetch_and_add(&queue->depth, 1);
	return 0;
}

HOOK(block_rq_complete)
{
	struct request *request = (void *)arguments[0];
	u64 id = arguments[0];
	struct issued *found = lookup(&in_flight, &id);
	/* A request may complete in parts. */
	if (!found || (u32)arguments[2] < request->__data_len)
		return 0;
	struct issued own = *found;
	retire(id, own.disk);

	u32 operation = request->cmd_flags & OPERATION_MASK;
	struct key key = { .a = operation < OTHER ? operation : OTHER };
	read_kernel_text(key.name, sizeof key.name, ((struct gendisk *)own.disk)->disk_name);
	u64 values[] = { [LATENCY] = now() - own.at, [SIZE] = own.bytes, [DEPTH] = own.depth };
#pragma unroll
	for (int kind = LATENCY; kind <= DEPTH; kind++) {
		key.kind = kind;
		key.c = bucket(values[kind]);
		add(&key, 1, values[kind]);
	}
	return 0;
}
