-- Map operations, by the CPU that they cost.
--
-- The map comes from following the recorded instructions. Where several are possible they are
-- listed with | between them, and where nothing tells it is unknown. Reads and writes through a
-- pointer to a value count too. What a process does to maps through bpf() is charged to it and to
-- the command.
--
-- @option by site|class|operation|map = site: A row for each call or access, for each class of work within one, for each operation of a program on a map, or for each map.
-- @column program: The program.
-- @detail prog_id: Its id.
-- @column process: The process that called bpf().
-- @extra pid: Its id.
-- @column map: The map, its candidates, or unknown.
-- @detail map_id: Its id, where only one map is possible.
-- @column map_type: Its type.
-- @column size_bytes: Its memory.
-- @extra estimated_tlb_pct [% of TLB, est.]: An estimate: its pages as a percentage of those that the TLB holds. It counts no misses.
-- @column operation: What was done, such as lookup, update, or read through a value's pointer.
-- @extra file: The source file.
-- @column line: The line. In inlined code, that of the innermost function.
-- @extra nearest_line: For inlined code, the enclosing function's last line before it, which need not be the call.
-- @column caller_line: With --object, in place of that: the enclosing function's line that made the call.
-- @extra offset: Where the call or access starts in the function's native code.
-- @column cpu_pct: Its CPU time as a percentage of one CPU.
-- @column samples: The samples in it.
-- @column classes: The classes of work that take a tenth of it or more: hashing, search, copy, allocation, eviction, lock, access or other.
-- @detail class: The largest of them.
-- @detail program_pct [% of prog]: Its CPU time as a percentage of the program's.
-- @detail skid_samples: The samples that name the instruction after it, and were charged to it.
-- @detail resolution: one, candidates or unknown.
-- @detail map_ids: The ids of all candidates.
-- @detail outer_map_id: The map of maps in which the program found it.
-- @detail estimated_pages: An estimate: the base pages that the map spans.
-- @detail function: The function of the program: its entry or a subprogram.
-- @detail instruction: The index of the BPF instruction within the program.
-- @detail column: The column in the source.
-- @detail source: The text of the line.
-- @detail caller_file: The file of nearest_line or caller_line.
-- @detail caller_source: The text of that line.
-- @detail inlined: With --object, the chain of inlined calls, innermost first.
-- @detail cpu_ns: Its CPU time.
-- @limit 30
-- @empty No sample fell in a map operation.
with parts as (
    select c.*, coalesce(m.map, 'unknown') as map, coalesce(m.resolution, 'unknown') as resolution,
        coalesce(m.class, 'other') as class, m.map_id, m.map_ids, m.outer_map_id, m.skid,
        m.function_id, m.byte_offset
    from map_costs c left join stack_maps m on m.stack_id = c.stack_id and m.event_id = c.event_id
    where chosen(c.prog_id)
),
by_class as (
    select map, map_id, map_ids, resolution,
        case when $by <> 'map' then prog_id end as prog_id,
        case when $by <> 'map' then pid end as pid,
        case when $by <> 'map' then operation end as operation,
        case when $by in ('site', 'class') then function_id end as function_id,
        case when $by in ('site', 'class') then byte_offset end as byte_offset,
        case when $by = 'class' then class end as split,
        class, min(outer_map_id) as outer_map_id, sum(samples) as samples,
        sum(case when skid then samples else 0 end) as skid_samples,
        sum(weighted_period) as weight, sum(cpu_ns) as cpu_ns, sum(cpu_pct) as cpu_pct
    from parts
    group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
),
shares as (
    select *, 100 * weight / nullif(sum(weight) over (partition by map, map_ids, prog_id, pid,
        operation, function_id, byte_offset, split), 0) as share
    from by_class
),
totals as (
    select map, map_id, map_ids, resolution, prog_id, pid, operation, function_id, byte_offset, split,
        min(outer_map_id) as outer_map_id, sum(samples) as samples, sum(skid_samples) as skid_samples,
        sum(weight) as weight, sum(cpu_ns) as cpu_ns, sum(cpu_pct) as cpu_pct,
        first_value(class order by round(weight) desc, class) as class,
        string_agg(
            case when share >= 99.5 then class
                when share >= 10 then class || ' ' || cast(round(share) as bigint) || '%' end,
            ', ' order by round(weight) desc, class) as classes
    from shares
    group by 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
),
places as (
    select distinct function_id, byte_offset, instruction, file, line, col, source, caller_file,
        caller_line, caller_source, caller_from, inlined
    from stack_maps
    where byte_offset is not null
)
select n.program, t.prog_id, p.name as process, t.pid, t.map, t.map_id, f.map_type, f.size_bytes,
    f.estimated_tlb_pct, t.operation, s.file, s.line,
    case when s.caller_from = 'nearest' then s.caller_line end as nearest_line,
    case when s.caller_from = 'dwarf' then s.caller_line end as caller_line,
    t.byte_offset as "offset", t.cpu_pct, t.samples, t.classes, t.class,
    100 * t.weight / nullif(w.weight, 0) as program_pct, t.skid_samples, t.resolution, t.map_ids,
    t.outer_map_id, f.estimated_pages, u.name as function, s.instruction, s.col as "column", s.source,
    s.caller_file, s.caller_source, s.inlined, t.cpu_ns
from totals t
left join places s on s.function_id = t.function_id and s.byte_offset = t.byte_offset
left join map_footprints f on f.map_id = t.map_id
left join program_names n on n.prog_id = t.prog_id
left join functions u on u.function_id = t.function_id
left join thread_names p on p.pid = t.pid and p.tid = t.pid
left join (select prog_id, sum(weighted_period) as weight from stack_costs group by 1) w
    on w.prog_id = t.prog_id
order by round(t.weight) desc, t.samples desc, t.prog_id, t.pid, t.function_id, t.byte_offset,
    t.operation, t.map, t.map_ids, t.split

-- @note
with used as (
    select m.*, c.samples, c.weighted_period, e.nmi
    from map_costs c
    join stack_maps m on m.stack_id = c.stack_id and m.event_id = c.event_id
    join events e on e.event_id = c.event_id
    where chosen(c.prog_id)
),
largest as (
    select u.map, f.size_bytes, f.estimated_pages, r.tlb_entries
    from used u join map_footprints f on f.map_id = u.map_id cross join recording r
    -- Where the CPU does not tell its TLB's size, this is what current ones hold at the least.
    where f.estimated_pages > coalesce(r.tlb_entries, 1024)
    group by 1, 2, 3, 4, u.map_id
    order by round(sum(u.weighted_period)) desc, u.map_id
    limit 1
)
select sentence from (
    select 1 as position, 'an estimate, not a count of misses: ' || map || ' (' || pretty(size_bytes, 'bytes')
        || ') spans ' || pretty(estimated_pages, 'count') || ' pages, and '
        || coalesce('the TLB holds ' || pretty(tlb_entries, 'count'), 'the size of the TLB is not known')
        as sentence
    from largest
    union all
    select 2 as position, unnest([
        case when bool_or(class = 'lock' and not nmi) then
            'lock is time with a lock held or awaited: interrupts are off then, and only NMI samples tell the two apart' end,
        case when bool_or(class = 'lock' and nmi) then
            'lock is time taking or awaiting a lock; what is done while it is held has its own class' end,
        case when bool_or(class = 'eviction' and not nmi) then
            'eviction includes taking a free LRU element: only NMI samples tell the two apart' end,
        case when bool_or(skid) then
            'skid: the event is not precise, so a sample in a program''s own code is charged to the instruction before' end,
        case when bool_or(caller_from = 'nearest') then
            'nearest line is the enclosing function''s last line before the inlined code; --object FILE.o gives the exact call' end
    ]) as sentence
    from used
)
order by position, sentence
