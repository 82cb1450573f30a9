/* The ways in which optimised C enters and leaves a function. */
#include "subject.h"
#include <setjmp.h>
#include <stdlib.h>

void library_public(void);
void library_chosen(void);
int call_other_twin(int value);

static volatile int sink;
static jmp_buf escape;

KEEP static void nap(void)
{
    usleep(NAP_US);
    sink++;
}

KEEP static void plain(void)
{
    nap();
    sink++;
}

KEEP static void empty(void)
{
}

KEEP static int twin(int value)
{
    return value + 1;
}

KEEP static void tail_local(void)
{
    sink++;
    nap();
}

KEEP static void tail_library(void)
{
    usleep(NAP_US);
}

KEEP static void tail_pointer(void (*next)(void))
{
    nap();
    next();
}

KEEP static int recursive(int depth)
{
    if (depth > 1)
        sink += recursive(depth - 1);
    else
        nap();
    return sink;
}

KEEP static void jumps_out(int really)
{
    if (really)
        longjmp(escape, 1);
    nap();
    sink++;
}

KEEP static void catches(int really)
{
    if (!setjmp(escape))
        jumps_out(really);
    nap();
}

__attribute__((cold)) KEEP static void rarely(void)
{
    nap();
}

KEEP static int with_cold(int value)
{
    if (value % 2) {
        rarely();
        return sink + 7;
    }
    nap();
    return sink;
}

/* With no frame, only the jump's form tells the switch from a tail call. */
KEEP static void with_switch(int value)
{
    switch (value) {
    case 0:
        sink += 3;
        break;
    case 1:
        sink ^= 5;
        break;
    case 2:
        sink *= 7;
        break;
    case 3:
        sink -= 9;
        break;
    case 4:
        sink |= 2;
        break;
    case 5:
        sink &= 6;
        break;
    default:
        sink = 0;
    }
    nap();
}

__attribute__((noinline)) static int cloned(int factor, int unused)
{
    (void)unused;
    nap();
    return sink * factor;
}

__attribute__((always_inline)) static inline void inlined_call(void)
{
    usleep(NAP_US);
}

KEEP static void holds_copies(void)
{
    inlined_call();
    inlined_call();
    sink++;
}

__attribute__((always_inline)) static inline int inlined_sum(int value)
{
    return (value * 3) + sink;
}

KEEP static int holds_sum(int value)
{
    return inlined_sum(value) ^ 5;
}

/* Shapes that a compiler makes only now and then. */
void loops_to_entry(int turns);
void tail_if_zero(int value);
int holds_data(void);
void overlapping(void);
#define FUNCTION(name, code) \
    __asm__(".text\n.type " #name ", %function\n" #name ":\n" code "\n.size " #name ", .-" #name)
#ifdef __x86_64__
FUNCTION(loops_to_entry, "dec %edi; jnz loops_to_entry; ret");
FUNCTION(tail_if_zero, "test %edi, %edi; jz nap; jmp plain_nap");
FUNCTION(holds_data, "mov 1f(%rip), %eax; ret; 1: .long 0xc3c3c3c3");
FUNCTION(overlapping, "jmp 1f + 1; 1: mov $0xc3c3c3c3, %eax; ret");
#define DATA 0xc3c3c3c3
#else
FUNCTION(loops_to_entry, "subs w0, w0, #1; b.ne loops_to_entry; ret");
FUNCTION(tail_if_zero, "cmp w0, #0; b.eq nap; b plain_nap");
FUNCTION(holds_data, "ldr w0, 1f; ret; 1: .long 0xd65f03c0");
#define DATA 0xd65f03c0
#endif

KEEP void plain_nap(void)
{
    nap();
    sink--;
}

int main(int argc, char **argv)
{
    (void)argv;
    wait_if_asked(argc);
    CASE("plain", 11, 0, NAP_NS, 1, REPEAT(11) plain());
    CASE("empty", 500, 0, 0, 1, REPEAT(500) empty());
    CASE("twin@calls.c", 3, 0, 0, 1, REPEAT(3) twin(i));
    CASE("twin@twin.c", 4, 0, 0, 1, REPEAT(4) call_other_twin(i));
    CASE("tail_local", 5, 0, NAP_NS, 1, REPEAT(5) tail_local());
    CASE("tail_library", 6, 0, NAP_NS, 1, REPEAT(6) tail_library());
    CASE("tail_pointer", 7, 0, NAP_NS, 1, REPEAT(7) tail_pointer(nap));
    CASE("tail_if_zero", 8, 0, NAP_NS, 1, REPEAT(8) tail_if_zero(i % 2));
    CASE("recursive", 300, 0, NAP_NS, 100, REPEAT(3) recursive(100));
    CASE("jumps_out", 6, 3, NAP_NS, 1,
         CASE("catches", 9, 0, NAP_NS, 1, REPEAT(9) catches(i % 3 == 0)));
    CASE("with_cold", 10, 0, NAP_NS, 1, REPEAT(10) with_cold(i));
    CASE("with_switch", 14, 0, NAP_NS, 1, REPEAT(14) with_switch(i % 7));
    CASE("cloned", 4, 0, NAP_NS, 1, REPEAT(4) sink = cloned(3, i));
    CASE("inlined_call", 12, 0, NAP_NS, 1, REPEAT(6) holds_copies());
    CASE("holds_sum", 2, 0, 0, 1, REPEAT(2) holds_sum(i));
    CASE("loops_to_entry", 5, 0, 0, 1, REPEAT(5) loops_to_entry(20));
    CASE("holds_data", 3, 0, 0, 1, REPEAT(3) if ((unsigned)holds_data() != DATA) abort());
    CASE("libsubject:library_private", 4, 0, NAP_NS, 1,
         CASE("libsubject:library_public", 4, 0, NAP_NS, 1, REPEAT(4) library_public()));
    CASE("libsubject:library_chosen", 5, 0, NAP_NS, 1, REPEAT(5) library_chosen());
    return 0;
}
