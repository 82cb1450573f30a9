// Stops the ext4 filesystem that holds a folder as a loss of power would: nothing more reaches its
// disk, not even the journal.

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>

#define SHUT_DOWN _IOR('X', 125, unsigned)
#define WITHOUT_FLUSHING 2

int main(int argc, char **argv)
{
    unsigned how = WITHOUT_FLUSHING;
    if (argc != 2 || ioctl(open(argv[1], O_RDONLY), SHUT_DOWN, &how) != 0) {
        perror("cut_disk");
        return 1;
    }
    return 0;
}
