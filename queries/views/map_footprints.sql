-- Each map's size, and an estimate of how much of the TLB it would take.
--
-- The estimate takes all of the map to be in use, on base pages. It counts no misses. Maps whose
-- elements are allocated one by one, such as LPM tries, usually lie under large pages and need less.
--
-- @column map_id: The map.
-- @column map_type: Its type.
-- @column size_bytes: Its memory at the last reading, or else when first seen. Older kernels report
--   only the keys and values of a full map; for their arrays and preallocated hashes it is worked out from the layout.
-- @column estimated_pages: The base pages that so much memory spans.
-- @column estimated_tlb_pct: Those as a percentage of what the CPU's largest data TLB holds.
with parts as (
    select m.*, o.bytes, r.page_bytes, r.tlb_entries,
        (key_bytes + 7) / 8 * 8 as key_size,
        (value_bytes + 7) / 8 * 8 * case when map_type like '%percpu%' then r.cpus else 1 end
            + case when map_type like '%percpu%' then 8 else 0 end as value_size,
        (key_bytes + value_bytes + 7) / 8 * 8 * max_entries as payload
    from maps m cross join recording r
    left join (select map_id, last_value(bytes order by interval_id) as bytes from map_occupancy group by map_id) o
        on o.map_id = m.map_id
),
sizes as (
    select map_id, map_type, nullif(page_bytes, 0) as page_bytes, tlb_entries,
        case
            when bytes is not null then bytes
            when memlock_bytes > 0 and (memlock_bytes - payload not between 0 and page_bytes - 1
                or memlock_bytes % nullif(page_bytes, 0) <> 0) then memlock_bytes
            when map_type like '%ringbuf' then max_entries
            when map_type in ('array', 'percpu_array') then value_size * max_entries
            -- An element has a header of 48 bytes and a bucket of 16. Flag 1 is BPF_F_NO_PREALLOC.
            when map_type in ('hash', 'percpu_hash', 'lru_hash', 'lru_percpu_hash') and flags % 2 = 0
                then (64 + key_size + value_size) * max_entries
            else nullif(memlock_bytes, 0)
        end as size_bytes
    from parts
)
select map_id, map_type, size_bytes, (size_bytes + page_bytes - 1) / page_bytes as estimated_pages,
    100.0 * ((size_bytes + page_bytes - 1) / page_bytes) / nullif(tlb_entries, 0) as estimated_tlb_pct
from sizes
