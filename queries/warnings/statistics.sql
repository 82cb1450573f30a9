-- Run counts are scaled, or the kernel's statistics and the samples disagree.
with timer as (
    select bool_or(not nmi) as blind, max(1e9 / nullif(frequency_hz, 0)) as sample_ns
    from recording cross join events
    where times and only_pids is null and only_cpus is null
), hidden as (
    -- Half of the statistics' own two clock reads is in their figure: up to 100 ns a run.
    select program, prog_id, runs, cpu_ns, stats_ns, stats_ns - 100.0 * runs as sure_ns
    from program_runs
    where chosen(prog_id) and calls is null
        and prog_id not in (select prog_id from programs where recorder)
), worst as (
    select count(*) as programs, first_value(
            program || ' took ' || pretty(stats_ns / runs, 'ns') || ' a run by the kernel''s'
            || ' statistics, but ' || pretty(cpu_ns / runs, 'ns') || ' by the samples'
            order by sure_ns - cpu_ns desc, prog_id) as example
    from timer cross join hidden
    where blind and sure_ns > 2 * cpu_ns and sure_ns > 30 * sample_ns
), covered as (
    select 100.0 * sum(stats_ns) / nullif(sum(end_ns - start_ns), 0) as stats_pct from intervals
), scaling as (
    select max(run_scale) > 1 as scaled from interval_weights
)
select unnest([
    case when scaled then
        'run counts are scaled estimates: to keep to its budget, the recorder had statistics on for '
        || round(stats_pct, 1) || '% of the time; --stats always counts every run' end,
    example || case when programs > 1 then ' (and ' || (programs - 1) || ' more alike)' else '' end
        || '. A timer cannot sample code that runs with interrupts off, and statistics include time'
        || ' spent preempted, so the CPU share may be too low'
])
from worst cross join covered cross join scaling
