-- The samples cannot give times, or are too few to trust.
with timing as (
    select count(*) as events, count(unit_ns) as usable, sum(samples) as samples
    from event_totals
    where times
), found as (
    select sum(samples) as found
    from stack_costs
    where category in ('program', 'dispatch') and chosen(prog_id)
)
select unnest([
    case
        when events = 0 then 'no event that measures time or cycles was sampled, so there are no CPU shares'
        when usable = 0 and samples > 0 then
            'the CPUs'' busy time is missing, so cycles cannot be turned into CPU shares'
    end,
    -- Two standard deviations of a count.
    case when found < 100 then
        'too few samples to trust the shares: ' || found || ' fell in BPF, so even their total is'
        || ' uncertain by about ' || cast(round(200 / sqrt(found)) as bigint)
        || '%; record for longer, or with a higher -F' end
])
from timing cross join found
union all
select name || ': ' || caveat from events where times and caveat is not null
