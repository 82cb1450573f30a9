-- Programs' CPU and runs over time.
--
-- A step holds whole intervals of the recording: those whose middle falls in it.
--
-- @option step duration = 1s: The length of a step.
-- @option by program|total = program: Give each program that ran a row in each step, or add them up.
-- @column elapsed_ns: The step's start, from the start of the recording.
-- @column program: The program.
-- @column prog_id: Its id.
-- @column cpu_pct: Its CPU time as a percentage of one CPU.
-- @column runs_per_second: How often it ran while statistics were on. Null where that was not counted.
-- @column avg_ns [/run]: The average time of a run, by the kernel's statistics.
-- @column samples: The samples behind `cpu_pct`.
-- @extra bar: `cpu_pct`, against the highest.
-- @detail runs: How often it ran, scaled to the step where statistics were on for part of it.
-- @detail duration_ns: The step's length.
-- @detail time_ns: Its start, on the recording's clock.
-- @empty No BPF program ran during the recording.
with steps as (
    select interval_id, min(start_ns) over step as time_ns, sum(end_ns - start_ns) over step as duration_ns,
        sum(stats_ns) over step as stats_ns, origin_ns
    from (
        select i.*, r.start_ns as origin_ns,
            (i.start_ns + (i.end_ns - i.start_ns) / 2 - r.start_ns) / greatest($step, 1) as number
        from recording r cross join intervals i
    )
    window step as (partition by number)
), sampled as (
    select s.interval_id, c.prog_id, count(*) as samples, sum(s.weighted_period * c.unit_ns) as cpu_ns
    from (
        select c.stack_id, c.event_id, c.prog_id, e.unit_ns
        from event_totals e join stack_costs c on c.event_id = e.event_id
        where c.category = 'program'
    ) c join weighted_samples s on s.stack_id = c.stack_id and s.event_id = c.event_id
    group by s.interval_id, c.prog_id
), facts as (
    select interval_id, prog_id, samples, cpu_ns, null as runs, null as run_ns from sampled
    union all
    select interval_id, prog_id, 0, 0.0, runs, run_ns from program_stats where runs > 0
), listed as (
    select f.*, p.program
    from program_lifetimes p join facts f on f.prog_id = p.prog_id
    where chosen(p.prog_id) and p.selected and not p.recorder
), grouped as (
    select t.time_ns, t.origin_ns, t.duration_ns, t.stats_ns,
        case when $by = 'program' then f.program end as program,
        case when $by = 'program' then f.prog_id end as prog_id,
        coalesce(sum(f.samples), 0) as samples, cast(sum(f.runs) as double) as runs, sum(f.run_ns) as run_ns,
        100 * coalesce(sum(f.cpu_ns), 0) / nullif(t.duration_ns, 0) as cpu_pct
    from steps t left join listed f on f.interval_id = t.interval_id
    where f.prog_id is not null or $by = 'total'
    group by 1, 2, 3, 4, 5, 6
), sampling as (
    select max(case when unit_ns is not null then 0.0 end) as zero from event_totals
)
select time_ns - origin_ns as elapsed_ns, program, prog_id, cpu_pct + zero as cpu_pct,
    runs * 1e9 / nullif(stats_ns, 0) as runs_per_second, run_ns / runs as avg_ns, samples,
    repeat('█', cast(round(20 * cpu_pct / nullif(max(cpu_pct) over (), 0)) as bigint)) as bar,
    cast(round(runs * duration_ns / nullif(stats_ns, 0)) as bigint) as runs, duration_ns, time_ns
from sampling cross join grouped
order by time_ns, prog_id
