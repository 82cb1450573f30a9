-- The costs that are searches of a map or accesses to it, with the share that goes to page walks.
-- It is empty unless the recorder measured walks.
--
-- @column cost_id: The row of `costs`.
-- @column prog_id: The program.
-- @column map_id: The map.
-- @column walk_share: The share, from 0 to 1. Null where too few of the map's pages were sampled.
-- @column walk_cpu_ns: That share of the cost's CPU time.
-- @cache
select c.cost_id, c.prog_id, c.map_id, u.walk_share, c.cpu_ns * u.walk_share as walk_cpu_ns
from (select 1 from walk_costs limit 1) measured
cross join costs c
join maps m on m.map_id = c.map_id
left join page_use u on u.map_id = c.map_id and u.prog_id = c.prog_id
-- The lookup in an array is only arithmetic: its page is first touched by the access.
where c.category = 'program' and c.chosen and (c.class = 'access' or c.class = 'search' and m.map_type <> 'array')
