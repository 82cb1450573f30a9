/* Calls the old version of glibc's realpath three times, and the current one five times. */
#include <limits.h>
#include <stdlib.h>

char *old_realpath(const char *path, char *resolved);
__asm__(".symver old_realpath, realpath@GLIBC_2.2.5");

int main(void)
{
    char resolved[PATH_MAX];

    for (int call = 0; call < 8; call++) {
        if (!(call < 3 ? old_realpath : realpath)("/", resolved))
            return 1;
    }
    return 0;
}
