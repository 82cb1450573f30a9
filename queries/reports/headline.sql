-- The sentences at the top of the summary.
--
-- @column sentence: One of them.
-- @hidden
with costs as (
    select sum(samples) filter (where position in (1, 2, 3, 4)) as samples,
        sum(cpu_pct) filter (where position in (1, 2, 3, 4)) as total,
        sum(cpu_pct) filter (where position in (1, 2)) as programs,
        sum(cpu_pct) filter (where position = 1) as chosen,
        sum(cpu_pct) filter (where position = 3) as dispatch,
        sum(cpu_pct) filter (where position = 4) as syscalls,
        sum(cpu_pct) filter (where category = 'recorder') as recorder
    from category_costs
), loaded as (
    select count(*) as loaded, coalesce(sum(r.runs), 0) as runs
    from program_runs r join program_lifetimes p on p.prog_id = r.prog_id
    where not p.recorder
), sampled as (
    select string_agg(pretty(samples, 'count') || ' samples of ' || name, ', ' order by event_id) as events
    from event_totals
)
select unnest([
    concat(nullif(host, '') || ': ', 'Linux ', kernel, ', ', cpus, case when cpus = 1 then ' CPU' else ' CPUs' end,
        '; ', pretty(duration_ns, 'ns'), ' from ' || started, '; ' || events),
    'Note: ' || note,
    case
        when total is null then null
        when samples > 0 then
            'BPF took ' || pretty(total, 'pct') || '% of one CPU: programs ' || pretty(programs, 'pct')
            || case when chosen(null) then '' else ' (those chosen ' || pretty(chosen, 'pct') || ')' end
            || ', dispatch ' || pretty(dispatch, 'pct') || ', bpf() calls ' || pretty(syscalls, 'pct')
            || '. Measuring it took ' || pretty(recorder, 'pct') || '%.'
        when runs > 0 then 'BPF programs ran, but too briefly for any sample to fall in them.'
        when loaded = 0 then 'No BPF activity was recorded: no program was loaded.'
        else 'No BPF activity was recorded: ' || loaded
            || case when loaded = 1 then ' program was' else ' programs were' end
            || ' loaded, but none was seen running.'
    end
]) as sentence
from recording cross join costs cross join loaded cross join sampled
