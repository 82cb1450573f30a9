-- A map grew steadily until the end, and at that rate is full within a day.
select map_id, map,
    'The map ' || map || ' is filling, and at this rate will be full in '
        || case when full_in_ns < 120e9 then pretty(full_in_ns, 'ns')
            when full_in_ns < 7200e9 then pretty(round(full_in_ns / 60e9), 'count') || ' minutes'
            else pretty(round(full_in_ns / 3600e9), 'count') || ' hours' end || '.' as finding,
    'It gained ' || pretty(entries_change, 'count') || ' entries in ' || pretty(elapsed_ns, 'ns') || ', and holds '
        || pretty(entries, 'count') || ' of ' || pretty(max_entries, 'count') || '.' as evidence,
    'Check that old entries are deleted. If they are, raise max_entries.' as next_step
from map_states
where full_in_ns < 86400e9 and entries < 0.95 * max_entries
