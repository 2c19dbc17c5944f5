/* File I/O and calls on names, by filesystem. A call is seen as it returns, when its result is known. */

#include "../probe/probe.h"

struct pt_regs___x86 { u64 di, si, dx, r10, orig_ax; } KERNEL;
struct pt_regs___arm { u64 regs[31], orig_x0; int syscallno; } KERNEL;
struct super_block { u32 s_dev; } KERNEL;
struct inode { u16 i_mode; u64 i_ino; u32 i_rdev; struct super_block *i_sb; } KERNEL;
struct qstr { const char *name; } KERNEL;
struct dentry { struct qstr d_name; struct inode *d_inode; } KERNEL;
struct path { struct dentry *dentry; } KERNEL;
struct file { u32 f_mode; s64 f_pos; struct inode *f_inode; struct path f_path; } KERNEL;
struct fdtable { u32 max_fds; struct file **fd; } KERNEL;
struct files_struct { struct fdtable *fdt; } KERNEL;
struct fs_struct { struct path root, pwd; } KERNEL;
struct address_space { struct inode *host; } KERNEL;

struct kiocb { s64 ki_pos; } KERNEL;
struct io_rw { struct kiocb kiocb; u64 addr; u32 len; } KERNEL;
struct io_rsrc_node { u64 file_ptr; } KERNEL;
struct io_rsrc_data { u32 nr; struct io_rsrc_node **nodes; } KERNEL;
struct io_file_table { struct io_rsrc_data data; } KERNEL;
/* This is the table's layout before Linux 6.13. */
struct io_file_table___flat { u64 *files; } KERNEL;
struct io_ring_ctx { struct io_file_table file_table; } KERNEL;
struct io_cqe { int fd; } KERNEL;
struct io_kiocb { u8 opcode; u32 flags; struct io_cqe cqe; struct io_ring_ctx *ctx; } KERNEL;

/* These two are the kernel's interface to programs, and never change. */
struct iocb { u64 data; u32 key, flags; u16 opcode, priority; u32 fd; u64 buffer, length; s64 offset; };
struct iovec { u64 base, length; };

static struct pt_regs *(*const registers_of)(struct task_struct *task) = (void *)175;

/* The kinds that are counted. The number of a kind of write is that of its read plus one. */
enum { SEQUENTIAL = 0, RANDOM = 2, PAGE = 4, LOOKUP = 6, LISTING, ATTRIBUTE, CREATE, REMOVE, RENAME };
/* What a system call does, besides those from LOOKUP on. */
enum { IGNORED, MOVES = 16, MOVES_AT = 18, OPENS = 20, SUBMITS };
enum { TYPE_MASK = 0170000, DIRECTORY = 0040000, REGULAR = 0100000, BLOCK_DEVICE = 0060000 };
enum { WAS_CREATED = 0x100000, IN_CURRENT_DIRECTORY = -100, IS_REGISTERED = 1 };
enum { MOST_REQUESTS = 4096, MOST_VECTORS = 1024, MOST_CALLS = 512 };

/* Set by the loader: what each call does, and which of its arguments are its descriptor and its path. */
const volatile struct { u8 does; s8 descriptor, path; } calls[MOST_CALLS] = {};
const volatile u32 by_process = 0, by_file = 0, page_bytes = 0;

/* Where the last read and the last write of an open file ended. */
struct opened { u64 file, inode; };
struct ends { s64 of[2]; };
MAP(ends, LRU_HASH, struct opened, struct ends, 32768, 0);

/* The paths that lead from a directory into another filesystem. */
struct route { u32 bits, device; u64 inode; char path[112]; };
MAP(routes, PREFIX_TRIE, struct route, u32, 65536, 1);

INLINE u64 argument(void *registers, int index)
{
	struct pt_regs___x86 *x86 = registers;
	struct pt_regs___arm *arm = registers;
	u64 first, second, third, fourth;
	if (HAS(x86->di))
		first = x86->di, second = x86->si, third = x86->dx, fourth = x86->r10;
	else
		first = arm->orig_x0, second = arm->regs[1], third = arm->regs[2], fourth = arm->regs[3];
	/* Keeps the compiler from loading through a computed address, which the verifier refuses. */
	asm volatile("" : "+r"(first), "+r"(second), "+r"(third), "+r"(fourth));
	return index == 0 ? first : index == 1 ? second : index == 2 ? third : fourth;
}

/* The number of the system call is negative outside one. */
INLINE s64 call_number(void *registers)
{
	struct pt_regs___x86 *x86 = registers;
	return HAS(x86->orig_ax) ? (s64)x86->orig_ax : ((struct pt_regs___arm *)registers)->syscallno;
}

INLINE struct file *file_of(u32 descriptor)
{
	struct fdtable *table = this_task()->files->fdt;
	struct file **files = table->fd;
	return descriptor < table->max_fds ? READ(files[descriptor]) : 0;
}

INLINE u32 device_of(struct inode *inode)
{
	struct super_block *filesystem = READ(inode->i_sb);
	return READ(filesystem->s_dev);
}

INLINE void count(u16 kind, u32 device, struct file *file, u64 operations, u64 bytes)
{
	struct key key = { .kind = kind, .a = device };
	if (by_process)
		name_process(&key, this_task());
	if (by_file && file) {
		struct inode *inode = READ(file->f_inode);
		struct dentry *entry = READ(file->f_path.dentry);
		key.c = READ(inode->i_ino);
		read_kernel_text(key.name, sizeof key.name, READ(entry->d_name.name));
	}
	add(&key, operations, bytes);
}

/* A request is sequential if it starts where the last read or write of that open file ended, or is the first and at 0. */
INLINE void transfer(struct file *file, int is_write, s64 offset, u64 bytes)
{
	struct inode *inode = READ(file->f_inode);
	u16 type = READ(inode->i_mode) & TYPE_MASK;
	if (type != REGULAR && type != BLOCK_DEVICE)
		return;
	struct opened opened = { (u64)file, (u64)inode };
	struct ends first = {}, *known = lookup(&ends, &opened), *last = known ? known : &first;
	s64 own = is_write ? last->of[1] : last->of[0], other = is_write ? last->of[0] : last->of[1];
	int is_sequential = offset == own || (offset && offset == other);
	struct ends next = { { is_write ? other : offset + bytes, is_write ? offset + bytes : other } };
	if (known)
		*known = next;
	else
		update(&ends, &opened, &next, ANYWAY);
	count((is_sequential ? SEQUENTIAL : RANDOM) + !!is_write, type == REGULAR ? device_of(inode) : READ(inode->i_rdev), file, 1, bytes);
}

/* Functions that are not static are verified once, however often a loop calls them. */
__attribute__((noinline)) int vector_bytes(u64 vectors, u32 length)
{
	int bytes = 0;
	for (u32 index = 0; index < MOST_VECTORS && index < length; index++) {
		struct iovec vector = {};
		read_user(&vector, sizeof vector, (struct iovec *)vectors + index);
		bytes += vector.length;
	}
	return bytes;
}

__attribute__((noinline)) int submitted(u64 pointers, u32 index)
{
	enum { READ_AT, WRITE_AT, READ_VECTORS = 7, WRITE_VECTORS };
	struct iocb *pointer = 0, request;
	if (read_user(&pointer, sizeof pointer, (struct iocb **)pointers + index) || read_user(&request, sizeof request, pointer)) {
		lose(1);
		return 0;
	}
	int has_vectors = request.opcode == READ_VECTORS || request.opcode == WRITE_VECTORS;
	struct file *file = has_vectors || request.opcode <= WRITE_AT ? file_of(request.fd) : 0;
	if (file)
		transfer(file, request.opcode == WRITE_AT || request.opcode == WRITE_VECTORS, request.offset,
			 has_vectors ? (u32)vector_bytes(request.buffer, request.length) : request.length);
	return 0;
}

/* The filesystem of a path, going by its text and the mount table. */
INLINE u32 device_along(int descriptor, const char *path)
{
	struct route route = { .bits = 8 * (sizeof route - sizeof route.bits) };
	if (path && read_user_text(route.path, sizeof route.path, path) > 2 && route.path[0] == '.' && route.path[1] == '/')
		read_user_text(route.path, sizeof route.path, path + 2);
	struct fs_struct *places = this_task()->fs;
	struct dentry *start = route.path[0] == '/' ? READ(places->root.dentry) : READ(places->pwd.dentry);
	if (route.path[0] != '/' && descriptor != IN_CURRENT_DIRECTORY) {
		struct file *file = file_of(descriptor);
		start = READ(file->f_path.dentry);
	}
	struct inode *inode = READ(start->d_inode);
	u16 type = READ(inode->i_mode) & TYPE_MASK;
	/* Pipes, sockets and terminals are on no filesystem that anyone cares about. */
	if (type != REGULAR && type != DIRECTORY)
		return 0;
	route.device = device_of(inode);
	route.inode = READ(inode->i_ino);
	u32 *beyond = lookup(&routes, &route);
	return beyond ? *beyond : route.device;
}

HOOK(sys_exit)
{
	void *registers = (void *)arguments[0];
	s64 result = arguments[1];
	u64 number = call_number(registers);
	if (number >= MOST_CALLS)
		return 0;
	u8 does = calls[number].does;
	if (does == IGNORED || !is_watched(this_task()))
		return 0;

	if (does == SUBMITS) {
		u64 pointers = argument(registers, 2);
		for (u32 index = 0; index < MOST_REQUESTS && index < result; index++)
			submitted(pointers, index);
		if (result > MOST_REQUESTS)
			lose(result - MOST_REQUESTS);
	} else if (does >= MOVES && does < OPENS) {
		struct file *file = result > 0 ? file_of(argument(registers, 0)) : 0;
		s64 offset = does >= MOVES_AT ? (s64)argument(registers, 3) : -1;
		if (file)
			transfer(file, does & 1, offset < 0 ? READ(file->f_pos) - result : offset, result);
	} else if (does == OPENS && result >= 0) {
		struct file *file = file_of(result);
		struct opened opened = { (u64)file, (u64)READ(file->f_inode) };
		/* The kernel reuses the memory of a file that was closed. */
		erase(&ends, &opened);
		count(READ(file->f_mode) & WAS_CREATED ? CREATE : LOOKUP, device_of((void *)opened.inode), file, 1, 0);
	} else {
		int descriptor = calls[number].descriptor, path = calls[number].path;
		u32 device = device_along(descriptor < 0 ? IN_CURRENT_DIRECTORY : argument(registers, descriptor),
					  path < 0 ? 0 : (char *)argument(registers, path));
		/* A call that failed did no more than look. */
		if (device && (result >= 0 || path >= 0))
			count(result < 0 ? LOOKUP : does, device, 0, 1, 0);
	}
	return 0;
}

INLINE struct file *registered_file(struct io_ring_ctx *ring, u32 index)
{
	struct io_file_table *table = &ring->file_table;
	u64 tagged;
	if (HAS(table->data)) {
		struct io_rsrc_node **nodes = READ(table->data.nodes);
		struct io_rsrc_node *node = index < READ(table->data.nr) ? READ(nodes[index]) : 0;
		tagged = READ(node->file_ptr);
	} else {
		u64 *files = READ(((struct io_file_table___flat *)table)->files);
		tagged = READ(files[index]);
	}
	return (void *)(tagged & ~7ull);
}

HOOK(io_uring_submit_req)
{
	const u64 reads = 1ull << 1 | 1ull << 4 | 1ull << 22 | 1ull << 60, writes = 1ull << 2 | 1ull << 5 | 1ull << 23 | 1ull << 61;
	const u64 with_vectors = 1ull << 1 | 1ull << 2 | 1ull << 60 | 1ull << 61;
	struct io_kiocb *request = (void *)arguments[0];
	u64 operation = request->opcode < 64 ? 1ull << request->opcode : 0;
	if (!(operation & (reads | writes)) || !is_watched(this_task()))
		return 0;
	u32 descriptor = request->cqe.fd;
	struct file *file = READ(request->flags) & IS_REGISTERED ? registered_file(request->ctx, descriptor) : file_of(descriptor);
	/* A request begins with what its kind of operation needs. */
	struct io_rw *own = (void *)request;
	s64 offset = READ(own->kiocb.ki_pos);
	u32 length = READ(own->len);
	if (file)
		transfer(file, !!(operation & writes), offset < 0 ? READ(file->f_pos) : offset,
			 operation & with_vectors ? (u32)vector_bytes(READ(own->addr), length) : length);
	return 0;
}

INLINE int paged(int is_write, struct address_space *mapping, u64 pages)
{
	if (mapping && is_watched(this_task()))
		count(PAGE + is_write, device_of(READ(mapping->host)), 0, 1, pages * page_bytes);
	return 0;
}

HOOK(mm_filemap_fault) { return paged(0, (void *)arguments[0], 1); }
HOOK(mm_filemap_map_pages) { return paged(0, (void *)arguments[0], arguments[2] - arguments[1] + 1); }

/* Outside a system call, only a write to a mapping dirties a page. */
HOOK(writeback_dirty_folio)
{
	struct task_struct *task = this_task();
	return task->mm && call_number(registers_of(task)) < 0 ? paged(1, (void *)arguments[1], 1) : 0;
}
