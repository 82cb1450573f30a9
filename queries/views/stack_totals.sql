-- Each stack that has samples: whose cost it is, and how much.
--
-- @column stack_id: The stack.
-- @column event_id: The sampled event.
-- @column category: As in `attribution`.
-- @column stats_clock: As in `attribution`.
-- @column prog_id: As in `attribution`.
-- @column program: As in `attribution`.
-- @column function_id: As in `attribution`.
-- @column function: As in `attribution`.
-- @column depth: As in `attribution`.
-- @column byte_offset: As in `attribution`.
-- @column code_offset: As in `attribution`.
-- @column skid: As in `attribution`.
-- @column in_program: As in `attribution`.
-- @column file: As in `attribution`.
-- @column line: As in `attribution`.
-- @column col: As in `attribution`.
-- @column source: As in `attribution`.
-- @column kernel_function: As in `attribution`.
-- @column leaf_function: As in `attribution`.
-- @column hook: As in `attribution`.
-- @column hook_set_id: As in `attribution`.
-- @column times: Whether the event is the one that reports of time go by.
-- @column samples: How many samples.
-- @column period: The sum of their periods.
-- @column weighted_period: The same, scaled as `interval_weights` says. The clock reads of
--   statistics happen only while those are on, and are not scaled.
-- @column cpu_ns: The CPU time that they stand for. Null unless `times`.
-- @column cpu_pct: The same as a percentage of one CPU.
-- @cache
with totals as (
    select a.*, e.times, s.samples, s.period, e.unit_ns, e.unit_pct,
        case when a.stats_clock then s.period else s.weighted_period end as weighted_period
    from event_totals e
    join stack_sums s on s.event_id = e.event_id
    join attribution a on a.stack_id = s.stack_id and a.event_id = s.event_id
)
select * except (unit_ns, unit_pct),
    weighted_period * unit_ns as cpu_ns, weighted_period * unit_pct as cpu_pct
from totals
