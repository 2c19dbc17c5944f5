/* The time that each interrupt takes, and from whom. A hard interrupt's time is not also a soft one's. */

#include "../probe/probe.h"

struct irqaction { const char *name; } KERNEL;

enum { HARD, SOFT, TIMER, CALL };

struct started { u64 hard, soft; };
MAP(started, PER_CPU_ARRAY, u32, struct started, 1, 0);

INLINE struct started *this_cpus(void)
{
	u32 only = 0;
	return lookup(&started, &only);
}

INLINE void charge(u16 kind, u32 number, const char *name, u64 time)
{
	struct task_struct *task = this_task();
	if (!is_watched(task))
		return;
	struct key key = { .kind = kind, .a = number, .b = this_cpu() };
	name_process(&key, task);
	if (name)
		read_kernel_text(key.name, sizeof key.name, name);
	add(&key, 1, time);
}

INLINE int enter_hard(void)
{
	struct started *own = this_cpus();
	if (own)
		own->hard = now();
	return 0;
}

INLINE int leave_hard(u16 kind, u32 number, const char *name)
{
	struct started *own = this_cpus();
	if (!own || !own->hard)
		return 0;
	u64 time = now() - own->hard;
	own->hard = 0;
	if (own->soft)
		own->soft += time;
	charge(kind, number, name, time);
	return 0;
}

HOOK(irq_handler_entry) { return enter_hard(); }
HOOK(irq_handler_exit) { return leave_hard(HARD, arguments[0], ((struct irqaction *)arguments[1])->name); }

/* x86 has interrupts that go through no handler. */
HOOK(local_timer_entry) { return enter_hard(); }
HOOK(local_timer_exit) { return leave_hard(TIMER, 0, 0); }
HOOK(call_function_entry) { return enter_hard(); }
HOOK(call_function_exit) { return leave_hard(CALL, 0, 0); }
HOOK(call_function_single_entry) { return enter_hard(); }
HOOK(call_function_single_exit) { return leave_hard(CALL, 0, 0); }

HOOK(softirq_entry)
{
	struct started *own = this_cpus();
	if (own)
		own->soft = now();
	return 0;
}

HOOK(softirq_exit)
{
	struct started *own = this_cpus();
	if (!own || !own->soft)
		return 0;
	/* The clock is read last, so that an interrupt between the two cannot make the time negative. */
	u64 since = *(volatile u64 *)&own->soft, time = now() - since;
	own->soft = 0;
	charge(SOFT, arguments[0], 0, time);
	return 0;
}
