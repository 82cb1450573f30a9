/* attacher JOB...: attaches programs in the ways that brr-workload does not, and stays. */
#include "subject.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <net/if.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* Newer than the headers that this may be built with. */
enum { TYPE_NETFILTER = 32, ON_NETFILTER = 45, ON_TCX_EGRESS = 47, ON_NETKIT_PEER = 55 };

/* From now on only the socket keeps the program. */
static void give(int socket, int option, int prog)
{
    MUST(setsockopt(socket, SOL_SOCKET, option, &prog, sizeof(prog)));
    close(prog);
}

static void sockets(void)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sock_filter accept = {.code = BPF_RET | BPF_K, .k = 1};
    struct sock_fprog classic = {.len = 1, .filter = &accept};
    int shared = MUST(socket(AF_INET, SOCK_DGRAM, 0));
    int on = 1;

    give(MUST(socket(AF_INET, SOCK_STREAM, 0)), SO_ATTACH_BPF,
         program("tcp_filter", BPF_PROG_TYPE_SOCKET_FILTER, 0));
    give(MUST(socket(AF_PACKET, SOCK_RAW, 0)), SO_ATTACH_BPF,
         program("packet_filter", BPF_PROG_TYPE_SOCKET_FILTER, 0));
    MUST(setsockopt(shared, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)));
    MUST(bind(shared, (struct sockaddr *)&loopback, sizeof(loopback)));
    give(shared, SO_ATTACH_REUSEPORT_EBPF, program("picker", BPF_PROG_TYPE_SK_REUSEPORT, 0));
    MUST(setsockopt(shared, SOL_SOCKET, SO_ATTACH_FILTER, &classic, sizeof(classic)));
    program("unused_filter", BPF_PROG_TYPE_SOCKET_FILTER, 0);
}

static void sockmaps(void)
{
    int map = announce("maps", "sockmap", new_map(BPF_MAP_TYPE_SOCKMAP, 4, 0));
    int hash = announce("maps", "sockhash", new_map(BPF_MAP_TYPE_SOCKHASH, 4, 0));

    attach(map, program("verdict", BPF_PROG_TYPE_SK_SKB, 0), BPF_SK_SKB_STREAM_VERDICT);
    attach(hash, program("sender", BPF_PROG_TYPE_SK_MSG, 0), BPF_SK_MSG_VERDICT);
}

/* `details` are the words that follow a link's flags. */
static void link_to(const char *name, int type, int attach_type, int target, const void *details,
                    size_t bytes)
{
    union bpf_attr attr;

    cleared(&attr)->link_create.prog_fd = program(name, type, attach_type);
    attr.link_create.target_fd = target;
    attr.link_create.attach_type = attach_type;
    memcpy((char *)&attr + 16, details, bytes);
    MUST(bpf(BPF_LINK_CREATE, &attr));
}

static void on_returns(const char *name, const char **functions, uint32_t count)
{
    struct {
        uint32_t flags, count;
        const char **functions;
    } details = {BPF_F_KPROBE_MULTI_RETURN, count, functions};

    link_to(name, BPF_PROG_TYPE_KPROBE, BPF_TRACE_KPROBE_MULTI, 0, &details, sizeof(details));
}

/* A link that Linux 6.1 has, and does not describe. */
static void probes(void)
{
    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(clock),
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = 1000000000};
    int event = MUST(syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0));

    link_to("ticker", BPF_PROG_TYPE_PERF_EVENT, BPF_PERF_EVENT, event, "", 0);
}

/* The links of Linux 6.12. The file `functions` names many. */
static void links(void)
{
    static char names[100][128];
    const char *functions[100];
    uint32_t ipv6_output[] = {10, 3, 7};
    uint32_t count = 0;
    FILE *list = fopen("functions", "r");

    while (list && count < 100 && fscanf(list, "%127s", names[count]) == 1) {
        functions[count] = names[count];
        count++;
    }
    if (list)
        fclose(list);
    on_returns("on_one_return", (const char *[]){"tcp_close"}, 1);
    on_returns("on_many_returns", functions, count);
    link_to("firewall", TYPE_NETFILTER, ON_NETFILTER, 0, ipv6_output, sizeof(ipv6_output));
    link_to("by_tcx", BPF_PROG_TYPE_SCHED_CLS, ON_TCX_EGRESS, (int)if_nametoindex("a0"), "", 0);
    link_to("by_netkit", BPF_PROG_TYPE_SCHED_CLS, ON_NETKIT_PEER, (int)if_nametoindex("kit"), "",
            0);
    link_to("linked_sender", BPF_PROG_TYPE_SK_MSG, BPF_SK_MSG_VERDICT,
            announce("maps", "linked", new_map(BPF_MAP_TYPE_SOCKMAP, 4, 0)), "", 0);
}

/* Programs for tc and ip to attach. Only their pins keep them. */
static void pins(void)
{
    const struct {
        const char *name;
        int type;
    } all[] = {
        {"native", BPF_PROG_TYPE_XDP},           {"generic", BPF_PROG_TYPE_XDP},
        {"classifier", BPF_PROG_TYPE_SCHED_CLS}, {"on_root", BPF_PROG_TYPE_SCHED_CLS},
        {"u32_action", BPF_PROG_TYPE_SCHED_ACT}, {"all_action", BPF_PROG_TYPE_SCHED_ACT},
        {"arriving", BPF_PROG_TYPE_LWT_IN},      {"sending_a", BPF_PROG_TYPE_LWT_XMIT},
        {"sending_b", BPF_PROG_TYPE_LWT_XMIT},   {"unused_sender", BPF_PROG_TYPE_LWT_XMIT},
        {"unused_out", BPF_PROG_TYPE_LWT_OUT},   {"segment", BPF_PROG_TYPE_LWT_SEG6LOCAL},
    };

    for (size_t index = 0; index < sizeof(all) / sizeof(all[0]); index++) {
        union bpf_attr attr;
        char path[64];

        snprintf(path, sizeof(path), "/sys/fs/bpf/%s", all[index].name);
        cleared(&attr)->bpf_fd = program(all[index].name, all[index].type, 0);
        attr.pathname = (uintptr_t)path;
        MUST(bpf(BPF_OBJ_PIN, &attr));
        close((int)attr.bpf_fd);
    }
}

static void cgroup(void)
{
    attach(MUST(open("/sys/fs/cgroup/service", O_RDONLY)),
           program("on_cgroup", BPF_PROG_TYPE_CGROUP_SKB, 0), BPF_CGROUP_INET_EGRESS);
}

static void *stay(void *unused)
{
    say("ready");
    while (pause())
        ;
    return unused;
}

int main(int count, char **words)
{
    const struct {
        const char *name;
        void (*run)(void);
    } jobs[] = {{"sockets", sockets}, {"sockmaps", sockmaps}, {"probes", probes},
                {"links", links},     {"pins", pins},         {"cgroup", cgroup}};
    struct rlimit unlimited = {RLIM_INFINITY, RLIM_INFINITY};
    pthread_t other;

    /* Before Linux 5.11 programs and maps count as locked memory. */
    MUST(setrlimit(RLIMIT_MEMLOCK, &unlimited));
    for (int word = 1; word < count; word++)
        for (size_t job = 0; job < sizeof(jobs) / sizeof(jobs[0]); job++)
            if (!strcmp(words[word], jobs[job].name))
                jobs[job].run();
    if (!strcmp(words[count - 1], "leave") && !pthread_create(&other, NULL, stay, NULL))
        pthread_exit(NULL);
    stay(NULL);
}
