-- The maps of the chosen programs that existed in the time analyzed. Without a choice of programs,
-- these are all maps but the recorder's own.
--
-- @column map_id: The map.
with users as (
    select u.map_id, bool_or(chosen(u.prog_id)) as chosen, bool_and(p.recorder) as recorder
    from (
        select prog_id, map_id from program_maps
        union all
        select m.prog_id, s.inner_map_id from program_maps m join map_slots s on s.map_id = m.map_id
    ) u join programs p on p.prog_id = u.prog_id
    group by u.map_id
), gone as (
    select u.map_id
    from (select min(start_ns) as start_ns from intervals) i join unloads u on u.time_ns < i.start_ns
    where u.map_id is not null
)
select m.map_id
from maps m left join users u on u.map_id = m.map_id left join gone g on g.map_id = m.map_id
where g.map_id is null and coalesce(u.chosen and not u.recorder, chosen(cast(null as bigint)))
