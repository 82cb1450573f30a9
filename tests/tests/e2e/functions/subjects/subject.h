/* What the C and C++ subjects share. See subject.rs for what they print. */
#pragma once

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#if __has_attribute(noipa)
#define KEEP __attribute__((noipa))
#else
#define KEEP __attribute__((noinline))
#endif
#define NAP_US 1000
#define NAP_NS 1000000L

static inline long now_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (time.tv_sec * 1000000000L) + time.tv_nsec;
}

/* Runs the statement, and says what timing the function `name` must find. */
#define CASE(name, calls, unwound, least_ns, depth, ...) \
    do { \
        long began = now_ns(); \
        __VA_ARGS__; \
        printf("%s\t%d\t%d\t%ld\t%ld\n", name, calls, unwound, (long)(least_ns), \
               (now_ns() - began) * (depth)); \
    } while (0)

#define REPEAT(times) for (int i = 0; i < (times); i++)

/* With an argument, says that it is running and waits for its input to end. */
static inline void wait_if_asked(int argc)
{
    if (argc > 1) {
        puts("ready");
        fflush(stdout);
        while (getchar() != EOF) {
        }
    }
}
