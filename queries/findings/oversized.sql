-- A preallocated hash of 64 MiB or more was never seen more than 5% full, and is not filling.
select map_id, map,
    'The map ' || map || ' takes ' || pretty(bytes, 'bytes') || ', and was never more than '
        || cast(ceil(greatest(peak_full_pct, 0.1)) as bigint) || '% full.' as finding,
    'It held at most ' || pretty(most_entries, 'count') || ' of ' || pretty(max_entries, 'count') || ' entries in '
        || pretty(elapsed_ns, 'ns') || '.' as evidence,
    'If that time covers its peak load, lower max_entries'
        || case when map_type like 'lru%' then '.' else ', or make it with BPF_F_NO_PREALLOC.' end as next_step
from map_states
where map_type like '%hash' and preallocated and bytes >= 64 * 1024 * 1024 and peak_full_pct <= 5 and full_in_ns is null
