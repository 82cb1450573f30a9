-- The kernel dropped samples, or paused sampling, enough to change a share.
--
-- @topics samples
select unnest([
    case when lost > 0.001 * delivered then
        pretty(lost, 'count') || ' samples were lost in the kernel and ' || pretty(delivered, 'count')
        || ' were not, so counts are too low and shares may be skewed; record with a lower -F' end,
    case when throttled_pct >= 3 then
        'the kernel throttled sampling for about ' || cast(round(throttled_pct) as bigint)
        || '% of the CPUs'' busy time, so counts are too low; record with a lower -F' end
])
from (select sum(lost_samples) as lost from health)
cross join (select coalesce(sum(samples), 0) as delivered, max(throttled_pct) as throttled_pct from event_totals)
