-- A program spends 30% of its time or more in the bucket locks of a hash that all CPUs share.
select p.prog_id, p.program, p.map_id, p.map, p.file, p.line, p.cpu_pct, p.samples,
    p.share || ' in the bucket locks of the shared hash ' || p.map || '.' as finding,
    p.evidence || case when e.nmi then '' else ' A timer cannot tell holding a lock from awaiting it.' end
        as evidence,
    'Look the value up and change it in place, which takes no lock, or keep it in a per-CPU array'
        || ' or in task or socket storage.' as next_step
from program_parts p join maps m on m.map_id = p.map_id cross join events e
where p.part = 'lock' and p.least_pct >= 30 and m.map_type in ('hash', 'lru_hash') and e.times
