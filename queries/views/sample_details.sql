-- One row for each sample kept, with its program, line, kernel function, map and process.
--
-- @column time_ns: When it was taken.
-- @column elapsed_ns: The same, from the start of the recording.
-- @column interval_id: The interval that holds it.
-- @column cpu: The CPU.
-- @column pid: The process that was running.
-- @column tid: The thread.
-- @column process: The process's last name.
-- @column cgroup: The path of its cgroup.
-- @column event: The sampled event.
-- @column period: How many of the event's units the sample stands for.
-- @column cpu_ns: The CPU time that it stands for. Null for an event that does not measure time.
-- @column category: `program`, `dispatch`, `bpf_syscall`, `recorder` or `unattributed`.
-- @column prog_id: The innermost program.
-- @column program: Its name.
-- @column function: The innermost of its functions.
-- @column file: The source file.
-- @column line: The line.
-- @column col: The column.
-- @column source: The text of the line.
-- @column in_program: Whether the program's own code was running, not kernel code that it called.
-- @column kernel_function: The kernel function that the program called.
-- @column leaf_function: The function that was running.
-- @column map: The map being used.
-- @column map_id: Its id.
-- @column operation: What was being done with it.
-- @column hook: The hook, where only one is possible.
-- @column bpf_command: The command of the `bpf()` call under way, as a number.
-- @column stack_id: The stack.
-- @column event_id: The event's id.
with places as (
    select a.*, m.map, m.map_id, m.operation, e.name as event, e.unit_ns, r.start_ns
    from recording r cross join event_totals e
    join attribution a on a.event_id = e.event_id
    left join stack_maps m on m.stack_id = a.stack_id and m.event_id = a.event_id
)
select s.time_ns, s.time_ns - a.start_ns as elapsed_ns, s.interval_id, s.cpu, s.pid, s.tid,
    t.name as process, t.cgroup, a.event, s.period,
    a.unit_ns * case when a.stats_clock then s.period else s.weighted_period end as cpu_ns,
    a.category, a.prog_id, a.program, a.function, a.file, a.line, a.col, a.source, a.in_program,
    a.kernel_function, a.leaf_function, a.map, a.map_id, a.operation, a.hook, s.bpf_command,
    s.stack_id, s.event_id
from (select * from thread_names where tid = pid) t
right join (places a join weighted_samples s on s.stack_id = a.stack_id and s.event_id = a.event_id)
    on t.pid = s.pid
