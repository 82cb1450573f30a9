-- What each process did on each CPU in each interval, from all samples, kept or not.
--
-- @column interval_id: The interval.
-- @column cpu: The CPU.
-- @column pid: The process that was running.
-- @column samples: Its samples of the event that measures time.
-- @column bpf_samples: Those in a BPF program or in a hook's dispatch.
-- @column cpu_ns: The CPU time that `samples` stand for.
-- @column bpf_ns: The CPU time that `bpf_samples` stand for.
-- @column syscall_ns: Its CPU time in the `bpf()` system call, outside programs.
-- @column user_misses: Its TLB misses in user mode; 0 where they were not sampled.
-- @column user_miss_samples: The samples behind them.
-- @column user_instructions: Its instructions in user mode; 0 where they were not sampled.
-- @column bpf_misses: The TLB misses of programs and dispatch; 0 where they were not sampled.
-- @cache
with kinds as (
    select
        stack_id,
        event_id,
        category in ('program', 'dispatch') and chosen(prog_id) as bpf,
        category = 'bpf_syscall' as syscall,
        coalesce(leaf_function in ('[user]', '[uprobes]'), false) as user_mode
    from attribution
),

everything as (
    select
        s.interval_id, s.cpu, s.pid, s.event_id, k.bpf, k.syscall, k.user_mode, 1 as samples,
        s.period, s.weighted_period
    from kinds k
    join weighted_samples s on s.stack_id = k.stack_id and s.event_id = k.event_id
    union all
    select interval_id, cpu, pid, event_id, false, false, user_mode, samples, period, weighted_period
    from weighted_counts
),

units as (
    select e.event_id, e.measures, e.times, t.unit_ns
    from events e join event_totals t on t.event_id = e.event_id
)

select
    interval_id,
    cpu,
    pid,
    sum(case when times then samples else 0 end) as samples,
    sum(case when times and bpf then samples else 0 end) as bpf_samples,
    sum(case when times then weighted_period * unit_ns else 0 end) as cpu_ns,
    sum(case when times and bpf then weighted_period * unit_ns else 0 end) as bpf_ns,
    sum(case when times and syscall then weighted_period * unit_ns else 0 end) as syscall_ns,
    sum(case when measures = 'tlb_misses' and user_mode then period else 0 end) as user_misses,
    sum(case when measures = 'tlb_misses' and user_mode then samples else 0 end) as user_miss_samples,
    sum(case when measures = 'instructions' and user_mode then period else 0 end) as user_instructions,
    sum(case when measures = 'tlb_misses' and bpf then period else 0 end) as bpf_misses
from units u
join everything s on s.event_id = u.event_id
group by interval_id, cpu, pid
