-- The parts of programs' time that findings look for, each with its costliest line. The reloads and
-- copies of a program are judged together.
--
-- @column program: The program's name.
-- @column prog_id: Its id, where the part is of only one program.
-- @column part: `lock`, `eviction`, `wakeup` or `memory` (searching and
--   accessing) in a map; `clock`; `printk`.
-- @column map: The map's name, or those of the candidates.
-- @column map_id: Its id, where only one is possible.
-- @column busiest_map_id: Of several maps of that name, the one with most samples.
-- @column file: The source file of the costliest line.
-- @column line: That line.
-- @column samples: The samples in the part.
-- @column operation_samples: Those in all of the program's operation on the map; of several, the most.
-- @column cpu_pct: Its CPU time as a percentage of one CPU.
-- @column least_pct: The percentage of the program's time that it has at least, with 97.7%
--   confidence: the low end of Wilson's interval. Null for a program of fewer than 50 samples.
-- @column share: Its share of the program's time, in words.
-- @column evidence: The samples, the CPU time and the line, in words.
-- @cache
with lines as (
    select family_id, program, prog_id, map, map_id, operation, file, line, sum(samples) as samples, sum(cpu_pct) as cpu_pct,
        case
            when class in ('lock', 'locked') then 'lock'
            when class = 'eviction' then 'eviction'
            when class = 'wakeup' then 'wakeup'
            when class in ('access', 'search') then 'memory'
            when kernel_function in ('bpf_trace_printk', 'bpf_trace_vprintk') then 'printk'
            -- The helpers end in a jump, so the first kernel frame may be the clock's own.
            when kernel_function not like '%coarse%' and kernel_function
                ~ '^(bpf_)?ktime_get|^(read_tsc|read_hpet|kvm_clock_|pvclock_|arch_counter_)' then 'clock'
        end as part
    from costs
    where category = 'program' and chosen
    group by 1, 2, 3, 4, 5, 6, 7, 8, 11
), parts as (
    select family_id, program, part, map, sum(samples) as samples, sum(cpu_pct) as cpu_pct,
        case when min(prog_id) = max(prog_id) then min(prog_id) end as prog_id,
        case when min(map_id) = max(map_id) then min(map_id) end as map_id,
        max(operation_samples) as operation_samples,
        first_value(map_id order by samples desc, file, line, map_id) as busiest_map_id,
        first_value(file order by samples desc, file, line, map_id) as file,
        first_value(line order by samples desc, file, line, map_id) as line
    from (select *, sum(samples) over (partition by family_id, map, operation) as operation_samples from lines)
    group by 1, 2, 3, 4
), shares as (
    select *, cpu_pct / nullif(sum(cpu_pct) over (partition by family_id), 0) as p,
        cast(sum(samples) over (partition by family_id) as double) as n
    from parts
)
select program, prog_id, part, map, map_id, busiest_map_id, file, line, samples, operation_samples, cpu_pct,
    case when n >= 50 then 100 * (p + 2 / n - 2 * sqrt(abs(p * (1 - p)) / n + 1 / n / n)) / (1 + 4 / n) end
        as least_pct,
    concat(program, ' spends ', cast(round(100 * p) as bigint), '% of its time') as share,
    concat('That is ', pretty(samples, 'count'), ' of its ', pretty(n, 'count'), ' samples, or ',
        pretty(cpu_pct, 'pct'), '% of one CPU', ', most of it at ' || regexp_replace(file, '.*/', '') || ':' || line, '.')
        as evidence
from shares
where part is not null
