-- The intervals in which a hook's events are undercounted, because one of its programs unloaded and
-- took its last counts with it. Figures per event leave them out.
--
-- @column hook_id: The hook.
-- @column interval_id: The interval.
-- @cache
with ended as (
    select p.prog_id, p.load_ns, p.unload_ns, max(s.interval_id) as last_polled
    from program_lifetimes p left join program_stats s on s.prog_id = p.prog_id
    where p.unload_ns is not null and p.selected
    group by p.prog_id, p.load_ns, p.unload_ns
)
select distinct h.hook_id, w.interval_id
from program_hooks h
join ended e on e.prog_id = h.prog_id
join interval_weights w on w.start_ns < e.unload_ns and w.end_ns > e.load_ns
where h.entry and (w.end_ns > e.unload_ns or coalesce(w.interval_id > e.last_polled, true))
