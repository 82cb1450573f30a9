-- Each program's runs and cost, and how far its run count can be trusted.
--
-- @column prog_id: The program.
-- @column program: Its name.
-- @column runs: How often it ran. Null where that was not counted.
-- @column runs_basis: `exact`, `scaled` (counted for part of the time) or `lower_bound` (it unloaded,
--   and took its last counts with it). For null runs, the reason: `tail_called`, `freplace`,
--   `not_selected`, `stats_off`, `unloaded`, or `uncounted` (the kernel counted no run, yet it has
--   samples, or statistics were on for only part of the time).
-- @column counted_runs: The runs that the kernel counted, unscaled.
-- @column counted_ns: The time that it counted for them.
-- @column avg_ns: The one over the other. It includes the programs that this one calls, and part of
--   the cost of measuring.
-- @column stats_ns: The kernel's count of its time, scaled like `runs`.
-- @column calls: How it passes control to other programs, if it can: `tail_call` or `freplace`.
-- @column called_by: How others can pass control to it.
-- @column recursion_misses: The runs that the kernel skipped, unscaled.
-- @column samples: The samples in it and in kernel code that it called.
-- @column self_samples: Those in its own code.
-- @column cpu_ns: The CPU time that its samples stand for.
-- @column cpu_pct: The same as a percentage of one CPU.
-- @column undersampled: Whether the statistics show over twice the time that a timer's samples do,
--   beyond chance. A timer cannot sample code that runs with interrupts off.
-- @cache
with counts as (
    select s.prog_id, sum(s.runs) as counted_runs, sum(s.run_ns) as counted_ns,
        sum(s.runs * w.run_scale) as runs, sum(s.run_ns * w.run_scale) as stats_ns,
        sum(s.recursion_misses) as recursion_misses, max(w.run_scale) > 1 as scaled
    from interval_weights w join program_stats s on s.interval_id = w.interval_id
    where w.run_scale is not null
    group by s.prog_id
), costs as (
    select prog_id, sum(samples) as samples, sum(samples) filter (where in_program) as self_samples,
        sum(cpu_ns) as cpu_ns, sum(cpu_pct) as cpu_pct
    from stack_costs
    group by prog_id
), callees as (
    select prog_id, min(relation) as called_by from program_calls group by prog_id
), callers as (
    select caller_prog_id, max(relation) as calls from program_calls group by caller_prog_id
), measures as (
    select count(run_scale) > 0 as stats from interval_weights
), sampling as (
    select bool_or(times) as sampled,
        max(1e9 / nullif(frequency_hz, 0))
            filter (where times and not nmi and only_pids is null and only_cpus is null) as tick_ns
    from recording cross join events
), judged as (
    select p.prog_id, p.program, n.* except (prog_id), c.* except (prog_id), called_by, calls, tick_ns,
        case when p.selected and sampled then 0 end as zero,
        case
            when not p.selected then 'not_selected'
            when coalesce(n.counted_runs, 0) = 0 and called_by = 'tail_call' then 'tail_called'
            when coalesce(n.counted_runs, 0) = 0 and called_by = 'freplace' then 'freplace'
            when not stats then 'stats_off'
            when coalesce(n.counted_runs, 0) = 0 and p.unload_ns is not null then 'unloaded'
            when n.counted_runs is null or n.counted_runs = 0 and (c.samples > 0 or n.scaled)
                then 'uncounted'
            when n.scaled then 'scaled'
            when p.unload_ns is not null then 'lower_bound'
            else 'exact'
        end as runs_basis
    from measures cross join sampling cross join program_lifetimes p
    left join counts n on n.prog_id = p.prog_id
    left join costs c on c.prog_id = p.prog_id
    left join callees on callees.prog_id = p.prog_id
    left join callers on callers.caller_prog_id = p.prog_id
)
select prog_id, program,
    case when runs_basis in ('exact', 'scaled', 'lower_bound') then cast(round(runs) as bigint) end as runs,
    runs_basis, counted_runs, counted_ns,
    cast(counted_ns as double) / nullif(counted_runs, 0) as avg_ns,
    case when counted_runs > 0 then stats_ns end as stats_ns,
    calls, called_by, recursion_misses,
    coalesce(samples, zero) as samples, coalesce(self_samples, zero) as self_samples,
    case when samples is null then zero else cpu_ns end as cpu_ns,
    case when samples is null then zero else cpu_pct end as cpu_pct,
    -- The statistics' figure has half of their own two clock reads in it: up to 100 ns a run.
    coalesce(calls is null and stats_ns - 100 * runs > 2 * coalesce(cpu_ns, 0)
        and stats_ns - 100 * runs > 30 * tick_ns, false) as undersampled
from judged
