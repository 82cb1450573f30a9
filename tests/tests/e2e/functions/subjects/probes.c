/* USDT probes that fire only while their semaphores are set, around requests that overlap. */
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT: sys/sdt.h chooses the name */
#include "subject.h"
#include <sys/sdt.h>

#define SEMAPHORE __attribute__((section(".probes"))) volatile unsigned short
SEMAPHORE shop_order__start_semaphore;
SEMAPHORE shop_order__done_semaphore;

int main(void)
{
    /* Order i is open for i + 1 naps: all start, and then they end one by one. */
    REPEAT(10)
    {
        if (shop_order__start_semaphore)
            DTRACE_PROBE2(shop, order__start, 7, i);
    }
    for (volatile long order = 0; order < 10; order++) {
        usleep(NAP_US);
        if (shop_order__done_semaphore)
            DTRACE_PROBE1(shop, order__done, order);
    }
    return 0;
}
