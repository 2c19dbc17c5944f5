/* Each query's latency, and who took its CPU away. A query's text is never read. */

#include "../probe/probe.h"

enum { LATENCY, PREEMPTOR };
enum { WAS_PREEMPTED = 1, WAS_CACHED = 2 };
/* MySQL's commands for a query and for a prepared statement. */
enum { QUERY = 3, EXECUTE = 23 };

/* Set by the loader: where the register with the command is, and the one with a function's result. */
const volatile u32 command_at = 0, result_at = 0;

struct query {
	u64 began;
	/* While the query waits for the CPU: since when, and who took it. */
	u64 off_since;
	u32 flags, pid;
	char command[16];
};
/* A thread that dies in a query leaves its entry to be pushed out. */
MAP(queries, LRU_HASH, u32, struct query, 32768, 0);

INLINE int register_at(void *registers, u32 offset)
{
	u64 value = 0;
	read_kernel(&value, sizeof value, registers + offset);
	return value;
}

INLINE struct query *query_of(struct task_struct *task)
{
	u32 thread = task->pid;
	struct query *query = lookup(&queries, &thread);
	return query && query->began ? query : 0;
}

INLINE int start(void)
{
	struct task_struct *task = this_task();
	if (!is_watched(task))
		return 0;
	u32 thread = task->pid;
	struct query fresh = { .began = now() }, *old = lookup(&queries, &thread);
	if (old)
		*old = fresh;
	else if (update(&queries, &thread, &fresh, ANYWAY))
		lose(1);
	return 0;
}

SECTION("uprobe") int begin_command(void *registers)
{
	int command = register_at(registers, command_at);
	return command == QUERY || command == EXECUTE ? start() : 0;
}

SECTION("uprobe") int begin(void *registers) { return start(); }

INLINE int finish(void)
{
	struct query *query = query_of(this_task());
	if (!query)
		return 0;
	u64 time = now() - query->began;
	struct key key = { .kind = LATENCY, .a = query->flags, .c = bucket(time) };
	query->began = 0;
	add(&key, 1, time);
	return 0;
}

SECTION("uprobe") int end(void *registers) { return finish(); }
SECTION("uretprobe") int end_command(void *registers) { return finish(); }

SECTION("uretprobe") int cache_answered(void *registers)
{
	struct query *query = query_of(this_task());
	if (query && register_at(registers, result_at) > 0)
		query->flags |= WAS_CACHED;
	return 0;
}

HOOK(sched_switch)
{
	struct task_struct *leaving = (void *)arguments[1], *coming = (void *)arguments[2];
	/* A thread that goes to sleep gives the CPU up of its own accord. */
	struct query *query = (u8)arguments[0] || !leaving->__state ? query_of(leaving) : 0;
	if (query) {
		query->flags |= WAS_PREEMPTED;
		query->off_since = now();
		query->pid = pid_of(coming);
		read_kernel_text(query->command, sizeof query->command, coming->group_leader->comm);
	}
	query = query_of(coming);
	if (query && query->off_since) {
		struct key key = { .kind = PREEMPTOR, .pid = query->pid };
		read_kernel_text(key.command, sizeof key.command, query->command);
		add(&key, 1, now() - query->off_since);
		query->off_since = 0;
	}
	return 0;
}
