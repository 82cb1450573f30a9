-- A map is at least 95% full, and entries are being written to it. A table that was made to fit
-- and is only read is left out, and so is an LRU map that the rule `eviction` speaks of.
select s.map_id, s.map, s.adding_samples as samples,
    'The map ' || s.map || case when s.entries < s.max_entries then ' is nearly full' else ' is full' end
        || case when s.map_type like 'lru%' then ', so a new key evicts another, even one that is in use.'
            when s.entries < s.max_entries then ', and will refuse new entries when it is.'
            else ', so it refuses new entries.' end as finding,
    'It holds ' || pretty(s.entries, 'count') || ' of ' || pretty(s.max_entries, 'count') || ' entries.' as evidence,
    'Raise max_entries, or delete stale entries sooner.' as next_step
from map_states s
left join (select distinct busiest_map_id from program_parts where part = 'eviction' and least_pct >= 15) e
    on e.busiest_map_id = s.map_id
where s.entries >= 0.95 * s.max_entries and s.max_entries >= 100 and (s.changed or s.adding_samples > 0)
    and not s.was_loaded and e.busiest_map_id is null
