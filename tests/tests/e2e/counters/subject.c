// Does known amounts of work, in the order given, and prints the CPU time of each as JSON.
//
//   spin MS         computes in user mode for so much CPU time
//   bpf MS          runs the program whose id is in $PROG_ID for so much CPU time
//   fault N         takes so many page faults in user mode
//   kernel-fault N  has the kernel take so many
//   cpu N           moves to that CPU
//   stay            as the last word, waits for a signal after printing
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void spin(long until_ns)
{
    while (cpu_ns() < until_ns)
        for (volatile int step = 0; step < 200000; step++)
            ;
}

static void run_program(long until_ns)
{
    static union bpf_attr by_id, run;
    static char packet[64];
    const char *id = getenv("PROG_ID");

    by_id.prog_id = id ? strtol(id, NULL, 10) : 0;
    run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &by_id, sizeof(by_id));
    run.test.data_in = (unsigned long)packet;
    run.test.data_size_in = sizeof(packet);
    run.test.repeat = 500;
    while (cpu_ns() < until_ns) {
        run.test.data_size_out = 0;
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)))
            err(1, "running the program");
    }
}

static void fault(long pages, int in_kernel)
{
    long page_bytes = sysconf(_SC_PAGESIZE), bytes = pages * page_bytes;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int zeros = open("/dev/zero", O_RDONLY);

    if (memory == MAP_FAILED)
        err(1, "mmap");
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    for (long offset = 0; offset < bytes; offset += page_bytes) {
        if (!in_kernel)
            memory[offset] = 1;
        else if (read(zeros, memory + offset, 1) != 1)
            err(1, "read");
    }
    close(zeros);
    munmap(memory, bytes);
}

static void move_to(long cpu)
{
    cpu_set_t set = {0};

    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set))
        err(1, "moving to CPU %ld", cpu);
}

int main(int count, char **words)
{
    printf("[{\"pid\": %d", getpid());
    for (int index = 1; index + 1 < count; index += 2) {
        const char *work = words[index];
        long amount = strtol(words[index + 1], NULL, 10), start_ns = cpu_ns();

        if (strcmp(work, "spin") == 0)
            spin(start_ns + amount * 1000000);
        else if (strcmp(work, "bpf") == 0)
            run_program(start_ns + amount * 1000000);
        else if (strcmp(work, "cpu") == 0)
            move_to(amount);
        else
            fault(amount, strcmp(work, "kernel-fault") == 0);
        printf(", \"%s\": %ld", work, cpu_ns() - start_ns);
    }
    puts("}]");
    fflush(stdout);
    if (strcmp(words[count - 1], "stay") == 0)
        pause();
    return 0;
}
