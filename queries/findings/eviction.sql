-- A program spends 15% of its time or more making room in an LRU map that is full.
--
-- A timer sees evicting and taking a free element as one. So unless the samples are in the
-- eviction itself, the map must have been seen full for most of the time. A full map stays a little
-- below its capacity, since each CPU keeps some free elements.
with fullness as (
    select m.map_id, m.max_entries, max(o.entries) as entries,
        2 * count(*) filter (where o.entries >= 0.85 * m.max_entries) > count(o.entries) as is_full
    from maps m left join map_occupancy o on o.map_id = m.map_id
    where m.map_type like 'lru%'
    group by 1, 2
)
select p.prog_id, p.program, p.map_id, p.map, p.file, p.line, p.cpu_pct, p.samples,
    p.share || ' making room in the LRU map ' || p.map || ', which is full.' as finding,
    concat(p.evidence, ' The map has room for ', pretty(f.max_entries, 'count'), ' entries',
        ', and held ' || pretty(f.entries, 'count'), '.') as evidence,
    'Raise max_entries above the number of keys in use, or insert fewer keys.' as next_step
from program_parts p join fullness f on f.map_id = p.busiest_map_id cross join events e
where p.least_pct >= 15 and e.times and (p.part = 'eviction' or p.part = 'refill' and not e.nmi and f.is_full)
