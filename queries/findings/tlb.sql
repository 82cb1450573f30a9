-- A program spends 25% of its time or more searching and accessing a map that spans at least four
-- times the pages that the TLB holds. Maps whose elements lie under large pages are left out.
select p.prog_id, p.program, p.map_id, p.map, p.file, p.line, p.cpu_pct, p.samples,
    p.share || ' reaching into the map ' || p.map || ', whose ' || pretty(f.size_bytes, 'bytes') || ' are '
        || cast(round(f.estimated_tlb_pct / 100) as bigint) || ' times what the TLB covers.' as finding,
    p.evidence || ' The reach is an estimate from the map''s size, and counts no misses.' as evidence,
    'Count the misses with brr-record --tlb. If they are many, shrink the map or its values, or keep'
        || ' the busy entries together.' as next_step
from program_parts p
join map_footprints f on f.map_id = p.busiest_map_id
join maps m on m.map_id = p.busiest_map_id
-- Flag 1 is BPF_F_NO_PREALLOC.
where p.part = 'memory' and p.least_pct >= 25 and f.estimated_tlb_pct >= 400 and m.flags % 2 = 0
