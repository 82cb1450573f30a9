-- What BPF was doing inside each of `slow_spans`: the samples taken on the thread that began the span,
-- while it lasted. A program that interrupted the thread counts, since the span waited for it.
--
-- @column probe_id: As in `slow_spans`.
-- @column rank: As in `slow_spans`.
-- @column category: `program`, `dispatch`, `bpf_syscall` or `recorder`.
-- @column prog_id: The program, in the category `program`.
-- @column program: Its name, or the other category's in brackets.
-- @column samples: How many samples.
-- @column cpu_ns: The CPU time that they stand for.
-- @cache
with pieces as (
    -- With the interval in the key, a span meets only the samples that are near it.
    select s.*, i.interval_id
    from slow_spans s join intervals i
        on i.start_ns < s.start_ns + s.duration_ns and s.start_ns < i.end_ns
), inside as (
    select p.probe_id, p.rank, s.stack_id, s.event_id, count(*) as samples, sum(s.period) as period
    from pieces p join samples s on s.interval_id = p.interval_id and s.tid = p.tid
    where s.time_ns >= p.start_ns and s.time_ns < p.start_ns + p.duration_ns
        -- Every CPU's idle task is thread 0.
        and (p.tid > 0 or s.cpu = p.cpu)
    group by p.probe_id, p.rank, s.stack_id, s.event_id
), owners as (
    select a.stack_id, a.event_id, a.category, e.unit_ns,
        case when a.category = 'program' then a.prog_id end as prog_id,
        case a.category
            when 'program' then a.program
            when 'dispatch' then '(dispatch)'
            when 'bpf_syscall' then '(bpf system call)'
            else '(the recorder)'
        end as program
    from event_totals e join attribution a on a.event_id = e.event_id
    where e.times and a.category <> 'unattributed'
)
select i.probe_id, i.rank, o.category, o.prog_id, o.program, sum(i.samples) as samples,
    sum(i.period * o.unit_ns) as cpu_ns
from inside i join owners o on o.stack_id = i.stack_id and o.event_id = i.event_id
group by i.probe_id, i.rank, o.category, o.prog_id, o.program
