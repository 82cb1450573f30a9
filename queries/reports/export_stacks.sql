-- The stacks that `export` writes, with their costs.
--
-- @option all flag: Also the recorder's own stacks, and those kept that have no BPF in them.
-- @option programs-only flag: Leave out dispatch and `bpf()` calls.
-- @column stack_id: The stack.
-- @column category: As in `attribution`.
-- @column hook: As in `attribution`.
-- @column program: As in `attribution`.
-- @column function: As in `attribution`.
-- @column depth: As in `attribution`.
-- @column file: As in `attribution`.
-- @column line: As in `attribution`.
-- @column map: The map in use.
-- @column operation: What was being done with it.
-- @column samples: How many samples.
-- @column cpu_ns: The CPU time that they stand for.
-- @hidden
select c.stack_id, c.category, c.hook, c.program, c.function, c.depth, c.file, c.line, m.map, m.operation,
    c.samples, c.cpu_ns
from stack_costs c left join stack_maps m on m.stack_id = c.stack_id and m.event_id = c.event_id
where case c.category
    when 'program' then chosen(c.prog_id)
    when 'dispatch' then not $programs_only
    when 'bpf_syscall' then not $programs_only
    else $all
end
order by c.stack_id
