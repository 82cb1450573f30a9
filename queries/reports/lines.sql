-- Source lines, by the CPU that they cost.
--
-- A line's cost includes the kernel code that it called. Code without a line, for want of BTF or
-- because the compiler gave it none, has a row for each offset in the native code. Unless the event
-- is precise, a sample is charged to the instruction that ran before the one that it names.
--
-- @option by line|column = line: Print a row for each line, or for each column within a line.
-- @option merge flag: Add up the programs that have the same name, type and owner, as reloads of one do.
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
-- @rank cpu_pct
-- @empty No sample fell in a BPF program.
-- @topics samples shares
with sites as (
    select program, prog_id, family_id, part, function_id, function, file, line, col, source, map, operation,
        case when line is null then byte_offset end as place,
        sum(cpu_pct) as cpu_pct, sum(cpu_ns) as cpu_ns, sum(weighted_period) as weight, sum(samples) as samples,
        sum(case when in_program then samples else 0 end) as self_samples
    from costs
    where category = 'program' and chosen
    group by all
), placed as (
    select *, case when $merge then family_id else prog_id end as instance,
        case when not $merge then function_id end as function_instance,
        case when $by = 'column' then col end as split,
        sum(weight) over (partition by function_id, file, line, col) as col_weight
    from sites
), lines as (
    select program, instance, function_instance, function, file, line, place,
        case when min(prog_id) = max(prog_id) then min(prog_id) end as prog_id,
        first_value(col order by round(col_weight) desc, col) as col,
        case when part = 'unsampled' then '(time that samples cannot see)' else min(source) end as source,
        sum(cpu_pct) as cpu_pct, sum(cpu_ns) as cpu_ns, sum(weight) as weight, sum(samples) as samples,
        sum(self_samples) as self_samples, array_agg(distinct map) as maps,
        array_agg(distinct operation) as operations
    from placed
    group by program, instance, function_instance, function, file, line, place, split, part
)
select program, prog_id, file, line, col as "column", place as "offset",
    nullif(array_to_string(array_sort(maps), ', '), '') as map, cpu_pct,
    100 * weight / nullif(sum(weight) over (partition by program, instance), 0) as program_pct,
    samples, self_samples, function, source,
    nullif(array_to_string(array_sort(operations), ', '), '') as operation, cpu_ns
from lines
order by round(weight) desc, samples desc, instance, function_instance, program, function, file, line, col, place

-- @note
select 'programs without BTF line information have native offsets in place of lines'
from costs
where category = 'program' and chosen and file is null and function is not null
limit 1

-- @note
select 'the recording has no text for some lines; --source-dir FOLDER takes it from the source files'
from costs
where category = 'program' and chosen and line is not null and source is null
limit 1
