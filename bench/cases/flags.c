// Small kernels whose speed depends on a compiler's flags, or on the allocator's settings.
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int cells[4096];
static void *volatile kept;

__attribute__((noinline)) static int fold(int seed) {
    for (int i = 0; i < 4096; i++) {
        seed = (seed + cells[i] * 3) & 0xffff;
    }
    return seed;
}

__attribute__((noinline)) static int distance(int seed) {
    double sum = 0;
    for (int i = 0; i < 4096; i++) {
        sum += fabs((double)(cells[i] - seed));
    }
    return (int)sum & 0xffff;
}

__attribute__((noinline)) static int allocate(size_t bytes) {
    char *block = malloc(bytes);
    if (!block) {
        abort();
    }
    memset(block, 1, bytes);
    kept = block;
    free(block);
    return 0;
}

int main(int count, char **words) {
    int seed = 1;
    for (int i = 0; i < 4096; i++) {
        cells[i] = i * count;
    }
    for (int turn = 0; count > 1 && turn < 2000; turn++) {
        if (!strcmp(words[1], "fold")) {
            seed = fold(seed);
        } else if (!strcmp(words[1], "distance")) {
            seed = distance(seed);
        } else if (!strcmp(words[1], "large")) {
            seed += allocate(100000);
        } else {
            for (int i = 0; i < 100; i++) {
                seed += allocate(64);
            }
        }
    }
    return seed < 0;
}
