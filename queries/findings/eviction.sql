-- A program spends 15% of its time or more making room in an LRU map that is full.
select p.prog_id, p.program, p.map_id, p.map, p.file, p.line, p.cpu_pct, p.samples,
    p.share || ' making room in the LRU map ' || p.map || ', which is full.' as finding,
    concat(p.evidence, ' The map has room for ', pretty(s.max_entries, 'count'), ' entries',
        ', and held ' || pretty(s.most_entries, 'count'), '. A new key evicts another, even one that is in use.') as evidence,
    'Raise max_entries above the number of keys in use, or insert fewer keys.' as next_step
from program_parts p join map_states s on s.map_id = p.busiest_map_id
where p.part = 'eviction' and p.least_pct >= 15
