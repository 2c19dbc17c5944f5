/* What every probe shares: whose events count, and one table that they are added up in. */

typedef unsigned char u8;
typedef signed char s8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long s64;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline, unused))
/* A kernel structure, of which only the fields in use are declared. The loader finds their places. */
#define KERNEL __attribute__((preserve_access_index))
#define HAS(field) __builtin_preserve_field_info(field, 2)
#define READ(place) ({ __typeof__((void)0, (place)) value; read_kernel(&value, sizeof value, &(place)); value; })
#define HOOK(name) SECTION("tp_btf/" #name) int name(u64 *arguments)

enum { HASH = 1, ARRAY = 2, PER_CPU_HASH = 5, PER_CPU_ARRAY = 6, LRU_HASH = 9, PREFIX_TRIE = 11 };
enum { ANYWAY = 0, IF_NEW = 1 };
#define MAP(name, kind, key_type, value_type, size, flags) \
	struct { \
		int (*type)[kind]; \
		int (*max_entries)[size]; \
		int (*map_flags)[flags]; \
		key_type *key; \
		value_type *value; \
	} name SECTION(".maps")

static void *(*const lookup)(void *map, const void *key) = (void *)1;
static long (*const update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const erase)(void *map, const void *key) = (void *)3;
static u64 (*const now)(void) = (void *)5;
static u32 (*const this_cpu)(void) = (void *)8;
static long (*const read_user)(void *to, u32 size, const void *from) = (void *)112;
static long (*const read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const read_user_text)(void *to, u32 size, const void *from) = (void *)114;
static long (*const read_kernel_text)(void *to, u32 size, const void *from) = (void *)115;
static u64 (*const cgroup_at_level)(int level) = (void *)123;
static struct task_struct *(*const this_task)(void) = (void *)158;

/* The kernel gives these helpers only to programs under a licence that the GPL can take in. */
char licence[] SECTION("license") = "Dual MIT/GPL";

struct ns_common { u32 inum; } KERNEL;
struct pid_namespace { struct ns_common ns; } KERNEL;
struct upid { int nr; struct pid_namespace *ns; } KERNEL;
struct pid { u32 level; struct upid numbers[1]; } KERNEL;
struct signal_struct { struct { int counter; } KERNEL live; } KERNEL;
struct task_struct {
	u32 __state;
	int pid, tgid;
	char comm[16];
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct mm_struct *mm;
	struct files_struct *files;
	struct fs_struct *fs;
} KERNEL;

/* The loader sets whose events count. */
const volatile struct {
	u64 cgroup;
	u32 cgroup_level;
	/* This is zero for the machine's first namespace. */
	u32 pid_namespace;
	u32 own_pid;
	u32 is_listed;
} scope = {};

struct key {
	u16 epoch, kind;
	u32 pid;
	u32 a, b;
	u64 c;
	char command[16];
	char name[32];
};
struct tally { u64 count, sum; };

enum { EPOCH, LOST };
enum { ITSELF = 1, CHILDREN = 2 };
MAP(control, ARRAY, u32, u64, 2, 0);
MAP(tallies, PER_CPU_HASH, struct key, struct tally, 16384, 0);
MAP(followed, HASH, u32, u32, 32768, 0);

INLINE void lose(u64 count)
{
	u32 index = LOST;
	u64 *lost = lookup(&control, &index);
	if (lost)
		__sync_fetch_and_add(lost, count);
}

/* The reader moves the epoch on before it empties the table, so nothing is added to what it removes. */
INLINE void add(struct key *key, u64 count, u64 sum)
{
	u32 index = EPOCH;
	u64 *epoch = lookup(&control, &index);
	key->epoch = epoch ? *epoch : 0;
	struct tally *tally = lookup(&tallies, key), nothing = {};
	if (!tally) {
		update(&tallies, key, &nothing, IF_NEW);
		tally = lookup(&tallies, key);
	}
	if (!tally)
		return lose(count);
	__sync_fetch_and_add(&tally->count, count);
	__sync_fetch_and_add(&tally->sum, sum);
}

/* The least value of a histogram's bucket. There are eight between one power of two and the next. */
INLINE u64 bucket(u64 value)
{
	u64 smear = value >> 4;
	for (int shift = 1; shift < 64; shift *= 2)
		smear |= smear >> shift;
	return value & ~smear;
}

/* A process's id as abperf sees it; zero if it cannot. */
INLINE u32 pid_of(struct task_struct *task)
{
	if (!scope.pid_namespace)
		return task->tgid;
	struct pid *pid = task->group_leader->thread_pid;
	struct upid *own = (void *)&pid->numbers + (pid->level & 31) * __builtin_preserve_type_info(*(struct upid *)0, 1);
	struct pid_namespace *namespace = READ(own->ns);
	return READ(namespace->ns.inum) == scope.pid_namespace ? READ(own->nr) : 0;
}

INLINE void name_process(struct key *key, struct task_struct *task)
{
	key->pid = pid_of(task);
	read_kernel_text(key->command, sizeof key->command, task->group_leader->comm);
}

INLINE u32 following(u32 pid)
{
	u32 *how = lookup(&followed, &pid);
	return how ? *how : 0;
}

/* Whether the running task's events count. */
INLINE int is_watched(struct task_struct *task)
{
	if (scope.cgroup)
		return cgroup_at_level(scope.cgroup_level) == scope.cgroup;
	return scope.is_listed ? following(pid_of(task)) & ITSELF : pid_of(task) != scope.own_pid;
}

HOOK(sched_process_fork)
{
	u32 parent = pid_of((void *)arguments[0]), child = pid_of((void *)arguments[1]), how = ITSELF | CHILDREN;
	if (child && child != parent && following(parent) & CHILDREN && update(&followed, &child, &how, ANYWAY))
		lose(1);
	return 0;
}

/* A process that has exited is no longer followed, since its id may be given to another. */
HOOK(sched_process_exit)
{
	struct task_struct *task = (void *)arguments[0];
	u32 pid = pid_of(task);
	if (!task->signal->live.counter)
		erase(&followed, &pid);
	return 0;
}
