-- Source lines, by the CPU that they cost.
--
-- A line's cost includes the kernel code that it called. Code without a line, for want of BTF or
-- because the compiler gave it none, has a row for each offset in the native code. Unless the event
-- is precise, a sample is charged to the instruction that ran before the one that it names.
--
-- @option by line|column = line: Give each line one row, or each place within a line.
-- @column program: The program.
-- @column prog_id: Its id.
-- @extra function: The function of the program: its entry or a subprogram.
-- @column file: The source file.
-- @column line: The line. In inlined code, that of the innermost function.
-- @detail column: The column; of several, the costliest.
-- @column offset: Where there is no line: the sampled offset in the function's native code.
-- @column cpu_pct: Its CPU time as a percentage of one CPU.
-- @extra program_pct [% of prog]: The same as a percentage of the program's.
-- @column samples: The samples on the line and in kernel code that it called.
-- @extra self_samples: Those in the program's own code.
-- @extra map: The maps that it was using.
-- @column source: The text of the line.
-- @detail operation: What it was doing with those maps.
-- @detail cpu_ns: Its CPU time.
-- @limit 30
-- @empty No sample fell in a BPF program.
with stacks_of as (
    select c.*, m.map, m.operation,
        case when c.line is null then c.byte_offset end as place,
        case when $by = 'column' then c.col end as split,
        sum(c.weighted_period) over (partition by c.function_id, c.file, c.line, c.col) as col_weight
    from stack_costs c
    left join stack_maps m on m.stack_id = c.stack_id and m.event_id = c.event_id
    where c.category = 'program' and chosen(c.prog_id)
), lines as (
    select program, prog_id, function_id, function, file, line, place,
        first_value(col order by col_weight desc, col) as col,
        min(source) as source, sum(cpu_pct) as cpu_pct, sum(cpu_ns) as cpu_ns,
        sum(weighted_period) as weight, sum(samples) as samples,
        sum(case when in_program then samples else 0 end) as self_samples,
        array_agg(distinct map) as maps, array_agg(distinct operation) as operations
    from stacks_of
    group by program, prog_id, function_id, function, file, line, place, split
)
select program, prog_id, file, line, col as "column", place as "offset",
    nullif(array_to_string(array_sort(maps), ', '), '') as map, cpu_pct,
    100 * weight / nullif(sum(weight) over (partition by prog_id), 0) as program_pct,
    samples, self_samples, function, source,
    nullif(array_to_string(array_sort(operations), ', '), '') as operation, cpu_ns
from lines
order by round(weight) desc, samples desc, prog_id, function_id, file, line, col, place

-- @note
select 'programs without BTF line information have native offsets in place of lines'
from stack_costs
where category = 'program' and chosen(prog_id) and file is null and function is not null
limit 1
