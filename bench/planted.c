/* A program with a fixed amount of work, and faults that can be switched on: planted KIND AMOUNT */

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static volatile unsigned long sink;
static long amount;

__attribute__((noinline)) static void usual_work(void)
{
	for (long step = 0; step < 20000000; step++)
		sink = sink * 3 + step;
}

__attribute__((noinline)) static void slow_function(void)
{
	for (long step = 0; step < amount; step++)
		sink = sink * 5 + step;
}

static void touch_new_pages(void)
{
	char *pages = mmap(NULL, (amount + 1) << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(pages, (amount + 1) << 12, MADV_NOHUGEPAGE);
	for (long page = 0; page < amount; page++)
		pages[page << 12] = 1;
}

static void *take_turns(void *lock)
{
	for (volatile int turn = 0; turn < 4000; turn++) {
		pthread_mutex_lock(lock);
		for (volatile int step = 0; step < 3000; step++)
			;
		pthread_mutex_unlock(lock);
	}
	return NULL;
}

/* Two threads, with a lock each or one between them. */
static void lock(void)
{
	static pthread_mutex_t locks[16] = { PTHREAD_MUTEX_INITIALIZER };
	pthread_t other;
	pthread_create(&other, NULL, take_turns, &locks[amount ? 0 : 15]);
	take_turns(&locks[0]);
	pthread_join(other, NULL);
}

static void allocate(void)
{
	static void *blocks[4096];
	unsigned long random = 1;
	for (long step = 0; step < amount; step++) {
		random = random * 6364136223846793005 + 1442695040888963407;
		free(blocks[random >> 52]);
		blocks[random >> 52] = malloc(16 + (random >> 20) % 4000);
	}
}

int main(int count, char **words)
{
	if (count != 3)
		return 2;
	amount = atol(words[2]);
	if (!strcmp(words[1], "lock"))
		lock();
	else if (!strcmp(words[1], "allocate"))
		allocate();
	else
		usual_work();
	if (!strcmp(words[1], "function"))
		slow_function();
	if (!strcmp(words[1], "faults"))
		touch_new_pages();
	return 0;
}
