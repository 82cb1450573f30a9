/*
 * Calls a function of its own and one of the library 200 times, once its input ends. Before that
 * it enters the chroot `jail` if asked to, and its main thread exits `early` or `late`.
 * After a late exit it also waits for a file called `go`.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "subject.h"

void library_public(void);

static volatile int sink;

KEEP static void own(void)
{
    sink++;
}

static void *work(void *wait)
{
    wait_if_asked(wait ? 2 : 1);
    while (!wait && access("go", F_OK))
        usleep(NAP_US * 50);
    CASE("own", 200, 0, 0, 1, REPEAT(200) own());
    CASE("library_public", 200, 0, NAP_NS, 1, REPEAT(200) library_public());
    exit(0);
}

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    int late = !strcmp(how, "late");
    pthread_t thread;

    if (!strcmp(how, "jail") && chroot("jail"))
        return 1;
    wait_if_asked(late ? 2 : 1);
    if (pthread_create(&thread, NULL, work, late ? NULL : &thread))
        return 1;
    if (late || !strcmp(how, "early"))
        pthread_exit(NULL);
    return pthread_join(thread, NULL);
}
