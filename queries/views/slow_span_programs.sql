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
    select p.probe_id, p.rank, s.cost_id, count(*) as samples, sum(s.unscaled_ns) as cpu_ns
    from pieces p join sample_costs s on s.interval_id = p.interval_id and s.tid = p.tid
    where s.time_ns >= p.start_ns and s.time_ns < p.start_ns + p.duration_ns
        -- Every CPU's idle task is thread 0.
        and (p.tid > 0 or s.cpu = p.cpu)
    group by p.probe_id, p.rank, s.cost_id
)
select i.probe_id, i.rank, c.category, case when c.category = 'program' then c.prog_id end as prog_id,
    case c.category
        when 'program' then c.program
        when 'dispatch' then '(dispatch)'
        when 'bpf_syscall' then '(bpf system call)'
        else '(the recorder)'
    end as program,
    sum(i.samples) as samples, sum(i.cpu_ns) as cpu_ns
from inside i join costs c on c.cost_id = i.cost_id
where c.category <> 'unattributed'
group by 1, 2, 3, 4, 5
