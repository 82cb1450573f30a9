-- What was counted on each CPU, and in each run of whatever was timed.
--
-- The scope `cpu` covers everything that ran on the CPUs. The other scopes cover what was counted
-- between a begin and an end. Their figures are corrected, which means that the cost of measuring is
-- subtracted, and their event `time` is in nanoseconds.
--
-- @option scope all|cpu|program|function|pair|section = all: Show only this scope.
-- @option per-cpu flag: Show each CPU by itself, instead of their sum.
-- @column scope: `cpu`, `program`, `function`, `pair` or `section`.
-- @column name: What was measured: a CPU's number, `all` for their sum, or the span's name.
-- @column prog_id: The program that was measured, or that holds the section.
-- @column event: The event. `busy` and `time` are in nanoseconds.
-- @column runs: The spans begun, measured or not.
-- @column measured: The spans over which the event was counted.
-- @detail discarded: The spans left out because their thread was not counted from begin to end.
-- @column per_run: The corrected mean of the measured spans.
-- @column raw_per_run: Their mean as it was read, with the probes' own share.
-- @column total: The corrected count, scaled to the whole time or to all spans that ended.
-- @detail raw_total: The count as it was read: neither corrected nor scaled.
-- @column user_total: The part of `total` in user mode, where the event was split.
-- @column kernel_total: The part in kernel mode, which is where BPF programs run.
-- @detail min: The lowest count of one span, corrected.
-- @column p50_at_most: Half of the spans had no more than this, corrected. It is a bucket's upper end.
-- @column p99_at_most: The same for 99 in 100.
-- @detail max: The highest count of one span, corrected.
-- @detail histogram: The spans by uncorrected count, as in `0:5 1:2 2-3:9`.
-- @column coverage_pct: The share of the time, or of the runs, in which the event was counted.
-- @column basis: `exact`; `estimate` when scaled up from a part; `not counted`. A span's value
--   is `corrected` in place of `exact`, or `uncorrected` where calibration failed.
-- @column derived: The event in proportion to another, such as instructions per cycle.
-- @column derived_unit: What `derived` is.
-- @limit 100
-- @empty Nothing was counted in this scope. Record with --count, and for spans with --time-prog,
--   --func, --kernel-func, --pair or --sections too.
with cpus as (
    select
        case when $per_cpu then cpu else -1 end as position,
        event,
        -- A sum that lacks a CPU or a mode is no total.
        case when count(total) = count(*) then sum(total) end as total,
        sum(raw_total) as raw_total,
        case when count(total) = count(*) then sum(case when mode = 'user' then total end) end
            as user_total,
        case when count(total) = count(*) then sum(case when mode = 'kernel' then total end) end
            as kernel_total,
        sum(enabled_ns) as enabled_ns,
        sum(running_ns) as running_ns
    from cpu_counts
    where enabled_ns > 0
    group by 1, 2
),

counted as (
    select
        'cpu' as scope,
        position,
        case when position < 0 then 'all' else cast(position as varchar) end as name,
        null as prog_id,
        event,
        null as runs,
        null as measured,
        null as discarded,
        null as per_run,
        null as raw_per_run,
        total,
        raw_total,
        user_total,
        kernel_total,
        null as min,
        null as p50_at_most,
        null as p99_at_most,
        null as max,
        null as histogram,
        100.0 * running_ns / enabled_ns as coverage_pct,
        case
            when total is null then 'not counted'
            when running_ns < enabled_ns then 'estimate'
            else 'exact'
        end as basis,
        enabled_ns
    from cpus
    union all
    select
        replace(p.kind, 'kernel_function', 'function'),
        p.probe_id,
        coalesce(p.name, p.user_name),
        p.prog_id,
        c.event,
        c.runs,
        c.measured,
        c.discarded,
        c.per_run,
        c.raw_per_run,
        c.total,
        c.raw_total,
        null,
        null,
        c.min,
        c.p50_at_most,
        c.p99_at_most,
        c.max,
        c.histogram,
        100.0 * c.measured / nullif(c.runs, 0),
        case
            when c.measured = 0 then 'not counted'
            when c.scaled and c.corrected then 'estimate'
            when c.scaled then 'uncorrected estimate'
            when c.corrected then 'corrected'
            else 'uncorrected'
        end,
        null
    from span_counts c
    join span_probes p on p.probe_id = c.probe_id
    where p.prog_id is null or chosen(p.prog_id)
),

-- `cpu_core/cycles/u` is the event `cycles` in the setting `cpu_core//u`. Only events in the same
-- setting are compared.
spelled as (
    select *, lower(regexp_replace(event, '^[^/]*/|[/:].*$', '', 'g')) as spelling from counted
),

named as (
    select
        *,
        replace(lower(event), spelling, '') as setting,
        case
            when spelling in ('cpu-cycles', 'cpu_cycles') then 'cycles'
            when spelling = 'inst_retired' then 'instructions'
            when spelling = 'branch-instructions' then 'branches'
            else spelling
        end as base
    from spelled
),

-- For each event, the best of the ratios whose other event was counted too.
ratios as (
    select
        e.scope,
        e.position,
        e.event,
        cast(e.total as double) / nullif(d.total, 0) * case
            when d.base = 'instructions' then 1000
            when e.base = 'instructions' then 1
            else 100
        end as derived,
        case
            when d.base = 'instructions' then 'per 1000 instructions'
            when e.base = 'instructions' then 'per cycle'
            else concat('% of ', d.event)
        end as derived_unit,
        e.basis like '%estimate' or d.basis like '%estimate' as estimated,
        row_number() over (
            partition by e.scope, e.position, e.event order by d.base = 'instructions', d.event
        ) as preference
    from named e
    join named d on d.scope = e.scope and d.position = e.position and d.setting = e.setting
    where d.total > 0 and e.total is not null and (
        (e.base = 'instructions' and d.base = 'cycles')
        or (e.base = 'cache-misses' and d.base = 'cache-references')
        or (e.base = 'branch-misses' and d.base = 'branches')
        or (e.base like '%-misses' and d.base = replace(e.base, '-misses', 's'))
        or (regexp_like(e.base, '^stalled-|walk_(active|duration)$') and d.base = 'cycles')
        or (regexp_like(e.base, 'miss|refill|walk$') and d.base = 'instructions')
    )
)

select
    c.scope,
    c.name,
    c.prog_id,
    c.event,
    c.runs,
    c.measured,
    c.discarded,
    c.per_run,
    c.raw_per_run,
    c.total,
    c.raw_total,
    c.user_total,
    c.kernel_total,
    c.min,
    c.p50_at_most,
    c.p99_at_most,
    c.max,
    c.histogram,
    c.coverage_pct,
    c.basis,
    case when c.event = 'busy' then 100.0 * c.total / c.enabled_ns else r.derived end as derived,
    case
        when c.event = 'busy' then '% of the time'
        when r.estimated then concat(r.derived_unit, ', estimate')
        else r.derived_unit
    end as derived_unit
from counted c
left join ratios r
    on r.scope = c.scope and r.position = c.position and r.event = c.event and r.preference = 1
where $scope in ('all', c.scope)
order by c.scope = 'cpu', c.scope, c.position, c.event not in ('busy', 'time'), c.event

-- @warning
select concat(
    'There were more events than counters, so these took turns and their totals are estimates: ',
    string_agg(event, ', ' order by event), '.'
)
from (select distinct event from cpu_counts where running_ns < enabled_ns)
where $scope in ('all', 'cpu')
having count(*) > 0

-- @warning
select concat(
    sum(discarded), ' readings of ', event,
    ' were discarded, because the counter was off the PMU for part of the span, or the span ',
    'changed threads or could not be followed through a context switch.'
)
from span_counters
where $scope <> 'cpu'
group by event
having sum(discarded) > 0
order by event

-- @warning
select concat(event, ' read 0 throughout. A virtual PMU may accept an event that it never counts.')
from (
    select event, value from counter_deltas where running_ns > 0
    union all
    select event, total from span_counters where measured > 0
)
where not regexp_like(event, '^(busy|cs|software/.*)$|faults|switches|migrations|clock', 'i')
group by event
having sum(value) = 0
order by event
