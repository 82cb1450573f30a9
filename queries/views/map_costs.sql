-- The time in map operations: by stack, and for `bpf()` calls also by process and command.
--
-- @column stack_id: The stack. `stack_maps` has more about it.
-- @column event_id: The event that measures time.
-- @column prog_id: The program. Null for `bpf()` calls, and where the stack lacks its frame.
-- @column program: Its name.
-- @column function: The innermost of its functions.
-- @column pid: The process that called `bpf()`.
-- @column operation: As in `stack_maps`; for `bpf()`, the command.
-- @column samples: How many samples.
-- @column weighted_period: As in `costs`.
-- @column cpu_ns: The CPU time that they stand for.
-- @column cpu_pct: The same as a percentage of one CPU.
select stack_id, event_id, prog_id, program, function, pid, operation, samples, weighted_period, cpu_ns, cpu_pct
from costs
where operation is not null and category <> 'recorder'
