/* A shared library with an IFUNC, and with a function that only its debug file names. */
#include "subject.h"

static volatile int sink;

KEEP static void library_private(void)
{
    usleep(NAP_US);
    sink++;
}

KEEP void library_public(void)
{
    library_private();
    sink++;
}

KEEP static void variant_unused(void)
{
    sink--;
}

KEEP static void variant_used(void)
{
    usleep(NAP_US);
    sink++;
}

__attribute__((used)) static void (*choose(void))(void)
{
    return sink == 1 ? variant_unused : variant_used;
}

void library_chosen(void) __attribute__((ifunc("choose")));
