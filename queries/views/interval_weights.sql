-- How much each interval's samples and run counts stand for.
--
-- With `--stats auto`, statistics are on for only part of an interval. Runs are then scaled up from
-- that part, and samples from the rest, which statistics did not slow down. An interval with no
-- statistics at all takes its runs from the last one that had them.
--
-- @column interval_id: The interval.
-- @column start_ns: Its start.
-- @column end_ns: Its end.
-- @column on_weight: The weight of a sample taken with statistics on.
-- @column off_weight: The weight of one taken with them off.
-- @column run_scale: What its run counts are multiplied by. Null without statistics.
-- @cache
with parts as (
    select interval_id, start_ns, end_ns, stats_ns, stats = 'always' as always,
        cast(end_ns - start_ns as double) as length_ns,
        -- A sliver of time without statistics has too few samples to stand for the rest.
        stats_ns > 0 and stats_ns <= 0.9 * (end_ns - start_ns) and stats <> 'always' as partial,
        greatest(count(nullif(stats_ns, 0)) over (order by interval_id), 1) as stretch
    from (select stats from recording) cross join intervals
)
select interval_id, start_ns, end_ns,
    case when partial then 0.0 else 1.0 end as on_weight,
    case when partial then length_ns / (length_ns - stats_ns) else 1.0 end as off_weight,
    case
        when stats_ns > 0 and always then 1.0
        when stats_ns > 0 then sum(length_ns) over (partition by stretch) / stats_ns
    end as run_scale
from parts
