// Makes COUNT calls each of `step`, `submit`, `complete` and getppid. It does so in a thread of a
// child, which the recorder must find by following the command's descendants.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long last;

__attribute__((noinline)) void step(void)
{
    last = getppid();
}

__attribute__((noinline)) void submit(long job)
{
    last = job;
}

__attribute__((noinline)) void complete(long job)
{
    last = -job;
}

// Half of the jobs are completed under a key that was never submitted.
static void *work(void *text)
{
    long count = strtol(text, NULL, 10);

    for (long job = 0; job < count; job++) {
        submit(job);
        step();
        complete(job % 2 ? job : count + job);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int status = 0;

    if (argc != 2)
        return 2;
    if (fork())
        return wait(&status) < 0 || status;
    return pthread_create(&thread, NULL, work, argv[1]) || pthread_join(thread, NULL);
}
