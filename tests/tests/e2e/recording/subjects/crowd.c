/* crowd slots|maps|churn: makes a host that is costly to survey, and stays. */
#include "subject.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

enum { MAPS = 30000, SLOTS = 4096, FEW_SLOTS = 128, THREADS = 64 };

static int inner, many, few, hash;

static void put(int map, uint32_t key, uint32_t fd)
{
    union bpf_attr attr;

    cleared(&attr)->map_fd = map;
    attr.key = (uintptr_t)&key;
    attr.value = (uintptr_t)&fd;
    MUST(bpf(BPF_MAP_UPDATE_ELEM, &attr));
}

/* Each update waits for a grace period, so threads share the work. */
static void *fill(void *first)
{
    for (uint32_t key = *(uint32_t *)first; key < SLOTS; key += THREADS) {
        put(many, key, inner);
        if (key < FEW_SLOTS) {
            put(few, key, inner);
            put(hash, key * 1000, inner);
        }
    }
    return NULL;
}

/* At SIGUSR1, one slot of the small array gets another map. */
static void slots(void)
{
    pthread_t threads[THREADS];
    uint32_t firsts[THREADS];
    sigset_t wanted;
    int received;

    inner = announce("maps", "inner", new_map(BPF_MAP_TYPE_ARRAY, 1, 0));
    many = announce("maps", "many", new_map(BPF_MAP_TYPE_ARRAY_OF_MAPS, SLOTS, inner));
    few = announce("maps", "few", new_map(BPF_MAP_TYPE_ARRAY_OF_MAPS, FEW_SLOTS, inner));
    hash = announce("maps", "hash", new_map(BPF_MAP_TYPE_HASH_OF_MAPS, SLOTS, inner));
    for (uint32_t index = 0; index < THREADS; index++) {
        firsts[index] = index;
        MUST(-pthread_create(&threads[index], NULL, fill, &firsts[index]));
    }
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    say("ready");
    sigwait(&wanted, &received);
    put(few, 7, announce("maps", "late", new_map(BPF_MAP_TYPE_ARRAY, 1, 0)));
    say("done");
}

static void maps(void)
{
    struct rlimit files = {MAPS + 100, MAPS + 100};

    MUST(setrlimit(RLIMIT_NOFILE, &files));
    for (int index = 0; index < MAPS; index++)
        new_map(BPF_MAP_TYPE_ARRAY, 1, 0);
    say("ready");
}

/* About 200 loads a second, of programs that attach to no cgroup or interface. */
static void churn(void)
{
    say("ready");
    for (;;) {
        int prog = load(BPF_PROG_TYPE_KPROBE, 0);

        usleep(4000);
        close(prog);
    }
}

int main(int count, char **words)
{
    const char *job = words[count - 1];

    attach(MUST(open("/sys/fs/cgroup", O_RDONLY)),
           program("on_cgroup", BPF_PROG_TYPE_CGROUP_SKB, 0), BPF_CGROUP_INET_EGRESS);
    if (!strcmp(job, "slots"))
        slots();
    else if (!strcmp(job, "maps"))
        maps();
    else
        churn();
    while (pause())
        ;
}
