-- Every sample of the event that measures time, kept or not, in one row each.
--
-- @column position: The order in which to show the rows.
-- @column category: `program`, `dispatch`, `bpf_syscall`, `recorder` or `unattributed`.
-- @column part: What the row holds.
-- @column samples: How many samples.
-- @column cpu_ns: The CPU time that they stand for.
-- @column cpu_pct: The same as a percentage of one CPU.
-- @cache
with parts (position, category, part) as (values
    (1, 'program', 'programs, and kernel code that they called'),
    (2, 'program', 'programs that --prog leaves out'),
    (3, 'dispatch', 'getting from hooks to programs'),
    (4, 'bpf_syscall', 'bpf() calls'),
    (5, 'recorder', 'clock reads of run-time statistics'),
    (6, 'recorder', 'its probes, and their dispatch'),
    (7, 'recorder', 'its process'),
    (8, 'unattributed', 'everything else, with idle time if a clock was sampled')
), pieces as (
    select case
            when category = 'program' then case when chosen(prog_id) then 1 else 2 end
            when category = 'dispatch' then 3
            when category = 'recorder' then case when stats_clock then 5 else 6 end
            else 8
        end as position,
        cast(samples as double) as samples, cpu_ns
    from stack_costs
    union all
    -- Each of these moves a cost from the first row named to the second.
    select unnest([8, case when recorder then 7 else 4 end]), unnest([-samples, samples]),
        unnest([-cpu_ns, cpu_ns])
    from process_costs
    union all
    select unnest([3, 6]), unnest([-c.samples * h.share, c.samples * h.share]),
        unnest([-c.cpu_ns * h.share, c.cpu_ns * h.share])
    from hook_shares h join stack_costs c on c.hook_set_id = h.hook_set_id
    where h.recorder and c.category = 'dispatch'
    union all
    select case when c.pid = r.recorder_pid then 7 else 8 end, c.samples, c.weighted_period * e.unit_ns
    from recording r cross join event_totals e join weighted_counts c on c.event_id = e.event_id
    where e.times
), sums as (
    select p.position, p.category, p.part, coalesce(sum(x.samples), 0) as samples,
        coalesce(sum(x.cpu_ns), 0) as cpu_ns
    from parts p left join pieces x on x.position = p.position
    group by p.position, p.category, p.part
), running as (
    -- Rounding the running total keeps the sum of split samples whole.
    select *, sum(samples) over (order by position) + 1e-6 as so_far from sums
)
select position, category, part, cast(round(so_far) - round(so_far - samples) as bigint) as samples,
    case when e.unit_ns is not null then greatest(cpu_ns, 0) end as cpu_ns,
    greatest(cpu_ns, 0) * e.unit_pct / nullif(e.unit_ns, 0) as cpu_pct
from (select unit_ns, unit_pct from event_totals where times) e cross join running
