-- What was counted inside spans, by probe and event. The event `time` is their duration in
-- nanoseconds. Corrected values have the probes' own share, found by calibration, taken off.
--
-- @column probe_id: What was measured, as in `span_probes`.
-- @column event: The event.
-- @column runs: The spans begun, measured or not.
-- @column measured: The spans over which the event was counted.
-- @column discarded: The spans left out because their thread was not counted from begin to end.
-- @column per_run: The corrected mean of the measured spans.
-- @column raw_per_run: Their mean as it was read.
-- @column total: The corrected sum, scaled to all spans that ended.
-- @column raw_total: The sum over the measured spans as it was read.
-- @column min: The corrected least of one span.
-- @column max: The corrected most of one span.
-- @column p50_at_most: Half of the spans had no more than this, corrected: a bucket's upper end.
-- @column p99_at_most: The same for 99 in 100.
-- @column histogram: The spans by uncorrected count, as in `0:5 1:2 2-3:9`. Null for `time`.
-- @column scaled: Whether `total` is an estimate from some of the spans.
-- @column corrected: Whether there was a calibration. Without one, corrected values are raw.
with probes as (
    select
        probe_id,
        sum(runs) as runs,
        sum(measured) as timed,
        max(every) as every,
        sum(measured + too_short + unmatched_begins + lost) as chosen_runs
    from span_stats
    join span_probes using (probe_id)
    group by probe_id
),

readings as (
    select probe_id, event, measured, discarded, total, overhead, min, max from span_counters
    union all
    select probe_id, 'time', measured, 0, total_ns, overhead_ns, min_ns, max_ns from span_stats
),

sums as (
    select
        probe_id,
        event,
        sum(measured) as measured,
        sum(discarded) as discarded,
        sum(total) as raw_total,
        count(overhead) > 0 as corrected,
        coalesce(sum(overhead), 0) as overhead,
        cast(round(cast(coalesce(sum(overhead), 0) as double) / nullif(sum(measured), 0)) as bigint)
            as mean_overhead,
        min(min - own_overhead) as min,
        max(max - own_overhead) as max
    -- The probes' share changes when statistics are switched, so an extreme loses its interval's.
    from (
        select *, cast(round(cast(coalesce(overhead, 0) as double) / nullif(measured, 0)) as bigint)
            as own_overhead
        from readings
    )
    group by probe_id, event
),

buckets as (
    select
        *,
        cast(sum(spans) over (partition by probe_id, event order by low) as double)
            / sum(spans) over (partition by probe_id, event) as rank
    from (
        select probe_id, event, low, high - 1 as top, sum(spans) as spans
        from (
            select probe_id, event, low, high, spans from span_counter_buckets
            union all
            select probe_id, 'time', low_ns, high_ns, spans from span_buckets
        )
        where spans > 0
        group by probe_id, event, low, high
    )
),

-- A log2 bucket is too wide to interpolate in: with an overhead of 512, the middle of the bucket
-- that holds 514 would make 256 of a true 2. So the quantiles are bounds.
shapes as (
    select
        probe_id,
        event,
        min(case when rank >= 0.5 then top end) as p50,
        min(case when rank >= 0.99 then top end) as p99,
        string_agg(
            concat(low, case when top > low then concat('-', top) end, ':', spans), ' ' order by low
        ) as histogram
    from buckets
    group by probe_id, event
)

select
    s.probe_id,
    s.event,
    p.runs,
    s.measured,
    s.discarded,
    cast(greatest(s.raw_total - s.overhead, 0) as double) / nullif(s.measured, 0) as per_run,
    cast(s.raw_total as double) / nullif(s.measured, 0) as raw_per_run,
    cast(round(
        cast(greatest(s.raw_total - s.overhead, 0) as double) / nullif(s.measured, 0) * p.timed
        * case when p.every > 1 then cast(p.runs as double) / nullif(p.chosen_runs, 0) else 1 end
    ) as bigint) as total,
    case when s.measured > 0 then s.raw_total end as raw_total,
    case when s.min is not null then greatest(s.min, 0) end as min,
    case when s.max is not null then greatest(s.max, 0) end as max,
    case when h.p50 is not null then greatest(least(h.p50 - s.mean_overhead, s.max), s.min, 0) end
        as p50_at_most,
    case when h.p99 is not null then greatest(least(h.p99 - s.mean_overhead, s.max), s.min, 0) end
        as p99_at_most,
    case when s.event <> 'time' then h.histogram end as histogram,
    p.every > 1 or s.measured <> p.timed as scaled,
    s.corrected
from sums s
join probes p on p.probe_id = s.probe_id
left join shapes h on h.probe_id = s.probe_id and h.event = s.event
