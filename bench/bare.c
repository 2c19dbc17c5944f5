/* The fastest that random 4 KiB reads can go: pread in a loop, with nothing timed or checked.
 * Usage: bare FILE SECONDS. Prints reads a second. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 4096, BETWEEN_CLOCK_READS = 4096 };

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    static _Alignas(BLOCK) char buffer[BLOCK];
    int file = argc == 3 ? open(argv[1], O_RDONLY) : -1;
    if (file < 0) {
        fputs("usage: bare FILE SECONDS\n", stderr);
        return 2;
    }
    uint64_t blocks = (uint64_t)lseek(file, 0, SEEK_END) / BLOCK, state = 1, reads = 0;
    double seconds = atof(argv[2]), start = now(), elapsed;
    do {
        for (int i = 0; i < BETWEEN_CLOCK_READS; i++, reads++) {
            state = state * 6364136223846793005u + 1442695040888963407u;
            if (pread(file, buffer, BLOCK, (off_t)((state >> 32) * blocks >> 32) * BLOCK) != BLOCK) {
                perror("pread");
                return 1;
            }
        }
    } while ((elapsed = now() - start) < seconds);
    printf("%.0f\n", (double)reads / elapsed);
    return 0;
}
