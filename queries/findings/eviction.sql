-- A program spends 15% of its time or more evicting from an LRU map.
--
-- A timer sees eviction and the taking of a free element as one, and every update takes one. So
-- without NMI samples it must also be over half of the updates' time, by two standard deviations:
-- in a map with room to spare it is about a third.
select p.prog_id, p.program, p.map_id, p.map, p.file, p.line, p.cpu_pct, p.samples,
    p.share || case when e.nmi then ' evicting from' else ' finding room in' end
        || ' the LRU map ' || p.map || case when e.nmi then '.' else ', which suggests that it is full.' end
        as finding,
    concat(p.evidence, ' It holds ' || pretty(m.max_entries, 'count') || ' entries.',
        case when not e.nmi then ' A timer cannot tell evicting from taking a free element.' end) as evidence,
    'Raise max_entries above the number of keys in use, or insert fewer keys.' as next_step
from program_parts p left join maps m on m.map_id = p.map_id cross join events e
where p.part = 'eviction' and p.least_pct >= 15 and e.times
    and (e.nmi or 2 * p.samples - p.operation_samples > 2 * sqrt(p.operation_samples))
