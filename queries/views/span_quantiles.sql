-- The quantiles of each row of `span_totals` that has spans, by nearest rank. Each is the middle of
-- the histogram's bucket that holds that rank, which is within 3.2% of the span's true length.
--
-- @column grain: As in `span_totals`.
-- @column probe_id: As in `span_totals`.
-- @column part: As in `span_totals`.
-- @column p50_ns: The median.
-- @column p90_ns: The 90th percentile.
-- @column p99_ns: The 99th percentile.
with ranked as (
    select grain, probe_id, part, high_ns, cumulative, low_ns + (high_ns - low_ns - 1) / 2 as middle_ns,
        sum(spans) over (partition by grain, probe_id, part) as n
    from span_histograms
)
-- Among few spans a high rank is the last, and the longest span is known exactly.
select grain, probe_id, part,
    min(case when n < 2 then high_ns - 1 else middle_ns end) filter (where cumulative * 2 >= n) as p50_ns,
    min(case when n < 10 then high_ns - 1 else middle_ns end) filter (where cumulative * 10 >= n * 9)
        as p90_ns,
    min(case when n < 100 then high_ns - 1 else middle_ns end) filter (where cumulative * 100 >= n * 99)
        as p99_ns
from ranked
group by grain, probe_id, part
