/*
 * Inlined functions in callers of many shapes. Each counts its own calls, and all of them are
 * printed: whichever can be timed without a caveat must have that count.
 */
#include "subject.h"

static volatile int sink;
static int calls[64];

__attribute__((noinline)) static int work(int value)
{
    return sink += value;
}

#define INLINE(name, number, ...) \
    __attribute__((always_inline)) static inline int name(int value) \
    { \
        calls[number]++; \
        __VA_ARGS__ \
    }

#define BODIES(caller, base) \
    INLINE(caller##_call, (base), return work(value) + 1;) \
    INLINE(caller##_two, (base) + 1, return work(1) * work(value);) \
    INLINE(caller##_early, (base) + 2, if (value % 3 == 0) return 0; return work(value);) \
    INLINE(caller##_loop, (base) + 3, REPEAT(value % 5) sink += i; return sink;) \
    INLINE( \
        caller##_until, (base) + 4, while (work(1) % 4) {} return value;) \
    INLINE(caller##_either, (base) + 5, return value & 1 ? work(2) : work(value) * 9;)

#define CALLERS(caller, base, shape) \
    BODIES(caller, base) \
    __attribute__((noinline)) static void caller(int n) \
    { \
        shape(caller##_call) shape(caller##_two) shape(caller##_early) shape(caller##_loop) \
            shape(caller##_until) shape(caller##_either) \
    }

#define ONCE(f) sink = f(n);
#define TWICE(f) f(n), f(n + 1);
#define LOOPED(f) REPEAT(n) f(i);
#define INVARIANT(f) REPEAT(n) f(n);
#define GUARDED(f) \
    if (n % 4) \
        n += f(n) & 1;
#define NESTED(f) REPEAT(n) for (int j = 0; j < 3; j++) sink = f(j + n);
#define UNTIL(f) \
    for (int left = 9; f(n) % 3 && left > 0; left--) { \
    }

CALLERS(once, 0, ONCE)
CALLERS(twice, 6, TWICE)
CALLERS(looped, 12, LOOPED)
CALLERS(invariant, 18, INVARIANT)
CALLERS(guarded, 24, GUARDED)
CALLERS(nested, 30, NESTED)
CALLERS(until, 36, UNTIL)

int main(void)
{
    void (*volatile callers[])(int) = {once, twice, looped, invariant, guarded, nested, until};
    const char *names[] = {"once", "twice", "looped", "invariant", "guarded", "nested", "until"};
    const char *bodies[] = {"call", "two", "early", "loop", "until", "either"};
    long began = now_ns();

    REPEAT(7 * 12) callers[i % 7](i / 7);
    REPEAT(42)
    printf("%s_%s\t%d\t0\t0\t%ld\n", names[i / 6], bodies[i % 6], calls[i], now_ns() - began);
    return 0;
}
