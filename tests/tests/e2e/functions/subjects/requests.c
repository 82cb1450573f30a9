/* Requests of which every tenth is slow because of its system calls, and a tiny function. */
#include "subject.h"
#include <sys/syscall.h>

static volatile int sink;

KEEP static void request(int slow)
{
    struct timespec used = {0};
    long until = 0;

    /* The thread's own CPU time, so that it gets its samples on a busy machine too. */
    do {
        syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
        long used_ns = (used.tv_sec * 1000000000L) + used.tv_nsec;

        if (!until)
            until = used_ns + (40 * NAP_NS);
        slow = slow && used_ns < until;
    } while (slow);
}

KEEP static void tiny(void)
{
    sink++;
}

int main(int argc, char **argv)
{
    (void)argv;
    wait_if_asked(argc);
    CASE("request", 100, 0, 0, 1, REPEAT(100) request(i % 10 == 0));
    CASE("tiny", 20000, 0, 0, 1, REPEAT(20000) tiny());
    return 0;
}
