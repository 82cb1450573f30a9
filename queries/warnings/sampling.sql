-- The samples cannot give times.
--
-- @topics samples
select case
        when count(*) = 0 then 'no event that measures time was sampled'
        when count(sample_ns) = 0 and sum(samples) > 0 then 'the CPUs'' busy time is missing, so cycles give no time'
    end || '. Programs'' CPU time comes from the kernel''s run statistics, and lines, maps and dispatch have none'
from event_totals
where times
union all
select name || ': ' || caveat from events where times and caveat is not null
