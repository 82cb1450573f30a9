-- How often each hook fired in each interval that had statistics.
--
-- @column hook_id: The hook.
-- @column interval_id: The interval.
-- @column events: How often it fired, scaled as `interval_weights` says. Where each event runs all of
--   the hook's programs, it is the most runs that one of them had.
-- @column stats_ns: The time of its programs by the kernel's statistics, scaled alike.
-- @cache
select h.hook_id, s.interval_id,
    w.run_scale * case when h.runs_all then max(s.runs) else sum(s.runs) end as events,
    w.run_scale * sum(s.run_ns) as stats_ns
from interval_weights w
join (program_hooks h join program_stats s on s.prog_id = h.prog_id) on s.interval_id = w.interval_id
where h.entry and w.run_scale is not null
group by h.hook_id, h.runs_all, s.interval_id, w.run_scale
