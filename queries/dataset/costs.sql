-- The samples kept, attributed, and added up by interval and place.
--
-- @column recording_id: The recording.
-- @column unix_ns: The interval's start, in nanoseconds since 1970 UTC.
-- @column category: `program`, `dispatch`, `bpf_syscall`, `recorder` or `unattributed`.
-- @column hook: The hook, where only one is possible.
-- @column prog_id: The program.
-- @column program: Its name.
-- @column function: The innermost of its functions.
-- @column file: The source file.
-- @column line: The line.
-- @column byte_offset: Where there is no line: the offset in the function's native code.
-- @column source: The text of the line.
-- @column kernel_function: The kernel function that the program called.
-- @column map: The map in use.
-- @column operation: What was being done with it.
-- @column samples: How many samples.
-- @column self_samples: Those in the program's own code.
-- @column cpu_ns: The CPU time that they stand for.
with sampled as (
    select stack_id, event_id, interval_id, count(*) as samples, sum(period) as period,
        sum(weighted_period) as weighted_period
    from weighted_samples
    group by 1, 2, 3
)
select r.recording_id, r.start_unix_ns + (i.start_ns - r.start_ns) as unix_ns, c.category, c.hook, c.prog_id,
    c.program, c.function, c.file, c.line, case when c.line is null then c.byte_offset end as byte_offset,
    c.source, c.kernel_function, m.map, m.operation, sum(s.samples) as samples,
    sum(case when c.in_program then s.samples else 0 end) as self_samples,
    sum(e.unit_ns * case when c.stats_clock then s.period else s.weighted_period end) as cpu_ns
from recording r cross join stack_costs c
join sampled s on s.stack_id = c.stack_id and s.event_id = c.event_id
join intervals i on i.interval_id = s.interval_id
join event_totals e on e.event_id = c.event_id
left join stack_maps m on m.stack_id = c.stack_id and m.event_id = c.event_id
where c.prog_id is null or chosen(c.prog_id)
group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14
order by 3, 5, 7, 9, 10, 2
