-- What each hook cost, in its programs and in getting to them.
--
-- @column hook_id: The hook.
-- @column recorder: Whether it is the recorder's.
-- @column in_programs: True for the programs' part, and false for dispatch.
-- @column shared: Whether some of it was split from a cost that several hooks share.
-- @column samples: Its samples, which after a split need not be whole.
-- @column cpu_ns: The CPU time that they stand for.
-- @column cpu_pct: The same as a percentage of one CPU.
-- @cache
select h.hook_id, h.recorder, c.prog_id is not null as in_programs,
    bool_or(h.shared and h.share < 1) as shared, sum(c.samples * h.share) as samples,
    sum(c.cpu_ns * h.share) as cpu_ns, sum(c.cpu_pct * h.share) as cpu_pct
from hook_shares h join stack_costs c on c.hook_set_id = h.hook_set_id
where h.share > 0
group by 1, 2, 3
