-- Where all the host's samples went: programs, dispatch, bpf(), the recorder and the rest.
--
-- Every sample of the event that measures time is in one row, so the rows add up to the host. With
-- `--stats auto` they exceed it by the cost of the statistics, as the others are scaled up from the
-- time without.
--
-- @column category: `program`, `dispatch`, `bpf_syscall`, `recorder` or `unattributed`.
-- @column cpu_pct: Its CPU time as a percentage of one CPU.
-- @column samples: The samples behind it.
-- @column part: What the row holds.
-- @detail cpu_ns: Its CPU time.
-- @empty No event that measures time was sampled.
select category, cpu_pct, samples, part, cpu_ns
from category_costs
where samples > 0 or position in (1, 3, 4, 8)
order by position
