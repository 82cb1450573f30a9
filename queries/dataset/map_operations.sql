-- The time in map operations, by programs and through `bpf()`.
--
-- @column recording_id: The recording.
-- @column prog_id: The program.
-- @column program: Its name.
-- @column pid: The process that called `bpf()`.
-- @column process: Its name.
-- @column map: The map, its candidates, or `unknown`.
-- @column map_id: Its id, where only one map is possible.
-- @column map_type: Its type.
-- @column size_bytes: Its memory.
-- @column operation: What was done.
-- @column class: The class of work within that.
-- @column function: The function of the program.
-- @column file: The source file.
-- @column line: The line.
-- @column byte_offset: Where the call or access starts in the function's native code.
-- @column samples: How many samples.
-- @column cpu_ns: The CPU time that they stand for.
select r.recording_id, c.prog_id, c.program, c.pid, c.process, c.map, c.map_id, f.map_type, f.size_bytes,
    c.operation, c.class, u.name as function, m.file, m.line, m.byte_offset, sum(c.samples) as samples,
    sum(c.cpu_ns) as cpu_ns
from recording r cross join costs c
left join stack_maps m on m.stack_id = c.stack_id and m.event_id = c.event_id
left join functions u on u.function_id = m.function_id
left join map_footprints f on f.map_id = c.map_id
where c.chosen and c.operation is not null and c.category <> 'recorder'
group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
order by 2, 4, 12, 15, 6, 10, 11
