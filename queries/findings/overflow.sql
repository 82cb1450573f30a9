-- A ring buffer that is being written to was seen at least 80% full.
select map_id, map, samples,
    'The ring buffer ' || map || ' was ' || cast(round(peak_full_pct) as bigint)
        || '% full. When it is full, new events are dropped.' as finding,
    'It holds ' || pretty(max_entries, 'bytes') || case when written_bytes > 0
        then ', and took in ' || pretty(1e9 * written_bytes / nullif(elapsed_ns, 0), 'bytes') || ' a second.'
        else ', and took in nothing more.' end as evidence,
    'Check that its reader runs and keeps up. For bursts, make the ring larger; otherwise send fewer or'
        || ' smaller events.' as next_step
from map_states
where map_type = 'ringbuf' and peak_full_pct >= 80 and (changed or samples > 0)
