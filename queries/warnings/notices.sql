-- The kernel dropped notices of loads and unloads.
--
-- @topics programs
select pretty(sum(lost_notices), 'count') || ' notices of loads and unloads were lost, so short-lived programs may be missing'
from health
having sum(lost_notices) > 0
