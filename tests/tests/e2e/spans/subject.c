// Does things a known number of times, and prints upper bounds that it measured itself.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PROBED __attribute__((noinline, used))
#define MS 1000000L
#define SIGNAL (SIGRTMIN + 17)

static volatile long sink;
static atomic_int delivered;
static atomic_int done;

static long now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static void pause_ns(long ns)
{
    syscall(SYS_nanosleep, &(struct timespec){0, ns}, NULL);
}

static struct rusage usage(void)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    return usage;
}

static pthread_t start(void *(*work)(void *))
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, work, NULL))
        abort();
    return thread;
}

// Moves to the nth of the CPUs that were allowed at the first call.
static void move_to(int nth)
{
    static cpu_set_t allowed;
    cpu_set_t one = {0};

    if (!CPU_COUNT(&allowed))
        sched_getaffinity(0, sizeof(allowed), &allowed);
    nth %= CPU_COUNT(&allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && nth-- == 0)
            CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof(one), &one);
}

// The only caller of this system call.
PROBED void nap(void)
{
    sink = syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){0, 3 * MS}, NULL);
}

PROBED void open_span(void)
{
    sink = 1;
}

PROBED void close_span(void)
{
    sink = 2;
}

PROBED void submit(long job)
{
    sink = job + 1;
}

PROBED void complete(long job)
{
    sink = job + 2;
}

PROBED long answer(long question)
{
    sink = question;
    return (question * 100) - 1;
}

PROBED int fail(int code)
{
    sink = code;
    return -code;
}

static void fault_in(size_t pages)
{
    size_t page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, pages * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    for (size_t i = 0; i < pages; i++)
        memory[i * page] = 1;
    munmap(memory, pages * page);
}

// 50 page faults, on two CPUs and with a sleep between.
PROBED void wander(int round)
{
    fault_in(20);
    pause_ns(2 * MS);
    move_to(round);
    fault_in(30);
    sink = 0;
}

static void *keep_faulting(void *unused)
{
    while (!done) {
        fault_in(10);
        pause_ns(MS / 4);
    }
    return unused;
}

static void *ask_often(void *unused)
{
    for (int i = 0; i < 2000; i++)
        syscall(SYS_getppid);
    return unused;
}

static void *leave_open(void *unused)
{
    for (int i = 0; i < 4; i++)
        open_span();
    return unused;
}

static void *complete_backwards(void *unused)
{
    for (long job = 59; job >= 10; job--)
        complete(job);
    return unused;
}

static void on_signal(int number)
{
    delivered++;
}

static void *await_signals(void *unused)
{
    while (delivered < 35)
        pause_ns(MS);
    return unused;
}

static void naps(void)
{
    struct rusage before = usage();
    long start_ns = now_ns();

    for (int i = 0; i < 20; i++)
        nap();
    long naps_ns = now_ns() - start_ns;
    struct rusage after = usage();

    printf("[{\"pid\":%d,\"naps_ns\":%ld,\"nap_switches\":%ld", getpid(), naps_ns,
           after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw);
}

static void signals(void)
{
    signal(SIGNAL, on_signal);
    for (int i = 0; i < 25; i++)
        raise(SIGNAL);
    pthread_t receiver = start(await_signals);

    for (int sent = 25; sent < 35; sent++) {
        pthread_kill(receiver, SIGNAL);
        while (delivered == sent)
            pause_ns(MS);
    }
    pthread_join(receiver, NULL);
}

static void nesting(void)
{
    for (int i = 0; i < 7; i++)
        close_span();
    // Only the outermost of these 200 holds both pauses.
    open_span();
    pause_ns(10 * MS);
    for (int i = 1; i < 200; i++)
        open_span();
    for (int i = 1; i < 200; i++)
        close_span();
    pause_ns(10 * MS);
    close_span();
    pthread_join(start(leave_open), NULL);
    open_span();
}

static void everything(void)
{
    pthread_t threads[3];

    naps();
    signals();
    nesting();
    for (int i = 0; i < 3; i++)
        threads[i] = start(ask_often);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);

    for (long job = 0; job < 50; job++)
        submit(job);
    pause_ns(5 * MS);
    pthread_join(start(complete_backwards), NULL);

    pthread_t neighbour = start(keep_faulting);
    long faults = usage().ru_minflt;

    for (int round = 0; round < 10; round++)
        wander(round);
    printf(",\"wander_faults\":%ld}]\n", usage().ru_minflt - faults);
    done = 1;
    pthread_join(neighbour, NULL);
}

// Children that all call getppid ten times, at once and on one CPU.
static void family(long children)
{
    int gate[2];

    move_to(0);
    if (pipe(gate))
        abort();
    for (long i = 0; i < children; i++) {
        if (fork())
            continue;
        close(gate[1]);
        sink = read(gate[0], gate, 1);
        for (int call = 0; call < 10; call++)
            syscall(SYS_getppid);
        _exit(0);
    }
    close(gate[1]);
    while (wait(NULL) > 0)
        ;
    printf("%d\n", getpid());
}

// Five slow spans at a fixed distance among many quick ones.
static void outliers(void)
{
    for (int i = 0; i < 5 * 4096; i++) {
        open_span();
        if (i % 4096 == 4000)
            pause_ns(60 * MS);
        close_span();
    }
}

// Spans that never sleep, on each of two CPUs in turn.
static void spin(void)
{
    struct rusage before = usage();

    for (int i = 0; i < 2000; i++) {
        long end_ns = now_ns() + (2 * MS);

        if (i % 1000 == 0)
            move_to(i / 1000);
        syscall(SYS_getppid);
        while (now_ns() < end_ns)
            sink = i;
        syscall(SYS_getsid, 0);
    }
    struct rusage after = usage();

    printf("[{\"context-switches\":%ld,\"page-faults\":%ld}]\n",
           after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw,
           after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt);
}

// More begins than there is room for, then time for a sweep, then spans that do end.
static void flood(void)
{
    for (long job = 0; job < 40000; job++)
        syscall(SYS_getpgid, -1 - job);
    sleep(3);
    for (long job = 1; job <= 100; job++) {
        syscall(SYS_getpgid, job);
        syscall(SYS_getsid, job);
    }
}

static void keys(void)
{
    ask_often(NULL);
    for (int i = 0; i < 1000; i++)
        syscall(SYS_getppid);
    for (int i = 0; i < 7; i++)
        nap();
    for (int i = 0; i < 10; i++)
        sink = answer(i % 3);
    sink = fail(2);
    for (int i = 0; i < 9; i++) {
        long job = i < 3 ? -5 : 7654321;

        submit(job);
        if (job < 0)
            pause_ns(2 * MS);
        complete(job);
    }
    signal(SIGUSR2, on_signal);
    for (int i = 0; i < 4; i++)
        raise(SIGUSR2);
    printf("%d\n", getpid());
}

static void many_keys(void)
{
    for (long job = 0; job < 20000; job++)
        syscall(SYS_getpgid, -1 - job);
}

int main(int count, char **words)
{
    if (count == 1)
        everything();
    else if (!strcmp(words[1], "outliers"))
        outliers();
    else if (!strcmp(words[1], "spin"))
        spin();
    else if (!strcmp(words[1], "flood"))
        flood();
    else if (!strcmp(words[1], "keys"))
        keys();
    else if (!strcmp(words[1], "many_keys"))
        many_keys();
    else
        family(strtol(words[1], NULL, 10));
    return 0;
}
