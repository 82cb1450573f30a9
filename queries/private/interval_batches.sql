-- The intervals, in at most 20 adjacent batches. How much a figure varies between batches shows
-- how far it can be trusted.
--
-- @column interval_id: The interval.
-- @column batch: Its batch, from 1.
-- @column length_ns: Its length.
-- @cache
select interval_id, cast(ntile(20) over (order by interval_id) as bigint) as batch, end_ns - start_ns as length_ns
from intervals
