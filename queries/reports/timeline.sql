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
-- @column runs_per_second: How often it ran. Null where that was not counted.
-- @column avg_ns [/run]: The average time of a run, by the kernel's statistics.
-- @column samples: The samples behind `cpu_pct`.
-- @extra bar: `cpu_pct`, against the highest.
-- @detail runs: How often it ran in the step. The steps add up to `top`.
-- @detail runs_basis: `exact`, or `scaled` where that is an estimate.
-- @detail duration_ns: The step's length.
-- @detail time_ns: Its start, on the recording's clock.
-- @empty No BPF program ran during the recording.
-- @topics samples shares
with steps as (
    select interval_id, min(start_ns) over step as time_ns, sum(end_ns - start_ns) over step as duration_ns, origin_ns
    from (
        select i.*, r.start_ns as origin_ns,
            (i.start_ns + (i.end_ns - i.start_ns) / 2 - r.start_ns) / greatest($step, 1) as number
        from recording r cross join intervals i
    )
    window step as (partition by number)
), grouped as (
    select t.time_ns, t.origin_ns, t.duration_ns,
        case when $by = 'program' then r.program end as program,
        case when $by = 'program' then r.prog_id end as prog_id,
        coalesce(sum(r.samples), 0) as samples, sum(r.runs) as runs, sum(r.stats_ns) as stats_ns,
        bool_or(r.scaled) as scaled,
        100 * case when count(r.prog_id) = 0 then min(zero) else sum(r.cpu_ns) end / nullif(t.duration_ns, 0) as cpu_pct
    from (select 0 * max(cpu_ns) as zero from program_runs) cross join steps t
    left join (select * from interval_runs where chosen(prog_id) and (runs > 0 or samples > 0)) r
        on r.interval_id = t.interval_id
    where r.prog_id is not null or $by = 'total'
    group by 1, 2, 3, 4, 5
)
select time_ns - origin_ns as elapsed_ns, program, prog_id, cpu_pct,
    1e9 * runs / nullif(duration_ns, 0) as runs_per_second, stats_ns / runs as avg_ns, samples,
    repeat('█', cast(round(20 * cpu_pct / nullif(max(cpu_pct) over (), 0)) as bigint)) as bar,
    runs, case when runs is not null then case when scaled then 'scaled' else 'exact' end end as runs_basis,
    duration_ns, time_ns
from grouped
order by time_ns, prog_id

-- @note
select 'run counts are estimates, because statistics were on for only part of the time; `top` gives their error'
from interval_runs
where scaled and runs > 0 and chosen(prog_id)
limit 1
