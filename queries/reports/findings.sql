-- What is worth changing, each with its evidence and a next step.
--
-- Findings are ranked by the CPU time at stake. A rule speaks only where the samples leave little
-- doubt, and its silence does not prove a program fast.
--
-- @column finding: What was found.
-- @column evidence: The measurements behind it.
-- @column next_step: What to try.
-- @column rule: `lock`, `eviction`, `tlb`, `clock`, `printk`, `dispatch` or `samples`.
-- @column cpu_pct: The CPU time at stake, as a percentage of one CPU.
-- @column samples: The samples behind it.
-- @column program: The program.
-- @column prog_id: Its id.
-- @column map: The map.
-- @column map_id: Its id, where only one map is possible.
-- @column hook: The attach point.
-- @column file: The source file of the costliest line.
-- @column line: That line.
-- @empty No rule found anything to change.
select finding, evidence, next_step, rule, cpu_pct, samples, program, prog_id, map, map_id, hook, file, line
from findings
order by round(cpu_pct, 9) desc nulls last, rule, prog_id, map_id, finding
