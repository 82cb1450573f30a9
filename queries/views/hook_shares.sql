-- How the cost of a stack is split between the hooks that it may have run for.
--
-- It is split by their events; where those were not counted, by their programs' time; and failing
-- that, evenly.
--
-- @column hook_set_id: The set of possible hooks.
-- @column hook_id: One of them.
-- @column share: Its part, from 0 to 1.
-- @column shared: Whether the set has other hooks, so that the part is an estimate.
-- @column recorder: Whether the hook is the recorder's.
-- @cache
with counted as (
    select hook_id, sum(events) as events from hook_intervals group by hook_id
), timed as (
    select h.hook_id, h.recorder, coalesce(sum(r.cpu_ns), 0) as cpu_ns,
        bool_or(h.entry and r.runs is null and r.runs_basis <> 'tail_called') as uncounted,
        bool_or(r.runs_basis = 'not_selected') as unsampled
    from program_hooks h left join program_runs r on r.prog_id = h.prog_id
    group by h.hook_id, h.recorder
), members as (
    select s.hook_set_id, s.hook_id, t.recorder, coalesce(c.events, 0) as events, t.cpu_ns,
        sum(c.events) over whole as all_events, sum(t.cpu_ns) over whole as all_cpu_ns,
        bool_or(t.uncounted and t.cpu_ns > 0) over whole as uncounted, count(*) over whole as hooks,
        bool_or(t.unsampled) over whole as unsampled
    from hook_sets s
    join timed t on t.hook_id = s.hook_id
    left join counted c on c.hook_id = s.hook_id
    window whole as (partition by s.hook_set_id)
)
select hook_set_id, hook_id,
    case
        when all_events > 0 and not uncounted then events / all_events
        when all_cpu_ns > 0 and not coalesce(unsampled, false) then cpu_ns / all_cpu_ns
        else 1.0 / hooks
    end as share,
    hooks > 1 as shared, recorder
from members
