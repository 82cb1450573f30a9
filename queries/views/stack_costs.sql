-- One row for each distinct stack, with its owner and CPU time. A stack that the recorder shares
-- with the host has a row for each.
--
-- @column stack_id: The stack. Null for the time of a program that samples cannot see.
-- @column event_id: As in `costs`.
-- @column category: As in `costs`.
-- @column stats_clock: Whether it is in a clock read of run statistics.
-- @column prog_id: As in `costs`.
-- @column program: As in `costs`.
-- @column function_id: As in `costs`.
-- @column function: As in `costs`.
-- @column depth: As in `costs`.
-- @column byte_offset: As in `costs`.
-- @column code_offset: As in `costs`.
-- @column skid: As in `costs`.
-- @column in_program: As in `costs`.
-- @column file: As in `costs`.
-- @column line: As in `costs`.
-- @column col: As in `costs`.
-- @column source: As in `costs`.
-- @column kernel_function: As in `costs`.
-- @column leaf_function: As in `costs`.
-- @column hook: The hook, where all its samples have the same one.
-- @column samples: As in `costs`.
-- @column period: As in `costs`.
-- @column weighted_period: As in `costs`.
-- @column cpu_ns: As in `costs`.
-- @column cpu_pct: As in `costs`.
select stack_id, event_id, category, part = 'stats_clock' as stats_clock, prog_id, program, function_id, function,
    depth, byte_offset, code_offset, skid, in_program, file, line, col, source, kernel_function, leaf_function,
    case when min(hook) = max(hook) then min(hook) end as hook, sum(samples) as samples, sum(period) as period,
    sum(weighted_period) as weighted_period, sum(cpu_ns) as cpu_ns, sum(cpu_pct) as cpu_pct
from costs
where stack_id is not null or part = 'unsampled'
group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19
