/* Each request's latency and size, and the depth of its device's queue, from issue to completion. */

#include "../probe/probe.h"

struct gendisk { char disk_name[32]; } KERNEL;
struct request_queue { struct gendisk *disk; } KERNEL;
struct request { struct request_queue *q; u32 cmd_flags, __data_len; } KERNEL;

enum { LATENCY, SIZE, DEPTH };
/* The kernel numbers read, write, flush and discard from zero. */
enum { OPERATION_MASK = 0xff, OTHER = 4 };

struct issued { u64 at, disk; u32 bytes, depth; };
MAP(in_flight, HASH, u64, struct issued, 65536, 0);
MAP(depths, HASH, u64, s64, 4096, 0);

INLINE s64 deepen(u64 disk, s64 by)
{
	s64 *depth = lookup(&depths, &disk), none = 0;
	if (!depth) {
		update(&depths, &disk, &none, IF_NEW);
		depth = lookup(&depths, &disk);
	}
	if (!depth)
		return 0;
	__sync_fetch_and_add(depth, by);
	return *depth;
}

HOOK(block_rq_issue)
{
	struct request *request = (void *)arguments[0];
	u64 id = arguments[0];
	struct issued own = { now(), (u64)request->q->disk, request->__data_len }, *before = lookup(&in_flight, &id);
	if (!own.disk)
		return 0;
	/* It was requeued, or its last completion was missed. */
	if (before)
		deepen(before->disk, -1);
	own.depth = deepen(own.disk, 1);
	if (update(&in_flight, &id, &own, ANYWAY)) {
		deepen(own.disk, -1);
		lose(1);
	}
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
	erase(&in_flight, &id);
	deepen(own.disk, -1);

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
