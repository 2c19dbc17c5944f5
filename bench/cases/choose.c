// Runs gzip on one of the files text0, text1 and so on. Each argument is a list of variables between commas, and moves the
// choice on by one if all of those are 1.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **words) {
    int choice = 0;
    for (int i = 1; i < count; i++) {
        int all_are_set = 1;
        for (char *name = strtok(words[i], ","); name; name = strtok(NULL, ",")) {
            const char *value = getenv(name);
            all_are_set &= value && *value == '1';
        }
        choice += all_are_set;
    }
    char file[32];
    snprintf(file, sizeof file, "text%d", choice);
    execlp("gzip", "gzip", "-6", "-c", file, (char *)NULL);
    return 127;
}
