-- Each event's samples, kept or not, and how its periods turn into time.
--
-- @column event_id: The event.
-- @column name: Its name.
-- @column times: Whether it is the one event that reports of time go by.
-- @column samples: All samples delivered.
-- @column kept_samples: Those in `samples`.
-- @column period: The sum of the periods of all.
-- @column unit_ns: The CPU time that one unit of a period stands for: 1 for a clock, and for cycles
--   the CPUs' busy time over the cycles outside the idle loop. Null unless `times`.
-- @column unit_pct: The same as a percentage of one CPU over the time analyzed.
-- @cache
with sums as (
    select event_id, sum(samples) as samples, sum(kept) as kept, sum(period) as period
    from (
        select event_id, samples, samples as kept, period from stack_sums
        union all
        select event_id, samples, 0 as kept, period from sample_counts
    )
    group by event_id
), idle as (
    -- Cycles go on while a CPU polls for work, and on some CPUs while it sleeps. Busy time does not.
    select event_id, sum(period) as period
    from functions f
    join (
        select function_id, event_id, period from leaf_counts
        union all
        select function_id, event_id, period from stack_sums join stacks using (stack_id) where depth = 0
    ) leaves on leaves.function_id = f.function_id
    where f.kind = 'kernel' and regexp_like(f.name,
        '^((arch_cpu|cpu_do|do|default|poll|mwait|intel|io)_idle|cpu_idle_poll|cpuidle_enter_state'
        || '|acpi_idle_do_entry|(pv_native|native|acpi)_safe_halt)')
    group by event_id
), busy as (
    select sum(cast(value as double)) as busy_ns
    from recording cross join counter_deltas
    where event = 'busy'
        and (only_cpus is null or strpos(',' || only_cpus || ',', concat(',', cpu, ',')) > 0)
), units as (
    select e.event_id, e.name, e.times, coalesce(s.samples, 0) as samples,
        coalesce(s.kept, 0) as kept_samples, s.period, r.duration_ns,
        case
            when e.times and e.measures = 'time' then 1.0
            when e.times then busy_ns / nullif(s.period - coalesce(i.period, 0), 0)
        end as unit_ns
    from events e left join sums s on s.event_id = e.event_id left join idle i on i.event_id = e.event_id
    cross join busy cross join recording r
)
select event_id, name, times, samples, kept_samples, period, unit_ns,
    100 * unit_ns / nullif(duration_ns, 0) as unit_pct
from units
