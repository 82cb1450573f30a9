-- Each of `chosen_maps`, with the sum of its readings.
--
-- @column map_id: The map.
-- @column map: Its name.
-- @column map_type: Its type.
-- @column max_entries: Its capacity.
-- @column preallocated: Whether all its entries were allocated when it was made.
-- @column entries: Its entries at the last reading.
-- @column most_entries: The most at any reading.
-- @column entries_change: How many it gained.
-- @column changed: Whether its entries changed, or a ring was written to.
-- @column bytes: Its memory at the last reading.
-- @column elapsed_ns: The time that the readings cover.
-- @column readings: How many there are.
-- @column written_bytes: What was written to a ring.
-- @column peak_full_pct: The fullest that it was seen.
-- @column full_in_ns: When it will be full, for a map that grew steadily until the end. That is
--   looked for no further ahead than a thousand times the readings' span.
-- @column samples: The samples in operations on it.
-- @column adding_samples: Those in operations that can add an entry.
-- @column was_loaded: Whether it got its entries in one go, and no program was seen adding any.
-- @column wakeup_pct: The share of its operations' time that went to waking a reader.
-- @cache
with readings as (
    select map_id, last_value(entries order by interval_id) as entries, max(entries) as most_entries,
        sum(entries_change) as entries_change, bool_or(entries_change <> 0 or written_bytes > 0) as changed,
        last_value(bytes order by interval_id) as bytes, sum(elapsed_ns) as elapsed_ns, count(*) as readings,
        count(*) filter (where entries_change > 0) as rises,
        last_value(cast(entries_change as double) / nullif(elapsed_ns, 0) order by interval_id) as last_rate,
        cast(sum(entries_change) as double) / nullif(sum(elapsed_ns), 0) as rate,
        sum(written_bytes) as written_bytes, max(peak_bytes) as peak_bytes
    from map_occupancy
    group by map_id
), work as (
    select map_id, sum(samples) as samples,
        sum(samples) filter (where operation in ('update', 'push', 'map_update_elem', 'map_update_batch')) as adding_samples,
        bool_or(operation in ('update', 'push')) as program_adds,
        100 * coalesce(sum(weighted_period) filter (where class = 'wakeup'), 0) / nullif(sum(weighted_period), 0) as wakeup_pct
    from costs
    where chosen and category <> 'recorder'
    group by map_id
)
select m.map_id, coalesce(nullif(m.name, ''), 'map#' || m.map_id) as map, m.map_type, m.max_entries,
    -- Flag 1 is BPF_F_NO_PREALLOC.
    m.flags % 2 = 0 as preallocated,
    r.entries, r.most_entries, r.entries_change, r.changed, coalesce(r.bytes, f.size_bytes) as bytes,
    r.elapsed_ns, r.readings, r.written_bytes,
    100.0 * coalesce(r.peak_bytes, r.most_entries) / nullif(m.max_entries, 0) as peak_full_pct,
    case when r.readings >= 3 and r.rises >= 0.75 * r.readings and r.rate > 0 and r.last_rate >= r.rate / 2
        and m.max_entries - r.entries between 1 and 1000 * r.entries_change
        then (m.max_entries - r.entries) / r.rate end as full_in_ns,
    w.samples, w.adding_samples, r.rises between 1 and 3 and not coalesce(w.program_adds, false) as was_loaded,
    case when m.map_type in ('ringbuf', 'perf_event_array') and w.samples >= 20 then w.wakeup_pct end as wakeup_pct
from maps m join chosen_maps c on c.map_id = m.map_id
left join readings r on r.map_id = m.map_id
left join work w on w.map_id = m.map_id
left join map_footprints f on f.map_id = m.map_id
