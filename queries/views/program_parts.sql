-- The parts of each program's time that findings look for, each with its costliest line.
--
-- @column prog_id: The program.
-- @column program: Its name.
-- @column part: `lock`, `eviction` or `memory` (searching and accessing) in a map; `clock`; `printk`.
-- @column map_id: The map, where only one is possible.
-- @column map: Its name, or those of the candidates.
-- @column file: The source file of the costliest line.
-- @column line: That line.
-- @column samples: The samples in the part.
-- @column operation_samples: Those in all of the program's operation on the map; of several, the most.
-- @column cpu_pct: Its CPU time as a percentage of one CPU.
-- @column program_pct: The same as a percentage of the program's.
-- @column least_pct: What that is at least, with 97.7% confidence: the low end of Wilson's interval.
--   Null for a program of fewer than 50 samples.
-- @column share: `program_pct` in words.
-- @column evidence: The samples, the CPU time and the line, in words.
-- @cache
with classed as (
    select c.prog_id, c.program, m.map_id, m.map, coalesce(m.file, c.file) as file,
        coalesce(m.line, c.line) as line, c.samples, c.cpu_pct,
        sum(c.samples) over (partition by c.prog_id, m.map_id, m.map, m.operation) as operation_samples,
        case
            when m.class in ('lock', 'eviction') then m.class
            when m.class in ('access', 'search') then 'memory'
            when c.kernel_function in ('bpf_trace_printk', 'bpf_trace_vprintk') then 'printk'
            -- The helpers end in a jump, so the first kernel frame may be the clock's own.
            when c.kernel_function not like '%coarse%' and c.kernel_function
                ~ '^(bpf_)?ktime_get|^(read_tsc|read_hpet|kvm_clock_|pvclock_|arch_counter_)' then 'clock'
        end as part
    from stack_costs c
    left join stack_maps m on m.stack_id = c.stack_id and m.event_id = c.event_id
    where c.category = 'program' and chosen(c.prog_id)
), lines as (
    select prog_id, program, part, map_id, map, file, line, sum(samples) as samples, sum(cpu_pct) as cpu_pct,
        max(operation_samples) as operation_samples
    from classed
    group by 1, 2, 3, 4, 5, 6, 7
), parts as (
    select prog_id, program, part, map_id, map, sum(samples) as samples, sum(cpu_pct) as cpu_pct,
        max(operation_samples) as operation_samples,
        first_value(file order by samples desc, file, line) as file,
        first_value(line order by samples desc, file, line) as line
    from lines
    group by 1, 2, 3, 4, 5
), shares as (
    select *, cpu_pct / nullif(sum(cpu_pct) over (partition by prog_id), 0) as p,
        cast(sum(samples) over (partition by prog_id) as double) as n
    from parts
)
select prog_id, program, part, map_id, map, file, line, samples, operation_samples, cpu_pct,
    100 * p as program_pct,
    case when n >= 50 then 100 * (p + 2 / n - 2 * sqrt(abs(p * (1 - p)) / n + 1 / n / n)) / (1 + 4 / n) end
        as least_pct,
    concat(program, ' spends ', cast(round(100 * p) as bigint), '% of its time') as share,
    concat(pretty(samples, 'count'), ' of its ', pretty(n, 'count'), ' samples, or ', pretty(cpu_pct, 'pct'),
        '% of one CPU', ', most at ' || regexp_replace(file, '.*/', '') || ':' || line, '.') as evidence
from shares
where part is not null
