/* Does a fixed amount of work, with one kind of change that a busy machine could hide or mimic. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { STEPS = 10000000 };

static void *work(void *steps) {
    volatile uint64_t state = 1;
    for (intptr_t step = 0; step < (intptr_t)steps; step++) {
        state = state * 6364136223846793005u + 1;
    }
    return NULL;
}

int main(int count, char **arguments) {
    const char *change = count > 1 ? arguments[1] : "";
    if (!strcmp(change, "threads")) {
        pthread_t other;
        if (pthread_create(&other, NULL, work, (void *)(STEPS / 2))) {
            return 1;
        }
        work((void *)(STEPS / 2));
        return pthread_join(other, NULL);
    }
    if (!strcmp(change, "hog")) {
        pid_t hogs[4];
        for (int hog = 0; hog < 4; hog++) {
            if ((hogs[hog] = fork()) == 0) {
                work((void *)INTPTR_MAX);
            }
        }
        work((void *)STEPS);
        for (int hog = 0; hog < 4; hog++) {
            if (hogs[hog] > 0) {
                kill(hogs[hog], SIGKILL);
            }
        }
        return 0;
    }
    if (!strcmp(change, "sleep")) {
        nanosleep(&(struct timespec){.tv_nsec = 3000000}, NULL);
    }
    if (!strcmp(change, "io")) {
        int file = open("written", O_WRONLY | O_CREAT | O_SYNC, 0600);
        for (int block = 0; block < 10; block++) {
            if (file < 0 || write(file, "x", 1) != 1) {
                return 1;
            }
        }
        close(file);
    }
    work((void *)STEPS);
    return 0;
}
